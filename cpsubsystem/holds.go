package cpsubsystem

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// Take holds every key for holder, or none. A repeat gets the same hold back.
func (e *Engine) Take(ctx context.Context, mapName, holder string, ttl time.Duration, keys []string) (Change, error) {
	return e.hold(ctx, &state.Command{Op: state.OpTake, Map: mapName, Owner: holder, TTL: ttl, Names: keys})
}

// Replace makes keys the holder's only unconfirmed keys, or changes nothing.
func (e *Engine) Replace(ctx context.Context, mapName, holder string, ttl time.Duration, keys []string) (Change, error) {
	return e.hold(ctx, &state.Command{Op: state.OpReplace, Map: mapName, Owner: holder, TTL: ttl, Names: keys})
}

// Extend keeps the keys for at least ttl from now. No keys stand for all of the
// holder's unconfirmed keys.
func (e *Engine) Extend(ctx context.Context, mapName, holder string, ttl time.Duration, keys []string) (Change, error) {
	return e.hold(ctx, &state.Command{Op: state.OpExtendHold, Map: mapName, Owner: holder, TTL: ttl, Names: keys})
}

// Release frees those of the keys that the holder has. No keys stand for all of
// its unconfirmed keys.
func (e *Engine) Release(ctx context.Context, mapName, holder string, keys []string) (Change, error) {
	return e.hold(ctx, &state.Command{Op: state.OpRelease, Map: mapName, Owner: holder, Names: keys})
}

// Of returns the holder's keys, in the order taken.
func (e *Engine) Of(ctx context.Context, mapName, holder string) ([]Entry, error) {
	change, err := e.hold(ctx, &state.Command{Op: state.OpOf, Map: mapName, Owner: holder})
	return change.Write, err
}

func (e *Engine) hold(ctx context.Context, cmd *state.Command) (Change, error) {
	if err := checkHold(cmd); err != nil {
		return Change{}, err
	}
	r, err := e.client.do(ctx, cmd)
	if err != nil || r.Status != state.OK {
		return Change{}, holdError(cmd, &r.Answer, err)
	}
	return e.change(&r), nil
}

func checkHold(cmd *state.Command) error {
	var err error
	switch {
	case cmd.Owner == "":
		err = errors.New("filbert: a hold needs a holder, such as the ID of a user or a cart")
	case len(cmd.Names) == 0 && (cmd.Op == state.OpTake || cmd.Op == state.OpPin):
		err = errors.New("filbert: no keys were given")
	case cmd.Op == state.OpTake || cmd.Op == state.OpReplace || cmd.Op == state.OpExtendHold:
		err = checkTTL(cmd.TTL)
	}
	if err != nil {
		return about(err, fmt.Sprintf("holds in %.64q", cmd.Map))
	}
	if err := base.CheckName("holder", cmd.Owner); err != nil {
		return err
	}
	return checkKeys(cmd.Map, cmd.Names)
}

func holdError(cmd *state.Command, a *state.Answer, err error) error {
	switch {
	case err != nil:
	case a.Status == state.Locked || a.Status == state.Pinned:
		return &LockedError{Map: cmd.Map, Keys: a.Names, Pinned: a.Status == state.Pinned}
	case a.Status == state.NotHeld && len(a.Names) == 0:
		return fmt.Errorf("%w: %q has no unconfirmed key in %q", base.ErrNotHeld, cmd.Owner, cmd.Map)
	case a.Status == state.NotHeld:
		return fmt.Errorf("%w: %q does not hold %s in %q; the hold may have expired",
			base.ErrNotHeld, cmd.Owner, quoted("key", a.Names), cmd.Map)
	case a.Status == state.OtherEntry && len(a.Names) > 0:
		err = fmt.Errorf("%w: key %.200q needs the lock %.200q, which a hold in another map has; rename one of the two maps",
			base.ErrConflict, a.Names[0], cmd.Map+":"+a.Names[0])
	case a.Status == state.TooManyKeys:
		err = fmt.Errorf("%w: one holder can have %d keys in a map", base.ErrTooLarge, state.MaxHeldKeys)
	default:
		err = generalRefusal(a.Status)
	}
	return about(err, fmt.Sprintf("hold of %q in %q", cmd.Owner, cmd.Map))
}

// Confirm pins the keys, runs commit with those that are not confirmed yet, and
// then keeps them for keep. If commit fails or panics, the hold is as it was.
func (e *Engine) Confirm(ctx context.Context, mapName, holder string, keys []string, keep time.Duration,
	commit func(ctx context.Context, held []Entry) error,
) (Change, error) {
	cmd := state.Command{Op: state.OpPin, Map: mapName, Owner: holder, Names: keys}
	if err := checkHold(&cmd); err != nil {
		return Change{}, err
	}
	if keep < 0 {
		return Change{}, holdError(&cmd, nil, fmt.Errorf("filbert: keep is %v; give 0 to release the keys, or more to keep them", keep))
	}
	e.client.work.enter()
	defer e.client.work.exit()
	pin, r, err := e.request(ctx, &cmd, Forever)
	switch {
	case err == nil && r.Status == state.Confirmed:
		return e.change(&r), nil
	case err != nil || r.Status != state.OK:
		return Change{}, holdError(&cmd, &r.Answer, err)
	}

	record := state.Command{Op: state.OpConfirm, Ticket: pin.ticket, Map: mapName, Owner: holder, Fence: pin.fence, TTL: keep}
	for _, entry := range r.Write {
		record.Names = append(record.Names, entry.Key)
	}
	return e.runCommit(ctx, pin, &record, func(ctx context.Context) error { return commit(ctx, e.change(&r).Write) })
}

func (e *Engine) runCommit(ctx context.Context, pin *Lease, record *state.Command, commit func(context.Context) error) (Change, error) {
	ctx, cancel := pin.under(ctx)
	defer cancel()
	committed := false
	defer func() {
		if !committed {
			_, _ = pin.Unlock(briefly)
		}
	}()
	if err := commit(ctx); err != nil {
		return Change{}, err
	}

	// The commit stands, so the caller hears of success even if the record has to follow.
	committed = true
	pin.giveUp()
	r, _ := e.client.insist(briefly, record)
	return e.change(&r), nil
}
