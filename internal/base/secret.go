package base

import "strings"

// TrimSecret leaves out what an editor or a shell puts around a Secret: a byte
// order mark, space and line ends.
func TrimSecret(secret string) string {
	return strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff"))
}
