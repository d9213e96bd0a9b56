package codec_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Cents streams its JSON.
type Cents struct{ n int }

func (c Cents) MarshalJSONTo(e *jsontext.Encoder) error { return json.MarshalEncode(e, c.n) }

func (c *Cents) UnmarshalJSONFrom(d *jsontext.Decoder) error { return json.UnmarshalDecode(d, &c.n) }

type oneWay string

func (o oneWay) AppendText(b []byte) ([]byte, error) { return append(b, "#"+o...), nil }

// lower is read in lower case.
type lower string

func (l *lower) UnmarshalText(b []byte) error {
	*l = lower(strings.ToLower(string(b)))
	return nil
}

// initial is written as its first byte.
type initial struct{ Name string }

func (i initial) MarshalText() ([]byte, error) { return []byte(i.Name[:1]), nil }

func (i *initial) UnmarshalText(b []byte) error {
	i.Name = string(b)
	return nil
}

func TestJSONTrustsAMethodOnlyWithAllOfAValue(t *testing.T) {
	comesBack(t, asJSON, map[string]Cents{"a": {5}})
	assert.ErrorContains(t, refusal(asJSON, struct {
		Cents
		Note string
	}{Cents{5}, "hidden"}), "give that field a name")
	assert.ErrorContains(t, refusal(asJSON, oneWay("a")), "UnmarshalText")
	assert.ErrorContains(t, refusal(asJSON, initial{"é"}), "UTF-8")
}

func TestJSONRefusesKeysThatWouldComeBackAsOthers(t *testing.T) {
	comesBack(t, asJSON, map[lower]int{"a": 1})
	comesBack(t, asJSON, map[oneWay]int{"a": 1})
	comesBack(t, asJSON, map[initial]int{{"a"}: 1})
	comesBack(t, asJSON, map[uint8]int{1: 1})
	assert.ErrorContains(t, refusal(asJSON, map[lower]int{"A": 1}), "does not give back")
	assert.ErrorContains(t, refusal(asJSON, map[oneWay]int{"\xff": 1}), "UTF-8")
	assert.ErrorContains(t, refusal(asJSON, map[initial]int{{"ann"}: 1, {"al"}: 2}), "duplicate")
	assert.ErrorContains(t, refusal[any](asJSON, map[any]string{1: "a"}), "key of type interface {}")
	assert.ErrorContains(t, refusal(asJSON, map[*int]int{new(1): 1}), "key of type *int")
}

func TestJSONRefusesTagsThatCouldDisplaceAField(t *testing.T) {
	assert.ErrorContains(t, refusal(asJSON, struct {
		Price float32
		Line  line `json:",embed"`
	}{1, line{Price: 2}}), "the field Line is tagged embed")
	assert.ErrorContains(t, refusal(asJSON, struct {
		A int `json:"it's"` //nolint:staticcheck // the tag is malformed on purpose
	}{1}), "the field A has a quote")
}
