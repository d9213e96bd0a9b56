package base

import (
	"strings"
	"unicode"
)

// TidySecret undoes what an editor or a shell does to a Secret: a byte order
// mark, space and line ends around it, and CRLF between its lines.
func TidySecret(secret string) string {
	return strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff")), "\r\n", "\n")
}

// SplitList splits a list of addresses at commas and space, and drops blanks.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
