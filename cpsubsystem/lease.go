package cpsubsystem

import (
	"context"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/index"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// Lease is a grant, as its holder sees it. It has no context, timer or
// goroutine until one is asked for.
type Lease struct {
	engine *Engine
	ticket uint64
	names  []string
	fence  base.Fence

	shared  bool // it is a read lock
	probing bool // if it is refused, its caller queues

	// The client's mutex guards the rest.
	renewed bool   // it may last as long as the session, and no longer
	bound   bool   // an entry may have taken it over
	turns   uint32 // extensions asked for
	until   moment
	ended   ending
	wait    *call // until it is granted
	watch   *watch
	link    index.Link[Lease]
}

// Fence numbers the grant.
func (l *Lease) Fence() base.Fence { return l.fence }

// check ends the lease if its time is up.
func (l *Lease) check() {
	c := l.engine.client
	c.mu.Lock()
	defer c.unlock()
	c.holds(l, c.now())
}

func (l *Lease) notHeld(why ending) error {
	return fmt.Errorf("%w: %s with fence %d: %s", base.ErrNotHeld, quoted("lock", l.names), l.fence, why)
}

// Extend makes the lease end d from now.
func (l *Lease) Extend(ctx context.Context, d time.Duration) (Change, error) {
	return l.extend(ctx, &state.Command{Op: state.OpExtend, Ticket: l.ticket, TTL: d})
}

// Bind makes the lease end ttl from now, and ties it to a map's entry.
func (l *Lease) Bind(ctx context.Context, mapName, key string, ttl time.Duration) (Entry, error) {
	cmd := state.Command{Op: state.OpBind, Ticket: l.ticket, Map: mapName, Names: []string{key}, TTL: ttl}
	if err := checkKeys(mapName, cmd.Names); err != nil {
		return Entry{}, err
	}
	change, err := l.extend(ctx, &cmd)
	if err != nil {
		return Entry{}, err
	}
	return change.Write[0], nil
}

// CheckLease refuses a lease that was granted in another grid.
func (e *Engine) CheckLease(ctx context.Context, l *Lease) error {
	sameGroup := func() bool { return l.engine.group.State().Group == e.group.State().Group }
	if l.engine == e || sameGroup() {
		return nil
	}
	// This member may not know its group yet. It does once it has had an answer.
	if _, err := e.client.do(ctx, &state.Command{Op: state.OpNothing}); err != nil || sameGroup() {
		return err
	}
	return l.notHeld("it was granted in another grid; take the lock in this one")
}

func (l *Lease) extend(ctx context.Context, cmd *state.Command) (Change, error) {
	if err := checkTTL(cmd.TTL); err != nil {
		return Change{}, about(err, quoted("lock", l.names))
	}
	r, err := l.ask(ctx, cmd, time.Time{})
	switch {
	case err != nil:
		return Change{}, about(err, quoted("lock", l.names))
	case r.Status == state.OK:
		return l.engine.change(&r), nil
	case r.Status == state.OtherEntry:
		return Change{}, fmt.Errorf("%w: %s is already released by another entry; take a lock for each entry",
			base.ErrConflict, quoted("lock", l.names))
	case r.Status == state.Locked:
		return Change{}, fmt.Errorf("%w: an entry already releases %s for an earlier lease of this owner; change that entry instead",
			base.ErrLocked, quoted("lock", l.names))
	default:
		return Change{}, l.notHeld(endedByGrid)
	}
}

// Unlock ends the lease and releases the lock. The release goes on until it is
// committed, whatever becomes of ctx.
func (l *Lease) Unlock(ctx context.Context) (Change, error) {
	if why, lost := l.giveUp(); lost {
		return Change{}, l.notHeld(why)
	}
	r, err := l.engine.client.insist(ctx, &state.Command{Op: state.OpEnd, Ticket: l.ticket})
	switch {
	case err != nil:
		return Change{}, about(err, quoted("lock", l.names))
	case r.Status != state.OK:
		return Change{}, l.notHeld("it has been unlocked, or its lease ran out")
	default:
		l.engine.client.noteCrowd(l.names[0], r.Value)
		return l.engine.change(&r), nil
	}
}

// giveUp ends the lease, and reports whether it was lost before, in which case
// the group need not be asked. An entry may have prolonged a bound lease.
func (l *Lease) giveUp() (why ending, lost bool) {
	c := l.engine.client
	c.mu.Lock()
	defer c.unlock()
	if l.until != never { // tend sees to the others
		c.holds(l, c.now())
	}
	c.endLease(l, unlocked)
	if l.ended == unlocked || l.ended == stopped || l.bound {
		return l.ended, false
	}
	if l.ended != endedByGrid && !l.renewed {
		c.endInBackground(l.ticket) // the group's clock may be behind
		why, l.ended = l.ended, endedByGrid
		return why, true
	}
	return l.ended, true
}
