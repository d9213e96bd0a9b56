package codec

import (
	"encoding"
	"encoding/json/v2"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// jsonType is what the JSON codec needs to know of one type.
type jsonType struct {
	layout *layout // of a struct

	// Whether encoding/json would call a marshal method on a value, or on a pointer to one.
	marshalsValue, marshalsPointer bool
	methodFault                    error // why what that method writes would not come back
	readsText                      bool
}

var (
	// In the order in which encoding/json looks for them.
	jsonWriters = []reflect.Type{reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[json.Marshaler]()}
	textWriters = []reflect.Type{reflect.TypeFor[encoding.TextAppender](), reflect.TypeFor[encoding.TextMarshaler]()}
	jsonReaders = []reflect.Type{reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[json.Unmarshaler]()}
)

var jsonTypes sync.Map // reflect.Type to *jsonType

func jsonTypeOf(t reflect.Type) *jsonType {
	if known, ok := jsonTypes.Load(t); ok {
		return known.(*jsonType)
	}
	has := reflect.PointerTo(t).Implements
	j := &jsonType{readsText: has(reflect.TypeFor[encoding.TextUnmarshaler]())}
	if t.Kind() == reflect.Struct {
		j.layout = layOut(t, "json")
		j.layout.checkJSONTags()
	}
	writers := slices.Concat(jsonWriters, textWriters)
	if i := slices.IndexFunc(writers, has); i >= 0 {
		j.marshalsValue, j.marshalsPointer = t.Implements(writers[i]), true
		switch {
		case inherits(t, writers[i]):
			j.methodFault = fmt.Errorf("%s embeds a type with its own JSON form, which would hide the rest; give that field a name", t)
		case i >= len(jsonWriters) && !j.readsText && !slices.ContainsFunc(jsonReaders, has):
			j.methodFault = fmt.Errorf("%s would be stored as its text, which cannot be read back; give it an UnmarshalText method", t)
		}
	}
	jsonTypes.Store(t, j)
	return j
}

// checkJSONTags refuses the tags by which encoding/json would put a field
// elsewhere than the layout has it, where it could displace another.
func (l *layout) checkJSONTags() {
	for _, f := range l.fields {
		switch tag := f.Tag.Get("json"); {
		case strings.ContainsAny(f.stored, "\\'\"`"):
			l.refusal = fmt.Errorf("the JSON name of the field %s has a quote or a backslash; change its tag", f.Name)
		case strings.Contains(tag, ",embed"):
			l.refusal = fmt.Errorf("the field %s is tagged embed, by which it could hide others; remove that option", f.Name)
		}
	}
}

// checkJSONKey refuses a map key that would come back as another.
func checkJSONKey(key reflect.Value) error {
	t, j := key.Type(), jsonTypeOf(key.Type())
	writesText := slices.ContainsFunc(textWriters, t.Implements)
	switch {
	case t.Kind() == reflect.String && j.readsText:
		// Such a key is written as it is, but read by its method.
		back := reflect.New(t)
		reader, _ := reflect.TypeAssert[encoding.TextUnmarshaler](back)
		if reader.UnmarshalText([]byte(key.String())) != nil || !back.Elem().Equal(key) {
			return fmt.Errorf("JSON writes a %s key as a plain string, which its UnmarshalText does not give back", t)
		}
	case t.Kind() == reflect.String:
	case writesText != j.readsText || !writesText && !key.CanInt() && !key.CanUint():
		return fmt.Errorf("JSON cannot give back a key of type %s; use strings, integers, or a type with MarshalText and UnmarshalText", t)
	}
	return nil
}
