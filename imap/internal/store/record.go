package store

import (
	"cmp"
	"math"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Kind says what a Record is.
type Kind uint8

// A key has at most one of Plain, Bound and Tombstone, and may have a Claim beside it.
const (
	Absent    Kind = iota
	Plain          // an entry
	Bound          // an entry that releases a lock
	Tombstone      // what is left of an entry, so that an old copy cannot bring it back
	Claim          // the right to load the key; applying one without a deadline ends it
	Cleared        // has no key: a tombstone for all the map's plain entries of lower versions
	Used           // is not stored: the key's entry was read
)

// Never is a time after every deadline.
const Never = math.MaxInt64

// MaxLockBytes leaves room for a lock named after a map and a key.
const MaxLockBytes = 4 * base.MaxNameBytes

// Rank orders the records of a key that has been bound to a lock.
type Rank struct {
	Fence   base.Fence
	Renewal uint64
}

// Ended is the rank above every renewal of fence.
func Ended(fence base.Fence) Rank { return Rank{fence, math.MaxUint64} }

// Compare orders ranks as cmp.Compare does numbers.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Fence, other.Fence), cmp.Compare(r.Renewal, other.Renewal))
}

// Record is the state of one key. The slices of one that a Store hands out
// point into the store, and are valid until that key is next applied, or until
// Forget or Reset, after which reading them may crash.
type Record struct {
	Key, Value, Lock []byte
	Version          base.Version
	Deadline         int64 // zero for none
	Rank
	Kind Kind
	// Due says that the entry's deadline or idle time had come when it was found.
	Due bool
}

// Live reports whether the record is an entry.
func (r *Record) Live() bool { return r.Kind == Plain || r.Kind == Bound }

// Remains is the tombstone of an entry that ends by itself. It keeps the
// entry's version, so that an extension made elsewhere wins over it.
func (r *Record) Remains() Record {
	return Record{Kind: Tombstone, Key: r.Key, Version: r.Version, Rank: r.Rank}
}

// evicted marks a tombstone, which has no other use for its Deadline.
const evicted = -1

// MarkEvicted says of a tombstone that its entry ended for want of room.
func (r *Record) MarkEvicted() { r.Deadline = evicted }

// Evicted reports whether the record is a tombstone with that mark.
func (r *Record) Evicted() bool { return r.Kind == Tombstone && r.Deadline == evicted }

// Beats decides a merge. A tombstone beats the entry whose version it kept.
func (r *Record) Beats(other *Record) bool {
	if other.Kind == Absent {
		return true
	}
	order := cmp.Or(r.Compare(other.Rank), cmp.Compare(r.Version, other.Version))
	return order > 0 || order == 0 && r.Kind == Tombstone && other.Live()
}

// Append appends the record's wire form.
func (r *Record) Append(b []byte) []byte {
	b = wire.AppendBytes(append(b, byte(r.Kind)), r.Key)
	b = wire.AppendFixed(wire.AppendFixed(b, uint64(r.Version)), uint64(r.Deadline))
	b = wire.AppendUint(wire.AppendInt(b, int64(r.Fence)), r.Renewal)
	return wire.AppendBytes(wire.AppendBytes(b, r.Lock), r.Value)
}

// Read reads what Append wrote, without copying it.
func (r *Record) Read(in *wire.Reader) {
	r.Kind, r.Key = Kind(in.Byte()), in.Bytes()
	r.Version, r.Deadline = base.Version(in.Fixed()), int64(in.Fixed())
	r.Fence, r.Renewal = base.Fence(in.Int()), in.Uint()
	r.Lock, r.Value = in.Bytes(), in.Bytes()
	if r.Kind == Absent || r.Kind > Used || len(r.Key) > base.MaxNameBytes || len(r.Lock) > MaxLockBytes || len(r.Value) > base.MaxValueBytes {
		in.Fail()
	}
}
