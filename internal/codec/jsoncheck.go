package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/filbertgrid/filbert/internal/base"
)

// jsonCheck walks a value before encoding/json does, which has no limits, and
// leaves fields out or changes keys without an error.
type jsonCheck struct {
	size int // the JSON will have at least so many bytes
}

func (c *jsonCheck) grow(n int) error {
	if c.size += n; c.size > base.MaxValueBytes {
		return errTooLong
	}
	return nil
}

func (c *jsonCheck) value(v reflect.Value, at depth) error {
	if isNil(v) {
		return c.grow(1)
	}
	if j := jsonTypeOf(v.Type()); j.marshalsValue || j.marshalsPointer && v.CanAddr() {
		return cmp.Or(j.methodFault, c.grow(1))
	}
	switch v.Kind() {
	case reflect.String:
		return c.text(v.String())
	case reflect.Pointer, reflect.Interface:
		return c.pointee(v, at)
	case reflect.Slice, reflect.Array:
		return c.list(v, at)
	case reflect.Map:
		return c.pairs(v, at)
	case reflect.Struct:
		at, err := at.nest()
		if err != nil {
			return err
		}
		return c.fields(v, map[string]bool{}, at)
	default:
		return c.grow(1)
	}
}

func (c *jsonCheck) text(s string) error {
	if err := c.grow(len(s) + 1); err != nil || utf8.ValidString(s) {
		return err
	}
	return errors.New("JSON cannot hold a string that is not UTF-8; use []byte")
}

func (c *jsonCheck) pointee(v reflect.Value, at depth) error {
	at, err := at.hop()
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Interface && v.Type().NumMethod() > 0:
		return errInterface(v.Type())
	case v.Kind() == reflect.Pointer && isNil(v.Elem()):
		return errPointerToNil(v.Type())
	}
	return c.value(v.Elem(), at)
}

func (c *jsonCheck) list(v reflect.Value, at depth) error {
	if err := c.grow(v.Len()); err != nil || v.Type().Elem().Kind() == reflect.Uint8 {
		return err
	}
	at, err := at.nest()
	if err != nil {
		return err
	}
	for i := range v.Len() {
		if err := c.value(v.Index(i), at); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

func (c *jsonCheck) pairs(v reflect.Value, at depth) error {
	at, err := at.nest()
	if err != nil {
		return err
	}
	for key, elem := range v.Seq2() {
		if err = c.key(key, at); err == nil {
			err = c.value(elem, at)
		}
		if err != nil {
			return atKey(key.Interface(), err)
		}
	}
	return nil
}

func (c *jsonCheck) key(v reflect.Value, at depth) error {
	switch err := checkJSONKey(v); {
	case err != nil:
		return err
	case v.Kind() == reflect.String: // whatever methods it has
		return c.text(v.String())
	}
	return c.value(v, at)
}

// fields checks a struct whose fields share one JSON object with those in taken.
func (c *jsonCheck) fields(v reflect.Value, taken map[string]bool, at depth) error {
	l := jsonTypeOf(v.Type()).layout
	if l.refusal != nil {
		return l.refusal
	}
	if err := l.checkUnexported(v); err != nil {
		return err
	}
	for i := range l.fields {
		f := &l.fields[i]
		if err := c.field(f, v.FieldByIndex(f.Index), taken, at); err != nil {
			return within("."+f.Name, err)
		}
	}
	return nil
}

func (c *jsonCheck) field(f *field, v reflect.Value, taken map[string]bool, at depth) error {
	// The layout keeps some embedded structs whole, but encoding/json lifts the fields of all.
	if inner := reflect.Indirect(v); f.Anonymous && !f.renamed && inner.Kind() == reflect.Struct {
		at, err := at.hop()
		if err != nil {
			return err
		}
		return c.fields(inner, taken, at)
	}
	if taken[f.stored] {
		return fmt.Errorf("JSON keeps only one of the fields named %q; change a tag", f.stored)
	}
	taken[f.stored] = true
	if f.omitZero && v.IsZero() {
		return nil
	}
	return c.value(v, at)
}
