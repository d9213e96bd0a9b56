package transport

import (
	"encoding/binary"
	"fmt"
	"io"
)

// Method selects a handler. Each package numbers its own from one of these.
type Method uint8

// The first Method of each range.
const (
	MembershipMethods Method = 0
	MapMethods        Method = 16
	ListenerMethods   Method = 64
	GroupMethods      Method = 80
	CommandMethods    Method = 96
	AdminMethods      Method = 112
	endOfMethods      Method = 144
)

// The link's own frames take the place of a method.
const (
	frameReply Method = 251 + iota
	frameFailure
	framePing
	frameGoodbye // the sender starts no more calls
	frameEnd     // and has answered all that came before the other's goodbye
)

// MaxBody is the size limit of a request or an answer.
const MaxBody = 32 << 20

// A frame is the body's length (4 bytes), a method (1), a call's number (4)
// and the body. Number zero expects no answer.
const (
	headerBytes = 9
	// A buffer that has grown past this is let go when its link is next pinged.
	restingBytes = 128 << 10
)

type frame struct {
	method Method
	call   uint32
	body   []byte
}

func bodySize(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

func appendParts(b []byte, parts [][]byte) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

func appendFrame(b []byte, m Method, call uint32, size int, parts [][]byte) []byte {
	b = append(binary.LittleEndian.AppendUint32(b, uint32(size)), byte(m))
	return appendParts(binary.LittleEndian.AppendUint32(b, call), parts)
}

// frameReader splits a stream into frames without copying them.
type frameReader struct {
	buf        []byte
	start, end int // buf[start:end] is read but not yet handed out
}

// next returns a frame that has arrived whole. Its body is valid until fill.
func (r *frameReader) next() (frame, bool) {
	unread := r.buf[r.start:r.end]
	if len(unread) < headerBytes {
		return frame{}, false
	}
	size := uint64(binary.LittleEndian.Uint32(unread)) + headerBytes
	if uint64(len(unread)) < size {
		return frame{}, false
	}
	r.start += int(size)
	return frame{Method(unread[4]), binary.LittleEndian.Uint32(unread[5:]), unread[headerBytes:size:size]}, true
}

// fill reads more. The buffer grows only as bytes really arrive, so a length
// alone claims no memory.
func (r *frameReader) fill(from io.Reader) error {
	if r.start > 0 {
		r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	}
	if r.end >= headerBytes {
		if size := binary.LittleEndian.Uint32(r.buf); size > MaxBody {
			return fmt.Errorf("%w: a frame claims %d bytes, past the limit of %d", ErrRefused, size, MaxBody)
		}
	}
	if r.end == len(r.buf) {
		r.buf = append(r.buf, make([]byte, max(len(r.buf), restingBytes/4))...)
	}
	n, err := from.Read(r.buf[r.end:])
	if r.end += n; n > 0 {
		return nil
	}
	return err
}

func (r *frameReader) shrink() {
	if r.start == r.end && len(r.buf) > restingBytes {
		*r = frameReader{}
	}
}
