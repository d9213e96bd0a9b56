package imap

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/listeners"
)

// serve answers a request, now or once the followers have what the answer rests on.
func (rs *replicas) serve(call transport.Request) {
	var q incoming
	if err := readRequest(call.Body, &q); err != nil {
		call.Fail(err)
		return
	}
	r := rs[q.partition]
	a := r.access(q.name, r.now())
	w := waiter{to: call.Responder, policy: a.policy}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.admit(&a, &q, call.Responder, &w.result) {
		before := r.seq
		r.execute(&a, &q, call.From, &w.result)
		w.seq, w.wrote = r.seq, r.seq != before && q.op.writes()
		if w.seq != before {
			r.commit()
		}
		if r.committed < r.seq && (w.seq != before || q.op.wholePartition() || r.committed < r.touched[keySlot(q.key)]) {
			if !r.answerEarly(call.From, q.op, &w) {
				r.hold(&w)
			}
			return
		}
	}
	reply(w.to, &w.result)
}

func (r *replica) admit(a *access, q *incoming, from transport.Responder, refusal *result) bool {
	switch {
	case r.role != partition.Primary:
		refusal.status, refusal.number = statusMoved, int64(r.leader)
	case a.now > r.trustedUntil.Load():
		r.wakeUpkeep.raise()
		refusal.status = statusBusy
	case !r.leads(), q.op >= opClaim && !r.takesWrites(),
		len(r.waiters) >= maxWaiters, r.heldBytes > maxHeldBytes, from.Congested():
		refusal.status = statusBusy
	case r.tooFew(a.policy) && q.op != opMerge:
		refusal.status = statusTooFew
	default:
		return true
	}
	return false
}

func (r *replica) execute(a *access, q *incoming, from base.MemberID, out *result) {
	if q.op.wholePartition() {
		r.executeOnPartition(a, q, out)
		return
	}
	var old store.Record
	r.find(a, q.key, &old)
	// Whether a due bound entry still exists is for its lock to say, and a bound
	// write comes from the lock. Without a quorum the entry counts as absent.
	fromLock := q.op == opRemoveBound || q.op == opPutBound && q.flags&strict == 0
	if old.Due && !fromLock && r.locksAnswer(a.now) {
		out.status = statusBusy
		return
	}
	switch q.op {
	case opGet:
		r.get(a, &old, out)
	case opPut:
		r.put(a, q, &old, out)
	case opIncr:
		r.incr(a, q, &old, out)
	case opSetTTL:
		r.setTTL(a, q, &old, out)
	case opRemove:
		r.remove(a, q, &old, out)
	case opPutBound:
		r.putBound(a, q, &old, out)
	case opRemoveBound:
		r.removeBound(a, q, &old)
	default:
		r.serveLoad(a, q, from, &old, out)
	}
}

// find reads a key's record, after expiring it if it is a plain entry that is due.
func (r *replica) find(a *access, key []byte, record *store.Record) {
	if r.store.Find(a.name, key, a.now, record); record.Due && record.Kind == store.Plain {
		*record = r.end(a, listeners.Expired, record)
	}
}

// end replaces an entry that ends by itself with its tombstone, and returns that.
func (r *replica) end(a *access, kind listeners.Kind, entry *store.Record) store.Record {
	remains := entry.Remains()
	if entry.Kind == store.Bound {
		remains.Rank = store.Ended(entry.Fence)
	}
	if kind == listeners.Evicted {
		remains.MarkEvicted()
	}
	r.change(a, kind, entry, &remains)
	return remains
}

func exists(record *store.Record) bool { return record.Live() && !record.Due }

// write makes next the key's state under a new version, on a caller's behalf.
func (r *replica) write(a *access, old, next *store.Record) {
	var kind listeners.Kind
	switch {
	case next.Live() && old.Live():
		kind = listeners.Updated
	case next.Live():
		kind = listeners.Added
	case old.Live():
		kind = listeners.Removed
	}
	next.Version = r.nextVersion(a.now)
	r.change(a, kind, old, next)
	r.overtakeLoad(a, next.Key)
}

func (r *replica) get(a *access, entry *store.Record, out *result) {
	if r.counts.gets++; !exists(entry) {
		out.status = statusNotFound
		return
	}
	r.counts.hits++
	if a.policy.MaxIdle > 0 || a.policy.MaxEntries > 0 {
		r.noteRead(a, entry.Key)
	}
	out.show(entry)
}

func conditionFails(q *incoming, old *store.Record) bool {
	return q.flags&ifAbsent != 0 && exists(old) || q.ifVersion != 0 && (!exists(old) || old.Version != q.ifVersion)
}

func refuseBound(entry *store.Record, out *result) {
	out.status, out.rank, out.lock = statusBound, entry.Rank, entry.Lock
}

func (r *replica) put(a *access, q *incoming, old *store.Record, out *result) {
	// A plain entry takes the rank of what it replaces, or that would beat it in a merge.
	next := store.Record{Kind: store.Plain, Key: q.key, Value: q.value, Rank: old.Rank}
	switch ttl := cmp.Or(q.ttl, a.policy.TTL); {
	case conditionFails(q, old):
		out.status = statusConflict
		return
	case q.flags&keepTTL != 0 && r.reserved(a, old):
		out.status = statusBusy
		return
	case q.flags&keepTTL != 0 && exists(old):
		next.Kind, next.Lock, next.Deadline = old.Kind, old.Lock, old.Deadline
	case old.Kind == store.Bound:
		refuseBound(old, out)
		return
	case ttl > 0:
		next.Deadline = store.After(a.now, ttl)
	}
	if growth := store.Growth(old, &next); growth > 0 && r.full(growth) {
		out.status = statusFull
		return
	}
	r.counts.puts++
	r.write(a, old, &next)
	out.version = next.Version
}

func (r *replica) full(growth int64) bool {
	return r.stores.Bytes.Load()+growth > r.MaxBytes ||
		slices.ContainsFunc(r.followers, func(f *follower) bool { return f.stream.full.Load() })
}

func (r *replica) incr(a *access, q *incoming, old *store.Record, out *result) {
	add, encoded := r.Add, old.Value
	if a.policy.Add != nil {
		add, encoded = a.policy.Add, slices.Clone(encoded) // a user's codec never sees the store's memory
	}
	value, sum, err := add.guarded(encoded, exists(old), q.number)
	switch {
	case err != nil:
	case sum < q.lowest || sum > q.highest:
		err = fmt.Errorf("%w: the sum %d does not fit the map's value type", base.ErrTooLarge, sum)
	case len(value) > base.MaxValueBytes:
		err = errValueSize(len(value))
	}
	if err != nil {
		out.fail(err)
		return
	}
	q.value = value
	if r.put(a, q, old, out); out.status == statusOK {
		out.number = sum
	}
}

// guarded keeps a panic in the user's codec from ending a link's goroutine.
func (add AddFunc) guarded(old []byte, found bool, delta int64) (value []byte, sum int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("filbert: the map's codec panicked: %v", cause)
		}
	}()
	return add(old, found, delta)
}

func (r *replica) setTTL(a *access, q *incoming, old *store.Record, out *result) {
	switch {
	case !exists(old):
		out.status = statusNotFound
	case old.Kind == store.Bound:
		refuseBound(old, out)
	default:
		next := *old
		next.Deadline = store.After(a.now, q.ttl)
		r.write(a, old, &next)
	}
}

func (r *replica) remove(a *access, q *incoming, old *store.Record, out *result) {
	switch {
	case q.ifVersion != 0 && !exists(old):
		out.status = statusNotFound
	case conditionFails(q, old):
		out.status = statusConflict
	case old.Kind == store.Bound:
		r.reserve(a, q, old, out)
	default:
		if old.Live() {
			out.number = 1
		}
		r.erase(a, old)
	}
}

// erase leaves a tombstone even of an absent key, which the other side of a split may have.
func (r *replica) erase(a *access, old *store.Record) {
	r.counts.removes++
	remains := old.Remains()
	r.write(a, old, &remains)
}
