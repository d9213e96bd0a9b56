package grid

import (
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/listeners"
)

// EventKind says what happened to an entry.
type EventKind uint8

// The kinds of event.
const (
	// Added: a key that had no entry was given one.
	Added = EventKind(listeners.Added)
	// Updated: an entry was given a new value or a new deadline.
	Updated = EventKind(listeners.Updated)
	// Removed: an entry was removed by a call, or by the release of its lock.
	Removed = EventKind(listeners.Removed)
	// Expired: an entry reached its deadline, or was unused for MaxIdle.
	Expired = EventKind(listeners.Expired)
	// Evicted: an entry made room under MaxEntries.
	Evicted = EventKind(listeners.Evicted)
	// Merged: the sides of a split disagreed on a key, and the value in Old lost.
	Merged = EventKind(listeners.Merged)
	// Gap: some events cannot be delivered, so what was learnt from earlier ones
	// may be out of date. It has no key.
	Gap = EventKind(listeners.Gap)
)

var eventKindNames = map[EventKind]string{
	Added: "Added", Updated: "Updated", Removed: "Removed", Expired: "Expired",
	Evicted: "Evicted", Merged: "Merged", Gap: "Gap",
}

// String is the constant's name.
func (k EventKind) String() string {
	if name, known := eventKindNames[k]; known {
		return name
	}
	return fmt.Sprintf("EventKind(%d)", uint8(k))
}

// Event is one change to one entry of a map.
type Event[V any] struct {
	Kind EventKind
	Key  string
	// Exists says that the key has an entry after this event, and Value is its value.
	Exists bool
	Value  V
	// Old is what was replaced, removed, expired or evicted, or what lost a merge.
	Old     V
	Version Version
	// Expires is the entry's deadline, or zero if it has none.
	Expires time.Time
	// Fence is that of the lock which the entry releases, or 0.
	Fence Fence
	// Err says why Value or Old could not be decoded as a V, which leaves it zero.
	Err error
}

func (m *Map[V]) event(raw listeners.Event) Event[V] {
	e := Event[V]{
		Kind: EventKind(raw.Kind), Key: raw.Key, Exists: raw.Value != nil,
		Version: Version(raw.Version), Fence: Fence(raw.Fence),
	}
	if raw.Expires != 0 {
		e.Expires = time.Unix(0, raw.Expires)
	}
	var valueErr, oldErr error
	e.Value, valueErr = m.decodeIfAny(raw.Key, raw.Value)
	e.Old, oldErr = m.decodeIfAny(raw.Key, raw.Old)
	e.Err = errors.Join(valueErr, oldErr)
	return e
}

func (m *Map[V]) decodeIfAny(key string, data []byte) (none V, err error) {
	if data == nil {
		return none, nil
	}
	v, err := m.decode(key, data)
	if err != nil {
		return none, err
	}
	return v, nil
}
