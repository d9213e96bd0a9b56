package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/cluster"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

const (
	patience = 6 * time.Second
	// recovery bounds each wait for a healed grid.
	recovery = 45 * time.Second
)

// run is one cluster with its clients and its record.
type run struct {
	setup
	cluster  cluster.Cluster
	recorder *history.Recorder
	rand     *rand.Rand // for the goroutine that plays the faults

	ids         atomic.Int64
	clientCount atomic.Int64
	haste       atomic.Pointer[haste]
	working     context.Context
	endWork     context.CancelFunc
	clients     sync.WaitGroup
	subscribing sync.WaitGroup
	resource    fencedResource
	evidence    evidence

	mu               sync.Mutex
	live             map[int]*member // by slot
	started, slots   int
	slowest, fastest time.Duration
	failures         []error
}

// member is one start in one slot.
type member struct {
	cluster.Member
	number, slot int
	rounds       sync.WaitGroup // of the clients that it is serving
}

func newRun(s setup) *run {
	r := &run{setup: s, rand: rand.New(rand.NewPCG(s.seed, 1)), live: map[int]*member{}}
	r.recorder = history.NewRecorder(history.History{Setup: s.String(), SessionTTL: s.sessionTTL, Patience: patience})
	r.working, r.endWork = context.WithCancel(context.Background())
	r.haste.Store(&haste{make(chan struct{})})
	r.resource.highest = map[string]int64{}
	return r
}

func (r *run) record(e history.Event) {
	r.recorder.Amend(func(h *history.History, now time.Duration) {
		e.At = now
		h.Events = append(h.Events, e)
	})
}

// fail notes what went wrong, if anything did, and reports whether all is well.
func (r *run) fail(err error) (fine bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.failures = append(r.failures, fmt.Errorf("at %v: %w", r.recorder.Now(), err))
	}
	return len(r.failures) == 0
}

// play runs the workloads on c during faults, and then has each make its last checks.
func (r *run) play(c cluster.Cluster, faults func()) {
	r.cluster = c
	defer r.stopClients()
	for slot := range r.members {
		r.admit(slot)
	}
	if !r.settle() {
		return // a member that did not start would never be done subscribing
	}
	r.subscribing.Wait()
	for _, w := range r.workloads {
		for range w.clients {
			r.clients.Go(r.newClient(w).work)
		}
	}
	faults()
	r.stopClients()
	for _, w := range r.workloads {
		if r.fail(nil) {
			r.fail(w.finish(r.newClient(w)))
		}
	}
}

func (r *run) stopClients() {
	r.endWork()
	r.cluster.Heal()
	r.clients.Wait()
	r.subscribing.Wait()
}

func (r *run) admit(slot int) {
	r.mu.Lock()
	m := &member{Member: r.cluster.Member(slot), number: r.started, slot: slot}
	r.live[slot], r.started, r.slots = m, r.started+1, max(r.slots, slot+1)
	r.mu.Unlock()
	for _, w := range r.workloads {
		if w.subscribe != nil {
			c := r.newClient(w)
			m.rounds.Add(1)
			r.subscribing.Go(func() {
				defer m.rounds.Done()
				w.subscribe(c, m)
			})
		}
	}
}

func (r *run) start(slots ...int) {
	r.cluster.Start(slots...)
	for _, slot := range slots {
		r.admit(slot)
	}
}

func (r *run) join() (slot int) {
	r.mu.Lock()
	slot = r.slots
	r.mu.Unlock()
	r.start(slot)
	return slot
}

// dismiss gives a member no new rounds, as a load balancer would.
func (r *run) dismiss(slot int) *member {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.live[slot]
	delete(r.live, slot)
	return m
}

func (r *run) noteLeft(m *member) {
	r.recorder.Amend(func(h *history.History, now time.Duration) { h.Left[m.number] = now })
}

func (r *run) crash(slot int) {
	r.noteLeft(r.dismiss(slot))
	r.cluster.Crash(slot)
}

// stop shuts a member down, with its clients' calls running unless it is to drain.
func (r *run) stop(slot int, drain bool) error {
	m := r.dismiss(slot)
	if drain {
		m.rounds.Wait()
	}
	r.noteLeft(m)
	if err := r.cluster.Stop(slot); err != nil {
		return fmt.Errorf("shutting down slot %d: %w", slot, err)
	}
	return nil
}

// liveMembers are ordered by age.
func (r *run) liveMembers() []*member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.live), func(a, b *member) int { return cmp.Compare(a.number, b.number) })
}

func (r *run) liveSlots() (slots []int) {
	for _, m := range r.liveMembers() {
		slots = append(slots, m.slot)
	}
	return slots
}

// ask makes a call that is no part of the history.
func (r *run) ask(m cluster.Member, q history.Request) history.Reply {
	q.ID, q.Timeout = int(r.ids.Add(1)), cmp.Or(q.Timeout, patience)
	return m.Do(q)
}

func (r *run) status(m cluster.Member) history.Reply {
	return r.ask(m, history.Request{Op: history.Status})
}

// leader is the slot of the CP leader, or of the oldest member if none is known.
func (r *run) leader() int {
	members := r.liveMembers()
	for _, m := range members {
		if status := r.status(m); status.Found && status.Self == status.Leader {
			return m.slot
		}
	}
	return members[0].slot
}

// eventually returns the last complaint if there still is one after recovery.
func eventually(complaint func() error) error {
	began := time.Now()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := complaint(); err == nil || time.Since(began) > recovery {
			return err
		}
		time.Sleep(pause)
	}
}

// settle waits until all members agree on who they are and who leads, and find the grid Safe.
func (r *run) settle() (fine bool) {
	return r.fail(eventually(func() error {
		members := r.liveMembers()
		var first history.Reply
		for i, m := range members {
			status := r.status(m)
			if i == 0 {
				first = status
			}
			if status.Outcome != history.OK {
				return fmt.Errorf("the grid has not recovered: slot %d says: %s", m.slot, status.Error)
			}
			if len(status.Members) != len(members) || !slices.Equal(status.Members, first.Members) || status.Leader != first.Leader {
				return fmt.Errorf("the %d members disagree: %+v and %+v", len(members), first, status)
			}
		}
		return nil
	}))
}

func (r *run) awaitReady(slot int) (fine bool) {
	return r.fail(eventually(func() error {
		if status := r.status(r.cluster.Member(slot)); !status.Found {
			return fmt.Errorf("slot %d is not ready: %s", slot, status.Error)
		}
		return nil
	}))
}

// during opens a window, plays a fault, heals, and closes the window once the grid has settled.
func (r *run) during(name string, harm history.Harm, play func()) (fine bool) {
	r.recorder.Amend(func(h *history.History, now time.Duration) {
		h.Windows = append(h.Windows, history.Window{Fault: name, Harm: harm, From: now, To: history.Never})
	})
	play()
	r.cluster.Heal()
	time.Sleep(300 * time.Millisecond) // what was held back must arrive before Safe is believed
	if !r.fail(nil) || !r.settle() {
		return false
	}
	r.recorder.Amend(func(h *history.History, now time.Duration) { h.Windows[len(h.Windows)-1].To = now })
	return true
}

// judge applies the checks to the history.
func (r *run) judge(h *history.History) error {
	errs := slices.Clone(r.failures)
	if len(errs) > 0 {
		return errors.Join(errs...) // the history has no end to judge
	}
	for _, w := range r.workloads {
		for _, check := range w.checks {
			if err := check(h.Of(w.name)); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", w.name, err))
			}
		}
	}
	return errors.Join(errs...)
}
