package base

import (
	"strings"
	"unicode"
)

// TrimSecret leaves out what an editor or a shell puts around a Secret: a byte
// order mark, space and line ends.
func TrimSecret(secret string) string {
	return strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff"))
}

// SplitList splits a list of addresses at commas and space, and drops blanks.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
