package display

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzShownTextIsPrintableAndExact(f *testing.F) {
	for _, seed := range []string{"", "plain", "größe 漢字", " padded", `"quoted"`, "\x1b[2J", "a\tb\nc", "\x7f\u009b\u202e\U000e0001", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		text := Text(s)
		encoded, err := JSON(Plain(s))
		require.NoError(t, err)
		for _, shown := range []string{text, encoded, Brief(map[string]any{s: []any{s}})} {
			require.True(t, utf8.ValidString(shown))
			require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }), "%q", shown)
		}

		if text[0] == '"' {
			text, err = strconv.Unquote(text)
			require.NoError(t, err)
		}
		require.Equal(t, s, text)
		if utf8.ValidString(s) {
			require.NoError(t, json.Unmarshal([]byte(encoded), &text))
		} else {
			var b binary
			require.NoError(t, json.Unmarshal([]byte(encoded), &b))
			text = string(b.Base64)
		}
		require.Equal(t, s, text)
	})
}
