package imap

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
	"github.com/filbertgrid/filbert/listeners"
)

// Bounds on the answers that one partition holds back.
const (
	maxWaiters   = 1 << 14
	maxHeldBytes = 1 << 20
)

type replicas [partition.Count]*replica

// each visits every replica under its lock.
func (rs *replicas) each(visit func(*replica)) {
	for _, r := range rs {
		r.mu.Lock()
		visit(r)
		r.mu.Unlock()
	}
}

func (rs *replicas) count(matches func(*replica) bool) (n int) {
	rs.each(func(r *replica) {
		if matches(r) {
			n++
		}
	})
	return n
}

// replica is this member's copy of one partition, if it has one. Its methods
// expect mu to be held, unless they say that they take it.
type replica struct {
	// What every call writes comes first, to share a cache line or two.
	mu        sync.Mutex
	wake      atomic.Int64 // no entry of a primary is due before this; read without mu
	seq       uint64       // counts the branch's changes
	committed uint64       // every follower has the changes up to here
	clock     base.Version // the highest version seen
	waiters   []waiter     // in order of seq
	heldBytes int
	touched   [8]uint64 // by a hash of the key: the latest change to it
	counts    counts

	*member
	number  byte
	journal *listeners.Journal
	store   *store.Store

	role     partition.Role
	branch   partition.Epoch
	epoch    partition.Epoch
	reported partition.Epoch // the latest epoch to be planned from this copy's state
	want     partition.Pair

	// A follower's.
	leader  base.MemberID
	tie     uint64
	partial bool

	// A primary's.
	pausing   bool // it is about to hand over
	disowned  bool // a follower has refused it, so another may be primary
	followers []*follower
	stalled   stall
}

// waiter is an answer that is held back until the followers have what it rests on.
type waiter struct {
	to     transport.Responder
	seq    uint64
	wrote  bool
	policy *MapConfig
	result result
}

// access is what the changes made for one request have in common.
type access struct {
	name   []byte
	policy *MapConfig
	now    int64
}

func (r *replica) access(name []byte, now int64) access { return access{name, r.policy(name), now} }

func (r *replica) leads() bool { return r.role == partition.Primary && !r.pausing && !r.disowned }

func (r *replica) takesWrites() bool { return r.leads() && !r.congested() }

func (r *replica) congested() bool {
	return slices.ContainsFunc(r.followers, func(f *follower) bool { return f.stream.congested() })
}

// nextVersion reads the partition's hybrid logical clock. It counts in
// microseconds, so that a version fits a JavaScript number.
func (r *replica) nextVersion(now int64) base.Version {
	return max(r.clock+1, base.Version(max(now, 0)/1000))
}

// apply is the one way in which a copy changes, whatever its role.
func (r *replica) apply(name []byte, record *store.Record, now int64) {
	if record.Kind != store.Claim {
		r.clock = max(r.clock, record.Version)
	}
	r.store.Apply(name, record, now)
}

// change has the primary replace old with next, and tell its listeners of that
// as an event of the given kind, if that is not zero.
func (r *replica) change(a *access, kind listeners.Kind, old, next *store.Record) {
	r.seq++
	note := r.announce(a, kind, old, next)
	r.ship(a.name, next, note)
	r.touched[keySlot(next.Key)] = r.seq
	r.apply(a.name, next, a.now)
	if next.Live() {
		r.watch(a, next)
	}
	if kind == listeners.Added && a.policy.MaxEntries > 0 {
		r.wakeEvictor.raise()
	}
}

func keySlot(key []byte) uint64 { return xxhash.Sum64(key) >> 61 }

// announce records the event of the current change, and returns its note.
func (r *replica) announce(a *access, kind listeners.Kind, old, next *store.Record) []byte {
	if r.counts.events[kind]++; kind == 0 || !r.journal.Wants(string(a.name)) {
		return nil
	}
	event := listeners.Event{Kind: kind, Key: string(next.Key), Version: next.Version}
	subject := old
	if old.Live() {
		event.Old = present(old.Value)
	}
	if next.Live() {
		event.Value, subject = present(next.Value), next
	}
	if event.Expires = subject.Deadline; subject.Kind == store.Bound {
		event.Fence = subject.Fence
	}
	return r.journal.Record(r.seq, string(a.name), event)
}

// present keeps an empty value apart from none.
func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

// ship queues the current change for the followers: a record, a note or both.
func (r *replica) ship(name []byte, record *store.Record, note []byte) {
	for _, f := range r.followers {
		if f.phase == invited {
			continue
		}
		b := r.message(f, messageChange)
		if b = wire.AppendBool(b, record != nil); record != nil {
			b = record.Append(wire.AppendBytes(b, name))
		}
		if f.phase == filling {
			b = wire.AppendBytes(b, "") // it gets the journal whole, at the end
		} else {
			b = wire.AppendBytes(b, note)
		}
		r.post(f, messageChange, b)
	}
}

// changeJournal makes a change that is a note alone.
func (r *replica) changeJournal(write func(seq uint64) []byte) {
	if note := write(r.seq + 1); note != nil {
		r.seq++
		r.ship(nil, nil, note)
	}
}

// replicateNote is the listeners' way to change a journal.
func (rs *replicas) replicateNote(p int, write func(seq uint64) []byte) {
	rs[p].lead(func(r *replica) { r.changeJournal(write) })
}

// lead takes the lock and makes changes that no caller waits for. It does
// nothing, and reports false, unless this is a primary that takes writes just now.
func (r *replica) lead(makeChanges func(*replica)) bool {
	r.mu.Lock()
	able := r.takesWrites()
	if able {
		makeChanges(r)
		r.commit()
	}
	r.mu.Unlock()
	r.streams.flush()
	return able
}

// commit releases the events and answers that the followers have caught up with.
func (r *replica) commit() {
	reached := r.seq
	for _, f := range r.followers {
		if f.phase != invited {
			reached = min(reached, f.acked)
		}
	}
	if reached <= r.committed {
		return
	}
	r.committed = reached
	r.journal.Commit(reached)
	n := 0
	for ; n < len(r.waiters) && r.waiters[n].seq <= reached; n++ {
		w := &r.waiters[n]
		r.release(w, !r.tooFew(w.policy))
	}
	r.waiters = slices.Delete(r.waiters, 0, n)
	if r.pausing && reached == r.seq {
		r.wakeMover.raise()
	}
}

func (r *replica) hold(w *waiter) {
	w.result.detach()
	r.heldBytes += len(w.result.value)
	r.waiters = append(r.waiters, *w)
}

func (r *replica) release(w *waiter, confirmed bool) {
	r.heldBytes -= len(w.result.value)
	switch {
	case confirmed:
		reply(w.to, &w.result)
	case w.wrote:
		reply(w.to, &result{status: statusUnknown})
	default:
		reply(w.to, &result{status: statusBusy})
	}
}

func (r *replica) abandonWaiters() {
	for i := range r.waiters {
		r.release(&r.waiters[i], false)
	}
	r.waiters = nil
}

func reply(to transport.Responder, a *result) {
	var head [resultHeadBytes]byte
	to.Reply(a.appendHead(head[:0]), a.value)
}
