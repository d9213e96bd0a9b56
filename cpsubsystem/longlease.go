package cpsubsystem

import (
	"context"
	"errors"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// askForLongLease asks for a fixed lease that is longer than the session. If a
// waiter's turn came just after its member crashed, such a lease would run in
// full for nobody. So it waits for a renewed one, and fixes that once it has it.
// A lock that is free still takes one round.
func (e *Engine) askForLongLease(ctx context.Context, cmd state.Command, waitEnds time.Time) (*Lease, reply, error) {
	l, ttl := e.newLease(&cmd), cmd.TTL
	l.probing, cmd.Wait = true, false
	r, err := l.ask(ctx, &cmd, waitEnds)
	if err != nil || r.Status != state.Locked {
		return l, r, err
	}

	l, cmd.Wait, cmd.TTL = e.newLease(&cmd), true, 0
	if r, err = l.ask(ctx, &cmd, waitEnds); err != nil || r.Status != state.OK {
		return l, r, err
	}

	r, err = l.ask(ctx, &state.Command{Op: state.OpExtend, Ticket: l.ticket, TTL: ttl}, waitEnds)
	switch {
	case err == nil && r.Status == state.OK:
		return l, r, nil
	case err == nil || errors.Is(err, base.ErrNotHeld):
		r.Status = state.Again
		return l, r, nil
	default:
		return nil, r, e.client.giveBack(l, ctx.Err())
	}
}

// giveBack releases a grant that could not be fixed, and says why the wait failed.
// The extension may yet apply, but the release follows it, so the outcome is certain.
func (c *client) giveBack(l *Lease, ctxErr error) error {
	c.mu.Lock()
	defer c.unlock()
	if c.endLease(l, unlocked); c.closed {
		return errStopped
	}
	c.endInBackground(l.ticket)
	return gaveUp(base.ErrUnavailable, c.obstacle(), ctxErr)
}
