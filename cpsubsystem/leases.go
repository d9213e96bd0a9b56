package cpsubsystem

import (
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// ending says why a lease is over.
type ending string

const (
	unlocked         ending = "it was unlocked"
	ranOut           ending = "its lease ran out"
	endedByGrid      ending = "its lease ran out, or it was unlocked by its fence"
	lapsedSession    ending = "this member did not reach the leader of the locks within SessionTTL"
	forgottenSession ending = "the group forgot this member's session"
	replacedGroup    ending = "another group took the locks over"
	stopped          ending = "this member stopped"
)

// addLease registers the lease that k asks for.
func (c *client) addLease(k *call) error {
	if c.work.refusing.Load() {
		return errStopping
	}
	k.lease.wait = k
	c.leases.Add(&k.lease.link, k.lease, k.lease.ticket)
	return nil
}

// beginLease hands k the lease that it was granted.
func (c *client) beginLease(k *call) {
	l, deadline := k.lease, k.reply.Deadline
	l.wait, l.fence, l.renewed, l.until = nil, k.reply.Fence, deadline == 0, never
	if !l.renewed {
		l.until = c.session.anchor.safeUntil(deadline)
	}
	c.stats.Grants++
	c.stats.Leases++
}

// holds reports whether the lease is still safe, and ends it if it is not.
func (c *client) holds(l *Lease, now moment) bool {
	switch {
	case l.ended != "":
	case now >= l.until:
		c.forfeit(l, ranOut)
	case l.renewed && now >= c.session.until:
		c.forfeit(l, lapsedSession)
	}
	return l.ended == ""
}

// forfeit ends a lease that the group may still have. A renewed one has to be
// released too, or the session would keep it for good.
func (c *client) forfeit(l *Lease, why ending) {
	if l.ended == "" && l.renewed {
		c.endInBackground(l.ticket)
	}
	c.endLease(l, why)
}

func (c *client) endLease(l *Lease, why ending) {
	if l.ended != "" {
		return
	}
	l.ended = why
	c.leases.Remove(&l.link)
	c.stats.Leases--
	if why != unlocked && why != stopped && l.renewed {
		c.stats.LostLeases++
	}
	if l.watch != nil {
		l.watch.end(l)
	}
}

// endBy brings the end of a lease forward to at.
func (c *client) endBy(l *Lease, at moment) {
	if l.until = min(l.until, at); l.watch != nil {
		c.setTimer(l)
	}
}

// setTimer has the lease looked at when its time is up. Only a lease that
// someone watches has a timer; the end of any other shows when it is next used.
func (c *client) setTimer(l *Lease) {
	if l.until == never || l.ended != "" {
		return
	}
	left := l.until.sub(c.now())
	if l.watch.timer == nil {
		l.watch.timer = time.AfterFunc(left, l.check)
	} else {
		l.watch.timer.Reset(left)
	}
}

// beginExtension shortens the lease to what k asks for, in case the group
// applies k and the answer is lost.
func (c *client) beginExtension(k *call) error {
	l, now := k.lease, c.now()
	if !c.holds(l, now) {
		return fmt.Errorf("%w: %s", base.ErrNotHeld, l.ended)
	}
	l.turns++
	k.turn, l.bound = l.turns, l.bound || k.op == state.OpBind
	if l.renewed {
		l.watched() // if k is never applied, the timer is what releases the lock
	}
	c.endBy(l, now.add(k.ttl-lead(k.ttl)))
	return nil
}

func (c *client) endExtension(k *call, now moment) {
	l := k.lease
	switch {
	case k.reply.Status == state.NotHeld:
		c.endLease(l, endedByGrid)
	case k.reply.Status != state.OK:
	case !c.holds(l, now):
		// It ended while the answer was on its way, and an end is final.
		// But a fixed lease outlasts its member, whatever that was doing with it.
		if l.renewed || l.ended != stopped {
			c.endInBackground(l.ticket)
		}
		k.reply.Write = nil
	default:
		l.renewed = false
		if k.turn == l.turns { // else a later extension may be asking for less
			l.until = never
		}
		c.endBy(l, c.session.anchor.safeUntil(k.reply.Deadline))
	}
}
