package codec

import "bytes"

// Codec turns values into bytes and back. Unmarshal is given a pointer.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// Encode returns v's bytes, which are valid until b is used again or freed.
// Strings, bytes and numbers in MessagePack take no reflection and no allocation.
func Encode[V any](b *Buffer, c Codec, v V) ([]byte, error) {
	if _, builtIn := c.(MessagePack); !builtIn {
		return c.Marshal(v)
	}
	b.reset()
	done, err := b.scalar(v)
	if !done {
		err = encodeByPlan(b, v)
	}
	if err != nil {
		return nil, err
	}
	return b.out.data, nil
}

// Marshal returns v's bytes for the caller to keep.
func Marshal[V any](c Codec, v V) ([]byte, error) {
	b := NewBuffer()
	defer b.Free()
	data, err := Encode(b, c, v)
	return bytes.Clone(data), err
}

// Decode reads a V from data, and keeps no reference to data.
func Decode[V any](c Codec, data []byte) (V, error) {
	return decode[V](c, data, false)
}

// Adopt is Decode for data that nobody else will touch again: a string or a
// []byte in the result may share its memory.
func Adopt[V any](c Codec, data []byte) (V, error) {
	return decode[V](c, data, true)
}

func decode[V any](c Codec, data []byte, owned bool) (V, error) {
	if _, builtIn := c.(MessagePack); !builtIn {
		if !owned {
			data = bytes.Clone(data)
		}
		return filled(func(v *V) error { return c.Unmarshal(data, v) })
	}
	d := newDecoder(data)
	defer d.free()
	var v V
	done, err := d.scalar(&v, owned)
	if !done {
		return filled(func(v *V) error { return d.root(v) })
	}
	if err = d.finish(err); err != nil {
		var zero V
		return zero, err
	}
	return v, nil
}

// filled returns the V that fill sets, and never half of one. Its V lives on
// the heap, which is why the fast paths have their own.
func filled[V any](fill func(*V) error) (V, error) {
	var v, zero V
	if err := fill(&v); err != nil {
		return zero, err
	}
	return v, nil
}

// MessagePack is the default Codec.
type MessagePack struct{}

// Marshal implements Codec.
func (c MessagePack) Marshal(v any) ([]byte, error) { return Marshal(c, v) }

// Unmarshal implements Codec.
func (MessagePack) Unmarshal(data []byte, v any) error {
	d := newDecoder(data)
	defer d.free()
	return d.root(v)
}
