package grid

import (
	"context"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

// Map is a handle on a map that is spread over the members, with each entry on
// two of them. A key may be any bytes, up to 1 KiB, and an encoded value up to 8 MiB.
//
// A write that has returned survives the crash of one member at a time. During a
// split each side goes on serving, and afterwards a key's latest write wins, so
// what must never happen twice needs a lock or a hold. A write that returns
// ErrUnknownOutcome may have happened; after any other error it has not.
type Map[V any] struct {
	node  *Node
	name  string
	codec Codec
}

// Version orders the writes to one key: each gives its entry a higher one.
type Version uint64

// Entry is a key's value with what the grid knows of it.
type Entry[V any] struct {
	Key     string
	Value   V
	Version Version
	Expires time.Time // the end of its TTL, or zero if it has none
	Fence   Fence     // of the lock that it releases, or 0
}

// Map returns the map of that name, for values of any type. They come back as
// nil, bool, string, []byte, int64 (uint64 if too large), float64, time.Time,
// []any or map[string]any (map[any]any if some key is no string). A map needs no
// creating.
func (n *Node) Map(name string) *Map[any] { return MapOf[any](n, name) }

// MapOf returns the same map as [Node.Map], for values of type V. Reading a
// value that does not fit V is an error.
func MapOf[V any](n *Node, name string) *Map[V] {
	return &Map[V]{node: n, name: name, codec: n.config.codecOf(name)}
}

// Name is the map's name.
func (m *Map[V]) Name() string { return m.name }

// Get returns key's value, or ErrNotFound.
func (m *Map[V]) Get(ctx context.Context, key string) (V, error) {
	entry, err := m.Entry(ctx, key)
	return entry.Value, err
}

// Entry returns key's entry, or ErrNotFound.
func (m *Map[V]) Entry(ctx context.Context, key string) (Entry[V], error) {
	stored, err := m.node.maps.Get(ctx, m.name, key)
	if err != nil {
		return Entry[V]{}, err
	}
	v, err := codec.Adopt[V](m.codec, stored.Value)
	return entryOf(stored, v), m.failed("decoding", key, err)
}

func entryOf[V any](stored imap.Entry, v V) Entry[V] {
	return Entry[V]{Key: stored.Key, Value: v, Version: Version(stored.Version), Expires: stored.Expires, Fence: Fence(stored.Fence)}
}

// Put stores v under key. The entry gets the map's default TTL, if it has one,
// in place of any earlier deadline. Over an entry that releases a lock, a Put
// without [KeepTTL] is ErrLocked.
func (m *Map[V]) Put(ctx context.Context, key string, v V, opts ...PutOption) error {
	return m.put(ctx, key, v, 0, opts)
}

// PutTTL is Put for an entry that expires after ttl, which must be above zero.
func (m *Map[V]) PutTTL(ctx context.Context, key string, v V, ttl time.Duration, opts ...PutOption) error {
	if err := checkTTL(ttl); err != nil {
		return m.refuse(ctx, key, opts, err)
	}
	return m.put(ctx, key, v, ttl, opts)
}

func (m *Map[V]) put(ctx context.Context, key string, v V, ttl time.Duration, opts []PutOption) error {
	w, err := readPutOptions(ttl, opts)
	if err != nil {
		return m.refuse(ctx, key, opts, err)
	}
	buffer := codec.NewBuffer()
	defer buffer.Free()
	data, err := codec.Encode(buffer, m.codec, v)
	if err != nil {
		return m.refuse(ctx, key, opts, err)
	}
	if w.lease != nil {
		if err := m.node.cp.CheckLease(ctx, w.lease.held); err != nil {
			return m.refuse(ctx, key, opts, err)
		}
		return m.node.holds.PutReleasing(ctx, m.name, key, data, w.Write, w.lease.held)
	}
	_, err = m.node.maps.Put(ctx, m.name, key, data, w.Write)
	return err
}

// SetTTL makes key's entry expire ttl from now, together with its lock if it
// has one. A missing entry is ErrNotFound.
func (m *Map[V]) SetTTL(ctx context.Context, key string, ttl time.Duration) error {
	if err := checkTTL(ttl); err != nil {
		return m.failed("setting the TTL of", key, err)
	}
	return m.node.holds.SetTTL(ctx, m.name, key, ttl)
}

// Remove removes key's entry, and reports whether there was one. If the entry
// releases a lock, that is free when Remove returns.
func (m *Map[V]) Remove(ctx context.Context, key string) (bool, error) {
	return m.node.holds.Remove(ctx, m.name, key)
}

// RemoveVersion is Remove for an entry that still has that version. Another
// version is ErrConflict, and a missing entry ErrNotFound.
func (m *Map[V]) RemoveVersion(ctx context.Context, key string, version Version) error {
	if version == 0 {
		return fmt.Errorf("%w: no entry has version 0; take that of key %.64q of map %.64q from Entry", ErrConflict, key, m.name)
	}
	return m.node.holds.RemoveVersion(ctx, m.name, key, base.Version(version))
}
