package imap

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/listeners"
)

// Binding is the grant of a lock that an entry releases. Fence and Renewal rank
// the writes to the entry, in whatever order they arrive.
type Binding struct {
	Lock    string
	Fence   base.Fence
	Renewal uint64
}

// Bound names a bound entry of a map.
type Bound struct {
	Key string
	Binding
}

func boundOf(entry *store.Record) Bound {
	return Bound{string(entry.Key), Binding{string(entry.Lock), entry.Fence, entry.Renewal}}
}

// BoundWrite shows one grant in an entry.
type BoundWrite struct {
	Bound
	Value []byte
	// TTL counts from the write's arrival. Zero keeps the deadline of an entry of
	// this fence; without one the entry is due at once, and Config.Due decides.
	TTL time.Duration
	// KeepValue keeps the value of an entry of this fence.
	KeepValue bool
	// Strict makes a stale write ErrConflict, and one over another lock's entry ErrLocked.
	Strict    bool
	IfAbsent  bool
	IfVersion base.Version
}

// PutBound writes bound entries, whatever MaxBytes says, and repeats each until
// it is answered. A write that does not outrank the key's record changes
// nothing. The error is a *KeysError.
func (e *Engine) PutBound(ctx context.Context, name string, writes []BoundWrite) error {
	return e.writeAll(ctx, len(writes), func(i int) outgoing {
		w := &writes[i]
		q := Write{TTL: w.TTL, IfAbsent: w.IfAbsent, IfVersion: w.IfVersion}.request(opPutBound, name, w.Key, w.Value)
		q.flags |= keepValue.when(w.KeepValue) | strict.when(w.Strict)
		q.rank, q.lock = store.Rank{Fence: w.Fence, Renewal: w.Renewal}, w.Lock
		return q
	})
}

// RemoveBound removes the entries of these fences and of lower ones, and bars
// their late writes. It leaves a plain entry, and one of another lock. The error is a *KeysError.
func (e *Engine) RemoveBound(ctx context.Context, name string, bound []Bound) error {
	return e.writeAll(ctx, len(bound), func(i int) outgoing {
		q := keyed(opRemoveBound, name, bound[i].Key)
		q.rank.Fence, q.lock = bound[i].Fence, bound[i].Lock
		return q
	})
}

func (r *replica) putBound(a *access, q *incoming, old *store.Record, out *result) {
	switch order := q.rank.Compare(old.Rank); {
	case order == 0, order < 0 && q.flags&strict == 0:
		return
	case conditionFails(q, old):
		out.status = statusConflict
		return
	case q.flags&strict != 0 && old.Kind == store.Bound && string(old.Lock) != string(q.lock):
		refuseBound(old, out)
		return
	case order < 0:
		out.status = statusConflict
		return
	}
	next := store.Record{Kind: store.Bound, Key: q.key, Value: q.value, Lock: q.lock, Rank: q.rank, Deadline: store.After(a.now, q.ttl)}
	if old.Kind == store.Bound && old.Fence == next.Fence {
		if q.ttl == 0 {
			next.Deadline = old.Deadline
		}
		if q.flags&keepValue != 0 {
			next.Value = old.Value
		}
	} else if old.Due {
		*old = r.end(a, listeners.Expired, old)
	}
	r.counts.puts++
	r.write(a, old, &next)
}

func (r *replica) removeBound(a *access, q *incoming, old *store.Record) {
	ended := store.Ended(q.rank.Fence)
	another := old.Kind == store.Plain || old.Kind == store.Bound && string(old.Lock) != string(q.lock)
	if another || ended.Compare(old.Rank) <= 0 {
		return
	}
	if old.Due {
		*old = r.end(a, listeners.Expired, old)
	}
	r.counts.removes++
	r.write(a, old, &store.Record{Kind: store.Tombstone, Key: old.Key, Rank: ended})
}
