package imap

import (
	"context"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/listeners"
)

const (
	expiriesPerHold = 256 // of a partition's lock
	// Deadlines this close together share a pass over the partitions.
	expiryGrain = 2 * time.Millisecond
	// Deadlines are on the wall clock, which may jump while the expirer sleeps.
	longestExpirySleep = time.Second

	maxDueBatch = base.MaxLocks
	dueTimeout  = time.Second
	// A bound entry whose release got no answer is due again after this long.
	dueAgain = dueTimeout + 100*time.Millisecond
)

// watch makes sure that the expirer looks at the partition when an entry is due.
func (r *replica) watch(a *access, entry *store.Record) {
	due := entry.Deadline
	if idle := a.policy.MaxIdle; idle > 0 && (due == 0 || store.After(a.now, idle) < due) {
		due = store.After(a.now, idle)
	}
	if due != 0 && due < r.wake.Load() {
		if r.wake.Store(due); due < r.nextExpiry.Load() {
			r.wakeExpirer.raise()
		}
	}
}

// expire ends the entries of this member's primaries as they come due, and hands
// the bound ones to the releaser.
func expire(m *member, rs *replicas, releaser *releaser) {
	for wait := forever; m.wakeExpirer.wait(m.ctx, wait); {
		m.nextExpiry.Store(store.Never) // whatever is written during the pass wakes it again
		next, behind := int64(store.Never), false
		now := m.now()
		for _, r := range rs {
			if r.wake.Load() <= now {
				r.lead(func(r *replica) { behind = r.expireDue(now, releaser) || behind })
			}
			next = min(next, r.wake.Load())
		}
		m.nextExpiry.Store(next)
		switch {
		case behind:
			wait = 0
		case next == store.Never:
			wait = forever
		default:
			wait = min(max(time.Duration(next-m.now()), expiryGrain), longestExpirySleep)
		}
	}
}

// expireDue reports whether it stopped for the sake of other partitions and calls.
func (r *replica) expireDue(now int64, releaser *releaser) (more bool) {
	n, size := 0, 0
	for name, entry := range r.store.Due(now, store.After(now, dueAgain)) {
		if n, size = n+1, size+len(entry.Value); entry.Kind == store.Bound {
			releaser.ask(dueEntry{r, string(name), boundOf(entry)})
		} else {
			a := r.access(name, now)
			r.end(&a, listeners.Expired, entry)
		}
		if more = n == expiriesPerHold || size > batchBytes; more {
			break
		}
	}
	r.wake.Store(r.store.Wake())
	return more
}

// locksAnswer reports whether a due bound entry can expect a verdict.
func (m *member) locksAnswer(now int64) bool { return now >= m.locksSilentUntil.Load() }

type dueEntry struct {
	replica *replica
	name    string
	Bound
}

// releaser asks the locks about the bound entries that are due. Its queue has
// room for each of them once, so that no plain entry waits behind them.
type releaser struct {
	*member
	wake signal

	mu     sync.Mutex
	queue  []dueEntry
	queued map[dueEntry]bool
}

func (rl *releaser) ask(entry dueEntry) {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	if rl.queued == nil {
		rl.queued = map[dueEntry]bool{}
	}
	if !rl.queued[entry] {
		rl.queue, rl.queued[entry] = append(rl.queue, entry), true
		rl.wake.raise()
	}
}

func (rl *releaser) nextBatch() []dueEntry {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	entries := rl.queue[:min(len(rl.queue), maxDueBatch)]
	if rl.queue = rl.queue[len(entries):]; len(rl.queue) == 0 {
		rl.queue, rl.queued = nil, nil
		return entries
	}
	for _, entry := range entries {
		delete(rl.queued, entry)
	}
	rl.wake.raise()
	return entries
}

func (rl *releaser) run() {
	for rl.wake.wait(rl.ctx, forever) {
		if entries := rl.nextBatch(); len(entries) > 0 {
			rl.release(entries)
		}
	}
}

func (rl *releaser) release(entries []dueEntry) {
	bindings := make([]Binding, len(entries))
	for i, entry := range entries {
		bindings[i] = entry.Binding
	}
	ctx, cancel := context.WithTimeout(rl.ctx, dueTimeout)
	defer cancel()
	left, err := rl.Due(ctx, bindings)
	now := rl.now()
	if err != nil || len(left) != len(entries) {
		rl.locksSilentUntil.Store(store.After(now, 2*dueAgain+dueTimeout))
		return
	}
	rl.locksSilentUntil.Store(0)
	for i, entry := range entries {
		entry.replica.lead(func(r *replica) { r.settle(&entry, left[i], now) })
	}
}

// settle acts on the lock's verdict, unless the entry has changed meanwhile.
func (r *replica) settle(due *dueEntry, left time.Duration, now int64) {
	var entry store.Record
	a := r.access([]byte(due.name), now)
	r.store.Find(a.name, []byte(due.Key), now, &entry)
	switch {
	case entry.Kind != store.Bound || entry.Fence != due.Fence || entry.Renewal != due.Renewal:
	case left <= 0:
		r.end(&a, listeners.Expired, &entry)
	default:
		entry.Deadline = store.After(now, left)
		r.change(&a, 0, &entry, &entry)
	}
}
