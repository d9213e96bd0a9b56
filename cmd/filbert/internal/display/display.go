package display

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const briefRunes = 100

// Text is s as it is or, where that could be misread, quoted as in Go.
func Text[S ~string](s S) string {
	text := string(s)
	unprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	if text == "" || text[0] == '"' || text != strings.TrimSpace(text) ||
		!utf8.ValidString(text) || strings.ContainsFunc(text, unprintable) {
		return strconv.Quote(text)
	}
	return text
}

// Value is an untyped value on one line: a string as Text, the rest as JSON.
func Value(v any) string {
	if s, ok := v.(string); ok {
		return Text(s)
	}
	text, err := JSON(Plain(v))
	if err != nil {
		return Text(fmt.Sprint(v))
	}
	return text
}

// Brief is Value, cut short to fit a table.
func Brief(v any) string {
	text := Value(v)
	if short := fmt.Sprintf("%.*s", briefRunes, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// Prose escapes all that is not printable in a message, but for its line ends.
// The result is also valid inside a JSON string.
func Prose(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// JSON is v on one line. Unlike encoding/json, it escapes every control character.
func JSON(v any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return Prose(strings.TrimSuffix(out.String(), "\n")), err
}

type binary struct {
	Base64 []byte `json:"base64"`
}

// Plain replaces what JSON cannot hold in an untyped value. Bytes, and strings
// that are not UTF-8, become {"base64": ...}; NaN and the infinities become
// strings; a map whose keys are not all text becomes a list of pairs.
func Plain(v any) any {
	switch v := v.(type) {
	case []byte:
		return binary{v}
	case string:
		if !utf8.ValidString(v) {
			return binary{[]byte(v)}
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	case []any:
		list := make([]any, len(v))
		for i, element := range v {
			list[i] = Plain(element)
		}
		return list
	case map[string]any:
		for key := range v {
			if !utf8.ValidString(key) {
				return pairs(v)
			}
		}
		object := make(map[string]any, len(v))
		for key, element := range v {
			object[key] = Plain(element)
		}
		return object
	case map[any]any:
		return pairs(v)
	}
	return v
}

func pairs[K comparable](m map[K]any) [][2]any {
	list := make([][2]any, 0, len(m))
	for key, element := range m {
		list = append(list, [2]any{Plain(key), Plain(element)})
	}
	slices.SortFunc(list, func(a, b [2]any) int { return strings.Compare(fmt.Sprint(a[0]), fmt.Sprint(b[0])) })
	return list
}
