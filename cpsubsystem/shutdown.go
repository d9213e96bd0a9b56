package cpsubsystem

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// workGate counts the running calls of Do and Confirm.
type workGate struct {
	running  atomic.Int64
	refusing atomic.Bool // no more leases are given out
	idle     chan struct{}
}

func (w *workGate) enter() { w.running.Add(1) }

func (w *workGate) exit() {
	if w.running.Add(-1) == 0 && w.refusing.Load() {
		select {
		case w.idle <- struct{}{}:
		default:
		}
	}
}

// Drain refuses new leases, waits for the running calls of Do and Confirm, ends
// the other leases and releases those that were renewed. If ctx ends first it
// releases nothing, since work may still be going on under those locks.
func (e *Engine) Drain(ctx context.Context) error {
	c := e.client
	c.refuseLeases()
	for c.work.running.Load() > 0 {
		select {
		case <-c.work.idle:
		case <-e.ctx.Done():
			return errStopped
		case <-ctx.Done():
			return fmt.Errorf("filbert: %d calls of Do or Confirm were still running, so their locks stay for SessionTTL: %w",
				c.work.running.Load(), ctx.Err())
		}
	}
	if c.forfeitAll() {
		// Calls are applied in order, so this one follows all releases. Without a
		// quorum they are not worth a long wait: the session lapses anyway.
		ctx, cancel := context.WithTimeout(ctx, failover)
		defer cancel()
		_, _ = c.do(ctx, &state.Command{Op: state.OpNothing})
	}
	return nil
}

func (c *client) refuseLeases() {
	c.mu.Lock()
	defer c.unlock()
	c.work.refusing.Store(true)
	for _, l := range c.leases.Items() {
		if k := l.wait; k != nil {
			k.dismiss()
			c.withdraw(k)
		}
	}
}

// forfeitAll ends every lease, and reports whether commands are outstanding.
func (c *client) forfeitAll() bool {
	c.mu.Lock()
	defer c.unlock()
	for _, l := range c.leases.Items() {
		c.forfeit(l, stopped)
	}
	return len(c.queue)+len(c.flight.calls) > 0
}

func (c *client) close() {
	c.refuseLeases()
	c.mu.Lock()
	defer c.unlock()
	c.closed = true
	for _, l := range c.leases.Items() {
		c.endLease(l, stopped)
	}
	for _, k := range append(c.flight.calls, c.queue...) {
		if k.gone {
			continue
		}
		if k.err = errStopped; k.stage == sent && !k.onlyReads() {
			k.err = fmt.Errorf("%w: %w", base.ErrUnknownOutcome, errStopped)
		}
		c.finish(k)
	}
	c.flight, c.queue = flight{}, nil
}
