package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"

	"github.com/filbertgrid/filbert/internal/base"
)

// JSON is encoding/json, with checks for what that would change in silence.
type JSON struct{}

// The first version's form keeps nil apart from empty. What a type's own methods
// write is out of jsonCheck's sight, so the library must refuse it, and not mend it.
var writeOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(),
	jsontext.EscapeForHTML(false), jsontext.AllowInvalidUTF8(false), jsontext.AllowDuplicateNames(false))

// Marshal implements Codec.
func (JSON) Marshal(v any) ([]byte, error) {
	if v == nil {
		return json.Marshal(v)
	}
	root := addressable(reflect.ValueOf(v))
	if err := new(jsonCheck).value(root, depth{}); err != nil {
		return nil, err
	}
	data, err := jsonv2.Marshal(root.Addr().Interface(), writeOptions)
	if err != nil {
		return nil, err
	}
	if len(data) > base.MaxValueBytes {
		return nil, errTooLong
	}
	return data, nil
}

// Unmarshal implements Codec.
func (JSON) Unmarshal(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a float64 would round large integers
	if err := decoder.Decode(v); err != nil {
		return fmt.Errorf("reading JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("reading JSON: more follows the value")
	}
	return settleNumbers(reflect.ValueOf(v), depth{})
}

// settleNumbers replaces each json.Number that an interface within v holds
// with an int64, a uint64 or a float64.
func settleNumbers(v reflect.Value, at depth) (err error) {
	if at, err = at.hop(); err != nil || isNil(v) {
		return err
	}
	switch v.Kind() {
	case reflect.Interface:
		if n, ok := reflect.TypeAssert[json.Number](v); ok && v.CanSet() {
			return settleNumber(v, n)
		}
		return settleNumbers(v.Elem(), at)
	case reflect.Pointer:
		return settleNumbers(v.Elem(), at)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && err == nil && mayHoldInterface(v.Type().Elem()); i++ {
			err = settleNumbers(v.Index(i), at)
		}
	case reflect.Map:
		for pair := v.MapRange(); err == nil && mayHoldInterface(v.Type().Elem()) && pair.Next(); {
			elem := addressable(pair.Value())
			err = settleNumbers(elem, at)
			v.SetMapIndex(pair.Key(), elem)
		}
	case reflect.Struct:
		fields := jsonTypeOf(v.Type()).layout.fields
		for i := 0; i < len(fields) && err == nil; i++ {
			err = settleNumbers(v.FieldByIndex(fields[i].Index), at)
		}
	default:
	}
	return err
}

func mayHoldInterface(t reflect.Type) bool {
	return nilable(t.Kind()) || t.Kind() == reflect.Array || t.Kind() == reflect.Struct
}

func settleNumber(v reflect.Value, n json.Number) error {
	if i, err := n.Int64(); err == nil {
		v.Set(reflect.ValueOf(i))
	} else if u, err := strconv.ParseUint(n.String(), 10, 64); err == nil {
		v.Set(reflect.ValueOf(u))
	} else if f, err := n.Float64(); err == nil {
		v.Set(reflect.ValueOf(f))
	} else {
		return fmt.Errorf("the stored number %.32s does not fit float64", n)
	}
	return nil
}
