package cpsubsystem

import (
	"fmt"
	"strings"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// follow takes in a change of leader or of group.
func (c *client) follow(view *group.State) {
	old := c.view
	if c.view = view; view.Group != 0 && view.Group != c.groupID {
		c.groupID = view.Group
		c.loseSession(replacedGroup, false)
	}
	if view.Leader != old.Leader || view.Term != old.Term || view.Group != old.Group {
		c.catchUp()
	}
}

// obstacle says in plain words why a call has had no answer.
func (c *client) obstacle() string {
	if err := c.group.State().Err; err != nil {
		return strings.TrimPrefix(err.Error(), base.ErrUnavailable.Error()+": ")
	}
	return "the leader of the locks has not answered"
}

// checkSession ends the renewed leases once the group may have freed them.
func (c *client) checkSession(now moment) {
	if c.session.lapsed || now < c.session.until {
		return
	}
	c.session.lapsed = true
	lost := 0
	for _, l := range c.leases.Items() {
		if l.wait == nil && l.renewed {
			c.forfeit(l, lapsedSession)
			lost++
		}
	}
	if lost > 0 {
		c.log.Warn("filbert: gave up locks that could not be renewed in time", "locks", lost, "session_ttl", c.sessionTTL)
	}
}

// dropIdleSession starts afresh if the group may soon forget the session, since
// a frame that found it forgotten could not be retried.
func (c *client) dropIdleSession(now moment) {
	if c.session.id == 0 || now.sub(c.session.anchor.sent) < state.Remembered/2 {
		return
	}
	for _, l := range c.leases.Items() {
		if l.wait == nil || l.wait.stage == parked {
			return
		}
	}
	c.session = session{}
}

// loseSession handles the loss of the session's record. No news of its leases
// can come any more, so they end. unapplied says that the frame on its way
// certainly had no effect.
func (c *client) loseSession(why ending, unapplied bool) {
	c.session = session{}
	for _, l := range c.leases.Items() {
		switch k := l.wait; {
		case k == nil:
			c.forfeit(l, why)
		case k.stage == parked:
			c.endInBackground(l.ticket)
			c.askAgain(k)
		}
	}

	calls := c.flight.calls
	c.flight.calls = nil
	for _, k := range calls {
		switch {
		case unapplied || k.onlyReads() || k.op == state.OpEnd || k.op == state.OpConfirm:
			c.flight.calls = append(c.flight.calls, k)
		case k.op == state.OpUnlock:
			k.command = state.UnlockAgain(k.command)
			c.flight.calls = append(c.flight.calls, k)
		case k.asksForLease():
			c.endInBackground(k.lease.ticket)
			c.enqueue(k)
		default:
			k.err = fmt.Errorf("%w: no answer came before %s", base.ErrUnknownOutcome, why)
			c.finish(k)
		}
	}
	c.land(0)
}

// askAgain queues a call whose wait has ended with nothing granted.
func (c *client) askAgain(k *call) {
	if !k.hurried {
		k.limit = never
	}
	c.enqueue(k)
}
