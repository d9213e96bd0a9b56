package imap

import (
	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Waiting for memory is a third of a call's work. So the keys of the calls and
// changes that arrive together are first fetched into the cache together.
const (
	minWarmKeys = 4
	maxWarmKeys = 32
)

// warmer collects keys. It changes nothing, so it may leave any of them out.
type warmer struct {
	count    int
	replicas [maxWarmKeys]*replica
	lookups  [maxWarmKeys]store.Lookup
}

func (w *warmer) add(r *replica, name, key []byte) {
	w.replicas[w.count], w.lookups[w.count] = r, store.Lookup{Name: name, Key: key}
	if w.count++; w.count == maxWarmKeys {
		w.flush()
	}
}

// flush holds many replicas' locks at once, and so waits for none of them.
func (w *warmer) flush() {
	count, locked := w.count, 0
	if w.count = 0; count < minWarmKeys {
		return
	}
	for i, r := range w.replicas[:count] {
		r.wake.Load() // fetches the lock beside it, which TryLock would do one at a time
		w.lookups[i].Store = r.store
	}
	for i, r := range w.replicas[:count] {
		if r.mu.TryLock() {
			w.replicas[locked], w.lookups[locked] = r, w.lookups[i]
			locked++
		}
	}
	store.Warm(w.lookups[:locked])
	for _, r := range w.replicas[:locked] {
		r.mu.Unlock()
	}
}

// warmCalls is given the requests that are about to be served.
func (rs *replicas) warmCalls(bodies [][]byte) {
	if len(bodies) < minWarmKeys {
		return
	}
	var w warmer
	var q incoming
	for _, body := range bodies {
		if readRequest(body, &q) == nil {
			w.add(rs[q.partition], q.name, q.key)
		}
	}
	w.flush()
}

// warmChanges is given the messages that are about to be obeyed.
func (rs *replicas) warmChanges(in wire.Reader) {
	var w warmer
	var m instruction
	for in.Len() > 0 {
		if m.read(&in); in.Err() == nil && (m.kind == messageChange || m.kind == messageCopy && m.record.Kind == store.Used) {
			w.add(rs[m.partition], m.name, m.record.Key)
		}
	}
	w.flush()
}
