package listeners

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Kind says what happened to an entry.
type Kind uint8

// The kinds of event. A Gap stands for events that cannot be delivered.
const (
	Added Kind = iota + 1
	Updated
	Removed
	Expired
	Evicted
	Merged
	Gap
)

// Event is one change to one entry.
type Event struct {
	Kind       Kind
	Key        string
	Value, Old []byte // nil if there is none
	Version    base.Version
	Expires    int64 // Unix nanoseconds; 0 is never
	Fence      base.Fence
}

func appendEvent(b []byte, e Event) []byte {
	b = wire.AppendBytes(append(b, byte(e.Kind)), e.Key)
	b = wire.AppendFixed(b, uint64(e.Version))
	b = wire.AppendInt(wire.AppendInt(b, e.Expires), int64(e.Fence))
	return appendOptional(appendOptional(b, e.Value), e.Old)
}

func readEvent(r *wire.Reader) Event {
	return Event{
		Kind: Kind(r.Byte()), Key: r.Text(), Version: base.Version(r.Fixed()),
		Expires: r.Int(), Fence: base.Fence(r.Int()), Value: readOptional(r), Old: readOptional(r),
	}
}

func appendOptional(b, value []byte) []byte {
	if b = wire.AppendBool(b, value != nil); value != nil {
		b = wire.AppendBytes(b, value)
	}
	return b
}

func readOptional(r *wire.Reader) []byte {
	if !r.Bool() {
		return nil
	}
	return r.Bytes()
}

// A record is an event as a journal keeps it: the record's size in four bytes,
// the checksum of the stream up to and including it in eight, and the event.
type record []byte

const (
	sumOffset   = 4
	eventOffset = sumOffset + 8
)

// appendRecord chains e to the event whose checksum is previous.
func appendRecord(b []byte, previous uint64, e Event) []byte {
	start := len(b)
	b = appendEvent(wire.AppendFixed(append(b, 0, 0, 0, 0), previous), e)
	r := b[start:]
	binary.LittleEndian.PutUint32(r, uint32(len(r)))
	binary.LittleEndian.PutUint64(r[sumOffset:], xxhash.Sum64(r))
	return b
}

// firstRecord returns nil unless b starts with a whole record.
func firstRecord(b []byte) record {
	if len(b) <= eventOffset {
		return nil
	}
	size := uint64(binary.LittleEndian.Uint32(b))
	if size <= eventOffset || size > uint64(len(b)) {
		return nil
	}
	return b[:size]
}

func (r record) event() []byte { return r[eventOffset:] }
func (r record) kind() Kind    { return Kind(r[eventOffset]) }

// heading reads the fields that precede the values.
func (r record) heading() (key []byte, version uint64) {
	fields := wire.NewReader(r[eventOffset+1:])
	return fields.Bytes(), fields.Fixed()
}

// A cursor is a place in a stream: just after one event.
type cursor struct {
	number uint64 // of that event
	sum    uint64 // of the history that led to it
	// epoch is the stamp of the latest Gap recorded up to here. A stream records
	// one, with a higher stamp than before, when it starts and at each merge.
	epoch uint64
}

// after is the cursor one event further on.
func (c cursor) after(r record) cursor {
	c.number++
	c.sum = binary.LittleEndian.Uint64(r[sumOffset:])
	if r.kind() == Gap {
		_, c.epoch = r.heading()
	}
	return c
}

// moveTo keeps the highest epoch met in any history, so that an epoch above a
// reader's is certainly one that it has not read.
func (c *cursor) moveTo(next cursor) {
	next.epoch = max(next.epoch, c.epoch)
	*c = next
}

func (c cursor) samePlace(other cursor) bool {
	return c.number == other.number && c.sum == other.sum
}

func appendCursor(b []byte, c cursor) []byte {
	return wire.AppendFixed(wire.AppendFixed(wire.AppendUint(b, c.number), c.sum), c.epoch)
}

func readCursor(r *wire.Reader) cursor {
	return cursor{number: r.Uint(), sum: r.Fixed(), epoch: r.Fixed()}
}
