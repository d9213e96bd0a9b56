package cpsubsystem

import (
	"context"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// AcquireDetached takes a fixed lease for a holder outside the grid, which goes
// on by its fence through any member. This member keeps nothing for it.
func (e *Engine) AcquireDetached(ctx context.Context, r Request) (base.Fence, error) {
	if err := checkTTL(r.TTL); err != nil {
		return 0, about(err, r.subject())
	}
	l, err := e.Acquire(ctx, r)
	if err != nil {
		return 0, err
	}
	l.giveUp()
	return l.fence, nil
}

// Prolong makes a fixed lease last at least ttl from now.
func (e *Engine) Prolong(ctx context.Context, g Grant, ttl time.Duration) error {
	_, err := e.timeByFence(ctx, state.OpProlong, g, ttl)
	return err
}

// Retime makes the lock of a bound entry end ttl from now.
func (e *Engine) Retime(ctx context.Context, g Grant, ttl time.Duration) (Entry, error) {
	change, err := e.timeByFence(ctx, state.OpRetime, g, ttl)
	if err != nil {
		return Entry{}, err
	}
	return change.Write[0], nil
}

func (e *Engine) timeByFence(ctx context.Context, op state.Op, g Grant, ttl time.Duration) (Change, error) {
	cmd := state.Command{Op: op, Names: []string{g.Lock}, Fence: g.Fence, TTL: ttl}
	if err := checkTTL(ttl); err != nil {
		return Change{}, about(err, quoted("lock", cmd.Names))
	}
	if err := checkHeldLocks(cmd.Names); err != nil {
		return Change{}, err
	}
	r, err := e.client.do(ctx, &cmd)
	return e.changeByFence(&cmd, &r, err)
}

// Unlock releases the grant with that fence, whoever has it.
func (e *Engine) Unlock(ctx context.Context, names []string, fence base.Fence) (Change, error) {
	if err := checkHeldLocks(names); err != nil {
		return Change{}, err
	}
	cmd := state.Command{Op: state.OpUnlock, Names: names, Fence: fence}
	r, err := e.client.insist(ctx, &cmd)
	return e.changeByFence(&cmd, &r, err)
}

func (e *Engine) changeByFence(cmd *state.Command, r *reply, err error) (Change, error) {
	switch {
	case err != nil:
		return Change{}, about(err, quoted("lock", cmd.Names))
	case r.Status == state.OK:
		return e.change(r), nil
	case r.Status == state.Pinned:
		return Change{}, &LockedError{Keys: r.Names, Pinned: true}
	case r.Status == state.Unchanged:
		return Change{}, fmt.Errorf("%w: the answer to the unlock of %s was lost; see Info for who has it now",
			base.ErrUnknownOutcome, quoted("lock", cmd.Names))
	default:
		return Change{}, fmt.Errorf("%w: %s is not held with fence %d", base.ErrNotHeld, quoted("lock", cmd.Names), cmd.Fence)
	}
}
