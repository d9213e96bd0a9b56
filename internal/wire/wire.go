// Package wire writes and reads the fields of Filbert's binary messages. Its
// Reader checks every length against the bytes at hand, so that a decoder
// built on it neither panics nor allocates more than its input justifies.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports a message that ends early or has bytes left over.
var ErrMalformed = errors.New("filbert: malformed message")

// AppendUint appends v in as few bytes as it needs.
func AppendUint(b []byte, v uint64) []byte { return binary.AppendUvarint(b, v) }

// AppendInt appends v in as few bytes as it needs.
func AppendInt(b []byte, v int64) []byte { return binary.AppendVarint(b, v) }

// AppendFixed appends v in eight bytes, the faster form for IDs and times.
func AppendFixed(b []byte, v uint64) []byte { return binary.LittleEndian.AppendUint64(b, v) }

// AppendBool appends v as one byte.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends v after its length.
func AppendBytes[T ~string | ~[]byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}

// Reader reads fields in turn. After one is missing it returns zeros, so a
// decoder checks Err or End once, at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b, which the results of Bytes and Rest point into.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Fail marks the message as malformed, for a field that is out of range.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.Fail()
		return 0
	}
	v := r.rest[0]
	r.rest = r.rest[1:]
	return v
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads what AppendUint wrote.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads what AppendInt wrote.
func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Fixed reads what AppendFixed wrote.
func (r *Reader) Fixed() uint64 {
	if len(r.rest) < 8 {
		r.Fail()
		return 0
	}
	v := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return v
}

// Count reads how many items follow. Each takes a byte or more, so a count
// beyond the bytes that are left is malformed.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	v := r.rest[:n:n]
	r.rest = r.rest[n:]
	return v
}

// Text reads what AppendBytes wrote, as a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Rest reads all that is left, without copying it.
func (r *Reader) Rest() []byte {
	v := r.rest
	r.rest = nil
	return v
}

// Len is the number of bytes left.
func (r *Reader) Len() int { return len(r.rest) }

// Err is ErrMalformed if a field was missing.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// End is ErrMalformed if a field was missing or bytes are left over.
func (r *Reader) End() error {
	if len(r.rest) > 0 {
		return ErrMalformed
	}
	return r.Err()
}
