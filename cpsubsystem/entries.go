package cpsubsystem

import (
	"context"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// Entry describes the map entry that shows a lock.
type Entry struct {
	Map, Key, Lock string
	Fence          base.Fence
	Renewal        uint64 // grows with each change under one fence
	Holder         string // "" for a lease that was bound with Bind
	Confirmed      bool
	Left           time.Duration // the TTL to write it with
	Expires        time.Time     // what the holder is told: the lock is not free before
}

// Change is what the map must do to show the locks after a command.
type Change struct{ Write, Remove []Entry }

// Grant names one grant of a lock.
type Grant struct {
	Lock  string
	Fence base.Fence
}

// wallOrigin is the client's moment 0 on the wall clock as it stands now.
func (e *Engine) wallOrigin() time.Time { return e.config.Wall().Add(-time.Duration(e.client.now())) }

func (e *Engine) change(r *reply) Change {
	return Change{e.entries(r.Write, r.anchor), e.entries(r.Remove, r.anchor)}
}

func (e *Engine) entries(from []state.Entry, a anchor) []Entry {
	if len(from) == 0 {
		return nil
	}
	entries, origin := make([]Entry, len(from)), e.wallOrigin()
	for i, s := range from {
		entries[i] = Entry{
			Map: s.Map, Key: s.Key, Lock: s.Lock, Fence: s.Fence, Renewal: s.Renewal, Holder: s.Holder, Confirmed: s.Confirmed,
			Left: s.Due.Sub(a.stamp), Expires: origin.Add(time.Duration(a.moment(s.Deadline))),
		}
	}
	return entries
}

// aboutGrants runs a command that names grants.
func (e *Engine) aboutGrants(ctx context.Context, cmd *state.Command, grants []Grant) (reply, error) {
	cmd.Names, cmd.Fences = make([]string, len(grants)), make([]base.Fence, len(grants))
	for i, g := range grants {
		cmd.Names[i], cmd.Fences[i] = g.Lock, g.Fence
	}
	if err := checkCount("locks", len(grants)); err != nil {
		return reply{}, err
	}
	r, err := e.client.do(ctx, cmd)
	if err != nil {
		return r, about(err, quoted("lock", cmd.Names))
	}
	return r, nil
}

// Free releases the locks of bound entries, and skips those that are over. It
// leaves those that are being confirmed, and names them in a *LockedError.
// Unless ifRenewal is 0, a grant that has another Renewal is ErrConflict.
func (e *Engine) Free(ctx context.Context, grants []Grant, ifRenewal uint64) (Change, error) {
	r, err := e.aboutGrants(ctx, &state.Command{Op: state.OpFree, Expected: int64(ifRenewal)}, grants)
	switch r.Status {
	case state.Pinned:
		err = &LockedError{Keys: r.Names, Pinned: true}
	case state.Unchanged:
		err = fmt.Errorf("%w: lock %.200q has changed since that version of its entry; read it again", base.ErrConflict, grants[0].Lock)
	default:
	}
	return e.change(&r), err
}

// Due returns the time that each grant has left, or 0 if it is over.
func (e *Engine) Due(ctx context.Context, grants []Grant) ([]time.Duration, error) {
	r, err := e.aboutGrants(ctx, &state.Command{Op: state.OpDue}, grants)
	if err != nil {
		return nil, err
	}
	left := make([]time.Duration, len(r.Deadlines))
	for i, deadline := range r.Deadlines {
		left[i] = max(0, deadline.Sub(r.anchor.stamp))
	}
	return left, nil
}
