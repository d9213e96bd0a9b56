package codec

import (
	"encoding"
	"fmt"
	"reflect"
	"sync"
	"time"
)

// form is the way in which a type is stored.
type form uint8

const (
	formRefused form = iota
	formBool
	formInt
	formUint
	formFloat
	formString
	formBytes  // a slice or an array of bytes
	formList   // any other slice or array
	formMap    // a Go map
	formStruct // stored as a map from its fields' names
	formPointer
	formInterface
	formTime
	formText   // by MarshalText
	formBinary // by MarshalBinary
)

// plan is what the encoder and the decoder need to know of one type.
type plan struct {
	form      form
	refusal   error // why a formRefused cannot be stored
	key, elem *plan
	layout    *layout
	fields    []*plan // parallel to layout.fields
}

var plans sync.Map // reflect.Type to *plan

func planOf(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	p := planner{}.plan(t)
	plans.Store(t, p)
	return p
}

// planner holds the plans under way, so that a type may contain itself.
type planner map[reflect.Type]*plan

func (known planner) plan(t reflect.Type) *plan {
	if p, ok := known[t]; ok {
		return p
	}
	p := &plan{form: formOf(t)}
	known[t] = p
	switch p.form {
	case formRefused:
		p.refusal = fmt.Errorf(`a %s cannot be stored; as a field, tag it msgpack:"-" to leave it out`, t)
	case formList, formPointer:
		p.elem = known.plan(t.Elem())
	case formMap:
		p.key, p.elem = known.plan(t.Key()), known.plan(t.Elem())
	case formStruct:
		p.layout = layOut(t, "msgpack", "json")
		if p.layout.refusal != nil {
			p.form, p.refusal = formRefused, p.layout.refusal
		}
		for _, f := range p.layout.fields {
			p.fields = append(p.fields, known.plan(f.Type))
		}
	default:
	}
	return p
}

type textCoder interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

type binaryCoder interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func formOf(t reflect.Type) form {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return formTime
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return formBytes // before its methods, which for net.IP would change its length
	case codesItself(t, reflect.TypeFor[textCoder]()):
		return formText
	case codesItself(t, reflect.TypeFor[binaryCoder]()):
		return formBinary
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return formBytes
	}
	return formsByKind[t.Kind()]
}

var formsByKind = map[reflect.Kind]form{
	reflect.Bool: formBool, reflect.String: formString,
	reflect.Int: formInt, reflect.Int8: formInt, reflect.Int16: formInt, reflect.Int32: formInt, reflect.Int64: formInt,
	reflect.Uint: formUint, reflect.Uint8: formUint, reflect.Uint16: formUint, reflect.Uint32: formUint, reflect.Uint64: formUint,
	reflect.Float32: formFloat, reflect.Float64: formFloat,
	reflect.Slice: formList, reflect.Array: formList, reflect.Map: formMap, reflect.Struct: formStruct,
	reflect.Pointer: formPointer, reflect.Interface: formInterface,
}

// codesItself reports whether t has methods that can be trusted with all of it.
func codesItself(t, methods reflect.Type) bool {
	return reflect.PointerTo(t).Implements(methods) && !inherits(t, methods)
}

// inherits reports whether t may have its methods from an embedded field that
// is not the whole of it. A struct that embeds time.Time beside other fields
// has MarshalText, but that would store the time alone.
func inherits(t, methods reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if !f.Anonymous || !f.Type.Implements(methods) && !reflect.PointerTo(f.Type).Implements(methods) {
			continue
		}
		mayBeNil := f.Type.Kind() == reflect.Pointer || f.Type.Kind() == reflect.Interface
		return t.NumField() > 1 || mayBeNil || inherits(f.Type, methods)
	}
	return false
}

// isNil reports whether v is a nil pointer, interface, slice or map.
func isNil(v reflect.Value) bool { return nilable(v.Kind()) && v.IsNil() }

func nilable(k reflect.Kind) bool {
	return k == reflect.Pointer || k == reflect.Interface || k == reflect.Slice || k == reflect.Map
}

// addressable returns v, or a copy of it, on which pointer methods can be called.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	held := reflect.New(v.Type()).Elem()
	held.Set(v)
	return held
}
