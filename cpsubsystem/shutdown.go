package cpsubsystem

import (
	"context"
	"fmt"
	"slices"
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
	if !c.forfeitAll() {
		return nil
	}
	// Without a quorum, releases are not worth a long wait: the session lapses
	// anyway. Nothing makes up for the record of a Confirm.
	wait := failover
	if c.unrecorded() > 0 {
		wait = base.Patience
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	// Calls are applied in order, so this one follows them all.
	_, err := c.do(ctx, &state.Command{Op: state.OpNothing})
	if lost := c.unrecorded(); err != nil && lost > 0 {
		return fmt.Errorf("%w: %d calls of Confirm succeeded but may not be recorded, so their holds can expire: %s",
			base.ErrUnknownOutcome, lost, err.Error())
	}
	return nil
}

// unrecorded counts the commits whose record the group has yet to answer.
func (c *client) unrecorded() (n int) {
	c.mu.Lock()
	defer c.unlock()
	for _, k := range slices.Concat(c.flight.calls, c.queue) {
		if k.op == state.OpConfirm {
			n++
		}
	}
	return n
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
	for _, k := range slices.Concat(c.flight.calls, c.flight.behind, c.queue) {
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
