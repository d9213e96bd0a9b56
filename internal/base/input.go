package base

import (
	"regexp"
	"strings"
	"unicode"
)

// Text that was converted twice has two CRs.
var lineEnd = regexp.MustCompile(`\r+\n`)

// TidySecret undoes what an editor or a shell does to a Secret: a byte order
// mark, space and line ends around it, and CRLF between its lines.
func TidySecret(secret string) string {
	return lineEnd.ReplaceAllLiteralString(strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff")), "\n")
}

// SplitList splits a list of addresses at commas and space, and drops blanks.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
