package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

// scalar reads into the commonest types without reflection, and says if target
// pointed to one. If the input is owned, a string or []byte shares its memory.
func (d *decoder) scalar(target any, owned bool) (done bool, err error) {
	switch v := target.(type) {
	case *string:
		*v, err = d.string(owned)
	case *[]byte:
		*v, err = d.bytes(owned)
	case *bool:
		*v, err = d.bool()
	case *int:
		var i int64
		i, err = d.int(reflect.Int, strconv.IntSize)
		*v = int(i)
	case *int64:
		*v, err = d.int(reflect.Int64, 64)
	case *uint64:
		*v, err = d.uint(reflect.Uint64, 64)
	case *float64:
		*v, err = d.float(reflect.Float64)
	case *any:
		*v, err = d.untyped(depth{}, owned)
	default:
		return false, nil
	}
	return true, err
}

func (d *decoder) string(owned bool) (string, error) {
	if !d.atSpan() {
		return "", d.mismatch("string")
	}
	text, err := d.span()
	if owned {
		return unsafe.String(unsafe.SliceData(text), len(text)), err
	}
	return string(text), err
}

func (d *decoder) bytes(owned bool) ([]byte, error) {
	if d.skipNil() {
		return nil, nil
	}
	if !d.atSpan() {
		return nil, d.mismatch("[]byte")
	}
	data, err := d.span()
	if owned {
		return data, err
	}
	return bytes.Clone(data), err
}

func (d *decoder) bool() (bool, error) {
	if d.peek() != tokenBool {
		return false, d.mismatch("bool")
	}
	return d.tokens.DecodeBool()
}

// root reads the whole input into what target points to.
func (d *decoder) root(target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot decode into %T; pass a pointer to a variable", target)
	}
	v := pointer.Elem()
	v.SetZero()
	return d.finish(d.value(planOf(v.Type()), v, depth{}))
}

// value reads into v, which is zero.
func (d *decoder) value(p *plan, v reflect.Value, at depth) error {
	if nilable(v.Kind()) && d.skipNil() {
		return nil
	}
	switch p.form {
	case formBool:
		b, err := d.bool()
		v.SetBool(b)
		return err
	case formInt:
		i, err := d.int(v.Kind(), v.Type().Bits())
		v.SetInt(i)
		return err
	case formUint:
		u, err := d.uint(v.Kind(), v.Type().Bits())
		v.SetUint(u)
		return err
	case formFloat:
		f, err := d.float(v.Kind())
		v.SetFloat(f)
		return err
	case formString:
		s, err := d.string(false)
		v.SetString(s)
		return err
	case formTime:
		t, err := d.time()
		*v.Addr().Interface().(*time.Time) = t
		return err
	case formBytes, formText, formBinary:
		return d.fromSpan(p, v)
	case formList:
		return d.list(p, v, at)
	case formMap:
		return d.pairs(p, v, at)
	case formStruct:
		return d.fields(p, v, at)
	case formPointer:
		return d.pointee(p, v, at)
	case formInterface:
		return d.dynamic(v, at)
	default:
		return p.refusal
	}
}

func (d *decoder) fromSpan(p *plan, v reflect.Value) error {
	if !d.atSpan() {
		return d.mismatch(v.Type().String())
	}
	data, err := d.bytes(false)
	switch {
	case err != nil:
		return err
	case p.form == formText:
		return v.Addr().Interface().(textCoder).UnmarshalText(data)
	case p.form == formBinary:
		return v.Addr().Interface().(binaryCoder).UnmarshalBinary(data)
	case v.Kind() == reflect.Slice:
		v.SetBytes(data)
	case len(data) != v.Len():
		return errLength(len(data), v.Type())
	default:
		copy(v.Bytes(), data)
	}
	return nil
}

func errLength(n int, array reflect.Type) error {
	return fmt.Errorf("%d elements are stored, which cannot be read as %s", n, array)
}

// upFront is how many of n elements of type t get their room before they are
// read. A large type may be the wrong one, and should fail before it is costly.
func upFront(n int, t reflect.Type) int {
	const bytesUpFront = 16 << 20
	return min(n, bytesUpFront/int(t.Size()+1))
}

func (d *decoder) list(p *plan, v reflect.Value, at depth) error {
	if d.peek() != tokenList {
		return d.mismatch(v.Type().String())
	}
	n, at, err := d.open(at)
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Array && n != v.Len():
		return errLength(n, v.Type())
	case v.Kind() == reflect.Array:
	case n == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	default:
		v.Grow(upFront(n, v.Type().Elem()))
	}
	for i := range n {
		if i == v.Len() {
			v.Grow(1)
			v.SetLen(min(n, v.Cap()))
		}
		if err := d.value(p.elem, v.Index(i), at); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

var (
	errKeysCollide  = errors.New("two keys of a stored map are equal when read as this type")
	errCompoundKeys = errors.New("a stored map has structs or arrays as keys; read it with its own type")
)

func (d *decoder) pairs(p *plan, v reflect.Value, at depth) error {
	if d.peek() != tokenMap {
		return d.mismatch(v.Type().String())
	}
	n, at, err := d.open(at)
	if err != nil {
		return err
	}
	t := v.Type()
	v.Set(reflect.MakeMapWithSize(t, upFront(n, t.Elem())))
	key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		if err = d.value(p.key, key, at); err == nil {
			err = d.value(p.elem, elem, at)
		}
		if err != nil {
			return atKey(key.Interface(), err)
		}
		if p.key.form != formString && !hashable(key) {
			return errCompoundKeys
		}
		v.SetMapIndex(key, elem)
	}
	if v.Len() != n {
		return errKeysCollide
	}
	return nil
}

// hashable reports whether key can go into a map without a panic.
func hashable(key reflect.Value) bool { return isNil(key) || key.Comparable() }

// fields skips the names that the struct lacks, so that old and new versions of
// an application can share a map.
func (d *decoder) fields(p *plan, v reflect.Value, at depth) error {
	if d.peek() != tokenMap {
		return d.mismatch(v.Type().String())
	}
	n, at, err := d.open(at)
	if err != nil {
		return err
	}
	next := 0 // the place after the last field that was found
	for range n {
		if d.peek() != tokenString {
			return fmt.Errorf("a map whose keys are not strings is stored, which cannot be read as %s", v.Type())
		}
		name, err := d.span()
		if err != nil {
			return err
		}
		i := p.layout.find(name, next)
		if i < 0 {
			if err := d.skip(at); err != nil {
				return err
			}
			continue
		}
		f := &p.layout.fields[i]
		if err := d.value(p.fields[i], v.FieldByIndex(f.Index), at); err != nil {
			return within("."+f.Name, err)
		}
		next = i + 1
	}
	if n > 0 && next == 0 && !p.layout.omits {
		return fmt.Errorf("the stored value has no field in common with %s", v.Type())
	}
	return nil
}

func (d *decoder) pointee(p *plan, v reflect.Value, at depth) error {
	at, err := at.hop()
	if err != nil {
		return err
	}
	v.Set(reflect.New(v.Type().Elem()))
	return d.value(p.elem, v.Elem(), at)
}

func (d *decoder) dynamic(v reflect.Value, at depth) error {
	if v.Type().NumMethod() > 0 {
		return errInterface(v.Type())
	}
	held, err := d.untyped(at, false)
	if err == nil {
		v.Set(reflect.ValueOf(held))
	}
	return err
}
