package codec

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/filbertgrid/filbert/internal/base"
)

// Buffer is reusable room for one encoded value.
type Buffer struct {
	out    output
	tokens *msgpack.Encoder
}

var buffers = sync.Pool{New: func() any {
	b := new(Buffer)
	b.tokens = msgpack.NewEncoder(&b.out)
	return b
}}

// NewBuffer takes a Buffer from the pool.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Free gives b back to the pool.
func (b *Buffer) Free() {
	// A large buffer is kept only while values need it. Otherwise one large
	// value would pin its size in every buffer that it ever went through.
	const alwaysKept = 64 << 10
	if cap(b.out.data) > max(alwaysKept, 4*len(b.out.data)) {
		b.out.data = nil
	}
	buffers.Put(b)
}

func (b *Buffer) reset() { b.out.data = b.out.data[:0] }

// output stops at the size limit, so that refusing a huge value is quick.
type output struct{ data []byte }

func (o *output) Write(p []byte) (int, error) {
	if len(p) > base.MaxValueBytes-len(o.data) {
		return 0, errTooLong
	}
	o.data = append(o.data, p...)
	return len(p), nil
}

func (o *output) WriteByte(c byte) error {
	if len(o.data) >= base.MaxValueBytes {
		return errTooLong
	}
	o.data = append(o.data, c)
	return nil
}

// scalar writes the commonest values without reflection, and says if v was one.
func (b *Buffer) scalar(v any) (bool, error) {
	switch v := v.(type) {
	case nil:
		return true, b.tokens.EncodeNil()
	case string:
		return true, b.tokens.EncodeString(v)
	case []byte:
		return true, b.tokens.EncodeBytes(v)
	case bool:
		return true, b.tokens.EncodeBool(v)
	case int:
		return true, b.tokens.EncodeInt(int64(v))
	case int64:
		return true, b.tokens.EncodeInt(v)
	case uint64:
		return true, b.tokens.EncodeUint(v)
	case float64:
		return true, b.tokens.EncodeFloat64(v)
	}
	return false, nil
}

func encodeByPlan[V any](b *Buffer, v V) error {
	root := reflect.ValueOf(&v).Elem()
	return b.value(planOf(root.Type()), root, depth{})
}

func (b *Buffer) value(p *plan, v reflect.Value, at depth) error {
	if isNil(v) {
		return b.tokens.EncodeNil()
	}
	switch p.form {
	case formBool:
		return b.tokens.EncodeBool(v.Bool())
	case formInt:
		return b.tokens.EncodeInt(v.Int())
	case formUint:
		return b.tokens.EncodeUint(v.Uint())
	case formFloat:
		if v.Kind() == reflect.Float32 {
			return b.tokens.EncodeFloat32(float32(v.Float()))
		}
		return b.tokens.EncodeFloat64(v.Float())
	case formString:
		return b.tokens.EncodeString(v.String())
	case formBytes:
		return b.tokens.EncodeBytes(addressable(v).Bytes())
	case formList:
		return b.list(p, v, at)
	case formMap:
		return b.pairs(p, v, at)
	case formStruct:
		return b.fields(p, v, at)
	case formPointer:
		return b.pointee(p, v, at)
	case formInterface:
		return b.dynamic(v, at)
	case formTime:
		t, _ := reflect.TypeAssert[time.Time](v)
		return b.time(t)
	case formText, formBinary:
		return b.marshaled(p, v)
	default:
		return p.refusal
	}
}

func (b *Buffer) list(p *plan, v reflect.Value, at depth) error {
	at, err := at.nest()
	if err != nil {
		return err
	}
	if err := b.tokens.EncodeArrayLen(v.Len()); err != nil {
		return err
	}
	for i := range v.Len() {
		if err := b.value(p.elem, v.Index(i), at); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

func (b *Buffer) pairs(p *plan, v reflect.Value, at depth) error {
	at, err := at.nest()
	if err != nil {
		return err
	}
	if err := b.tokens.EncodeMapLen(v.Len()); err != nil {
		return err
	}
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for pair := v.MapRange(); pair.Next(); {
		key.SetIterKey(pair)
		elem.SetIterValue(pair)
		if err = b.value(p.key, key, at); err == nil {
			err = b.value(p.elem, elem, at)
		}
		if err != nil {
			return atKey(key.Interface(), err)
		}
	}
	return nil
}

func (b *Buffer) fields(p *plan, v reflect.Value, at depth) error {
	at, err := at.nest()
	if err != nil {
		return err
	}
	if err := p.layout.checkUnexported(v); err != nil {
		return err
	}
	fields := p.layout.fields
	omitted := func(f *field) bool { return f.omitZero && v.FieldByIndex(f.Index).IsZero() }
	count := len(fields)
	for i := range fields {
		if omitted(&fields[i]) {
			count--
		}
	}
	if err := b.tokens.EncodeMapLen(count); err != nil {
		return err
	}
	for i := range fields {
		f := &fields[i]
		if omitted(f) {
			continue
		}
		if err = b.tokens.EncodeString(f.stored); err == nil {
			err = b.value(p.fields[i], v.FieldByIndex(f.Index), at)
		}
		if err != nil {
			return within("."+f.Name, err)
		}
	}
	return nil
}

func (b *Buffer) pointee(p *plan, v reflect.Value, at depth) error {
	at, err := at.hop()
	if err != nil {
		return err
	}
	if isNil(v.Elem()) {
		return errPointerToNil(v.Type())
	}
	return b.value(p.elem, v.Elem(), at)
}

// dynamic writes what an interface holds. Its type is not stored.
func (b *Buffer) dynamic(v reflect.Value, at depth) error {
	at, err := at.hop()
	if err != nil {
		return err
	}
	if v.Type().NumMethod() > 0 {
		return errInterface(v.Type())
	}
	if v = v.Elem(); v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	return b.value(planOf(v.Type()), v, at)
}

func (b *Buffer) marshaled(p *plan, v reflect.Value) error {
	self := addressable(v).Addr().Interface()
	if p.form == formText {
		text, err := self.(textCoder).MarshalText()
		if err != nil {
			return fmt.Errorf("MarshalText of %s: %w", v.Type(), err)
		}
		return b.tokens.EncodeString(string(text))
	}
	data, err := self.(binaryCoder).MarshalBinary()
	if err != nil {
		return fmt.Errorf("MarshalBinary of %s: %w", v.Type(), err)
	}
	if data == nil {
		data = []byte{} // the library would write nil, which means a nil pointer
	}
	return b.tokens.EncodeBytes(data)
}

func errPointerToNil(t reflect.Type) error {
	return fmt.Errorf("a %s that points to nil would come back as a nil pointer; store what it points to", t)
}

func errInterface(t reflect.Type) error {
	return fmt.Errorf("a value of the interface type %s could not be read back; use a concrete type", t)
}
