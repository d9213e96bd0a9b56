package grid

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/filbertgrid/filbert/imap"
)

// KeysError is the error of a [Map.GetAll] or [Map.PutAll] that failed for some
// of its keys and worked for the rest. errors.Is finds each key's error.
type KeysError struct {
	Map    string
	Failed map[string]error // by key
}

func (e *KeysError) Error() string {
	const shown = 10
	keys := slices.Sorted(maps.Keys(e.Failed))
	if len(keys) == 0 {
		return fmt.Sprintf("filbert: no key of map %q failed", e.Map)
	}
	more := ""
	if len(keys) > shown {
		keys, more = keys[:shown], fmt.Sprintf(" and %d more", len(keys)-shown)
	}
	return fmt.Sprintf("filbert: keys %.64q%s of map %.64q failed, the first with: %v", keys, more, e.Map, e.Failed[keys[0]])
}

// Unwrap returns the keys' errors.
func (e *KeysError) Unwrap() []error { return slices.Collect(maps.Values(e.Failed)) }

// failedKeys splits the engine's error into that of the whole call, or those of single keys.
func failedKeys(err error) (map[string]error, error) {
	some, partial := errors.AsType[*imap.KeysError](err)
	failed := map[string]error{}
	if !partial {
		return failed, err
	}
	for i, key := range some.Keys {
		failed[key] = some.Errs[i]
	}
	return failed, nil
}

// GetAll returns the values of those keys that have one, asking all members at
// once, for 1,024 keys in each round trip. It is not a snapshot. Beside a
// *[KeysError] it returns the rest.
func (m *Map[V]) GetAll(ctx context.Context, keys ...string) (map[string]V, error) {
	found, err := m.node.maps.GetAll(ctx, m.name, keys)
	failed, err := failedKeys(err)
	if err != nil {
		return nil, err
	}
	values := make(map[string]V, len(found))
	for _, stored := range found {
		if v, err := m.decode(stored.Key, stored.Value); err != nil {
			failed[stored.Key] = err
		} else {
			values[stored.Key] = v
		}
	}
	if len(failed) > 0 {
		return values, &KeysError{Map: m.name, Failed: failed}
	}
	return values, nil
}

// PutAll is Put for each of entries, in as few round trips as GetAll. It is not
// atomic: a *[KeysError] names the keys that failed, and the rest were written.
func (m *Map[V]) PutAll(ctx context.Context, entries map[string]V, opts ...PutOption) error {
	w, err := readPutOptions(0, opts)
	if err != nil {
		releaseLeases(ctx, opts)
		return fmt.Errorf("filbert: writing to map %.64q: %w", m.name, err)
	}
	keys, values := make([]string, 0, len(entries)), make([][]byte, 0, len(entries))
	unencoded := map[string]error{}
	for key, v := range entries {
		if data, err := m.encode(key, v); err != nil {
			unencoded[key] = err
		} else {
			keys, values = append(keys, key), append(values, data)
		}
	}
	failed, err := failedKeys(m.node.maps.PutAll(ctx, m.name, keys, values, w.Write))
	if maps.Copy(failed, unencoded); err == nil && len(failed) > 0 {
		return &KeysError{Map: m.name, Failed: failed}
	}
	return err
}

// Scan yields the entries whose keys start with prefix, in no particular order
// and in bounded memory. A key that exists throughout comes exactly once; one
// that is added or removed meanwhile may or may not. The loop may call the grid.
//
// An entry whose value does not fit V comes with an error and its Key, and the
// scan goes on. Any other error is the last thing yielded.
func (m *Map[V]) Scan(ctx context.Context, prefix string) iter.Seq2[Entry[V], error] {
	return func(yield func(Entry[V], error) bool) {
		for stored, err := range m.node.maps.Scan(ctx, m.name, prefix) {
			if err != nil {
				yield(Entry[V]{}, err)
				return
			}
			if v, err := m.decode(stored.Key, stored.Value); !yield(entryOf(stored, v), err) {
				return
			}
		}
	}
}

// Len counts the entries. While others write it is not a snapshot.
func (m *Map[V]) Len(ctx context.Context) (int, error) { return m.node.maps.Len(ctx, m.name) }

// Clear removes every entry, as Remove would. It is not atomic: an entry that
// is written meanwhile may stay, and after an error some may be gone.
func (m *Map[V]) Clear(ctx context.Context) error { return m.node.holds.Clear(ctx, m.name) }
