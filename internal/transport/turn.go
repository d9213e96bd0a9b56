package transport

import (
	"context"
	"sync"
	"sync/atomic"
)

// Work that overlaps without end must not hold the writers back, so a turn also
// ends after this much of it.
const (
	turnLength   = 256
	readWeight   = 64
	resumeWeight = 1
)

// turn keeps the writers asleep while more frames are sure to come: while a
// reader is handling what it has read, or a caller that an answer woke has yet to
// run. Each link then sends it all in one write, and no timer is involved.
type turn struct {
	busy   atomic.Int32
	length atomic.Int32
	hooks  []func()

	holding atomic.Bool
	mu      sync.Mutex
	held    []*link // their writers are owed a wake-up
}

// AfterTurn registers a hook, which must not block, for the moment when readers
// and woken callers have run out of work: the last chance to join their writes.
// It also runs after a member's call to itself, unless a turn is under way.
func (t *Transport) AfterTurn(hook func()) { t.turn.hooks = append(t.turn.hooks, hook) }

func (t *turn) enter() { t.busy.Add(1) }

func (t *turn) leave(weight int32) {
	if t.busy.Add(-1) == 0 || t.length.Add(weight) >= turnLength {
		t.length.Store(0)
		t.end()
	}
}

func (t *turn) endIfIdle() {
	if t.busy.Load() == 0 {
		t.end()
	}
}

func (t *turn) end() {
	for _, hook := range t.hooks {
		hook()
	}
	t.release()
}

// wake wakes l's writer, at the end of the turn if one is under way.
func (t *turn) wake(l *link) {
	t.mu.Lock()
	t.held = append(t.held, l)
	t.holding.Store(true)
	t.mu.Unlock()
	if t.busy.Load() == 0 {
		t.release()
	}
}

func (t *turn) release() {
	if !t.holding.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.held {
		l.wake <- struct{}{} // never waits: a link is owed one wake-up at most
	}
	clear(t.held)
	t.held = t.held[:0]
	t.holding.Store(false)
}

// Wakeup is how a Completion wakes the caller of a hot call, so that the
// caller's next call leaves in the same write as the other callers'.
type Wakeup struct {
	turn   *turn
	state  atomic.Int32
	parked chan struct{}
}

const (
	unsignalled = iota
	waiting
	signalled
)

// NewWakeup returns a Wakeup, which can be used again once Wait has returned true.
func (t *Transport) NewWakeup() *Wakeup {
	return &Wakeup{turn: &t.turn, parked: make(chan struct{}, 1)}
}

// Signal ends the current or the next Wait. It never blocks.
func (w *Wakeup) Signal() {
	if w.state.Swap(signalled) == waiting {
		w.turn.enter()
		w.parked <- struct{}{}
	}
}

// Wait returns true after Signal, or false if ctx ends first. Call it with no lock held.
func (w *Wakeup) Wait(ctx context.Context) bool {
	if w.state.CompareAndSwap(unsignalled, waiting) {
		if ended := ctx.Done(); ended == nil {
			<-w.parked
		} else {
			select {
			case <-w.parked:
			case <-ended:
				if w.state.CompareAndSwap(waiting, unsignalled) {
					return false
				}
				<-w.parked
			}
		}
		w.turn.leave(resumeWeight)
	}
	w.state.Store(unsignalled)
	return true
}
