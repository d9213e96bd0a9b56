package cpsubsystem

import (
	"context"
	"time"
)

// watch is what a lease needs only once someone must hear of its end.
type watch struct {
	timer *time.Timer
	ctx   *leaseContext
}

func (l *Lease) watched() *watch {
	if l.watch == nil {
		l.watch = &watch{}
	}
	return l.watch
}

func (w *watch) end(l *Lease) {
	if w.timer != nil {
		w.timer.Stop()
	}
	// A context with the lease's deadline ends by itself, as DeadlineExceeded.
	if x := w.ctx; x != nil && (x.deadline.IsZero() || time.Now().Before(x.deadline)) {
		x.cancel(&endedError{l, l.ended})
	}
}

// leaseContext ends with its lease. Err reads the clock, so a holder that wakes
// from a pause need not wait for a timer to learn that it is too late.
type leaseContext struct {
	context.Context //nolint:containedctx // this type is a context
	cancel          context.CancelCauseFunc
	lease           *Lease
	deadline        time.Time // of a fixed lease under Do
}

func (x *leaseContext) Err() error {
	if err := x.Context.Err(); err != nil {
		return err
	}
	x.lease.check()
	if !x.deadline.IsZero() && !time.Now().Before(x.deadline) {
		<-x.Done()
	}
	return x.Context.Err()
}

// Context ends when the lease does, with a cause that wraps ErrNotHeld.
func (l *Lease) Context() context.Context {
	c := l.engine.client
	c.mu.Lock()
	defer c.unlock()
	w := l.watched()
	if w.ctx == nil {
		x := &leaseContext{lease: l}
		x.Context, x.cancel = context.WithCancelCause(context.Background())
		l.attach(x)
	}
	return w.ctx
}

func (l *Lease) attach(x *leaseContext) {
	w := l.watched()
	if w.ctx = x; l.ended != "" {
		w.end(l)
	} else if x.deadline.IsZero() {
		l.engine.client.setTimer(l)
	}
}

// under returns a context for work that ends with parent or with the lease,
// which nobody else has. A fixed lease's end is then a deadline.
func (l *Lease) under(parent context.Context) (context.Context, context.CancelFunc) {
	c := l.engine.client
	x := &leaseContext{lease: l}
	x.Context, x.cancel = context.WithCancelCause(parent)
	stopTimer := func() {}
	if l.until != never { // only a lease that is bound or extended changes it
		x.deadline = c.began.Add(time.Duration(l.until))
		x.Context, stopTimer = context.WithDeadlineCause(x.Context, x.deadline, &endedError{l, ranOut})
	}
	c.mu.Lock()
	defer c.unlock()
	l.attach(x)
	return x, func() {
		stopTimer()
		x.cancel(nil)
	}
}
