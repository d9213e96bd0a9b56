package cpsubsystem

import (
	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// receive takes a report, which follows the ID of the sender's group.
func (c *client) receive(request transport.Request) {
	body := wire.NewReader(request.Body)
	id := group.ID(body.Fixed())
	report, err := state.DecodeReport(body.Rest())
	if err == nil {
		c.deliver(id, &report, nil)
	}
}

// deliver takes a report from the leader, or from own, this member's copy.
func (c *client) deliver(id group.ID, report *state.Report, own *replica) {
	c.mu.Lock()
	c.follow(c.group.State())
	if id == c.groupID && !c.closed {
		c.takeReport(report, own)
	}
	// Callers that wake see to the next frame, unless it is only to ask.
	flush := c.ask || c.woken == nil && c.waking.Load() == 0
	c.unlock()
	if flush {
		c.flush()
	}
}

func (c *client) takeReport(p *state.Report, own *replica) {
	opening := c.session.id == 0 && p.Occasion == state.Answering
	if p.Session != c.session.id && !opening {
		return
	}
	now := c.now()
	awaited := c.flight.open && p.Number == c.number
	switch {
	case !awaited && !opening:
		c.takeNotices(p) // even a second answer to a frame may bring new ones
	case !awaited:
	case p.Occasion == state.Notifying:
		// The frame was applied and its answer lost. These notices may be about it.
		c.ask = true
	case p.Occasion == state.NotProposed:
		c.refused(p.Number)
	case p.Occasion == state.NoSession:
		c.loseSession(forgottenSession, !c.flight.repeated)
	default:
		// A copy that had no rival has not shown that it is the quicker.
		c.selfServed = own != nil && (c.selfServed || !c.flight.spared)
		c.spared = c.flight.spared
		c.renewSession(p, now)
		answered := c.takeAnswers(p, now)
		c.screen(own, answered)
		c.land(answered)
		c.takeNotices(p)
	}

	// Nobody is told of a grant that is over by the time it arrives.
	for k := c.woken; k != nil; k = k.nextWoken {
		if k.lease != nil && k.err == nil && k.reply.Status == state.OK && !c.holds(k.lease, now) {
			k.reply.Status = state.Again
		}
	}
}

func (c *client) renewSession(p *state.Report, now moment) {
	c.checkSession(now)
	s := &c.session
	s.id, s.anchor = p.Session, anchor{moment(p.Sent), p.Now}
	s.until, s.lapsed = max(s.until, s.anchor.safeUntil(p.Now.Add(min(c.sessionTTL, state.MaxTTL)))), false
	c.wakeBy(now.add(min(tendEvery, c.sessionTTL/renewalsPerTTL)), now)
}

func (c *client) takeAnswers(p *state.Report, now moment) (answered int) {
	answers := state.ReadAnswers(p.Answers)
	for _, k := range c.flight.calls {
		if !answers.Next(&k.reply.Answer) {
			break
		}
		answered++
		switch {
		case k.asksForLease():
			c.takeDecision(k)
		case k.lease != nil:
			c.endExtension(k, now)
			fallthrough
		default:
			k.reply.anchor = c.session.anchor
			c.finish(k)
		}
	}
	return answered
}

// takeDecision acts on what the group says to a request for a lease.
func (c *client) takeDecision(k *call) {
	if k.gone {
		return // its cancellation is on its way
	}
	k.reply.anchor = c.session.anchor
	switch k.reply.Status {
	case state.Queued:
		if k.stage = parked; k.hurried {
			k.dismiss()
		}
		return
	case state.Again:
		c.askAgain(k)
		return
	case state.OK:
		c.beginLease(k)
	default:
		c.leases.Remove(&k.lease.link)
		if !k.lease.probing || k.reply.Status != state.Locked {
			c.stats.Refusals++
		}
	}
	c.finish(k)
}

func (c *client) takeNotices(p *state.Report) {
	s := &c.session
	if p.Earlier > s.heard {
		c.ask = c.ask || !c.flight.open // some were lost, and any answer has them all
		return
	}
	for _, n := range p.Notices[min(s.heard-p.Earlier, uint64(len(p.Notices))):] {
		s.heard++
		link := c.leases.First(n.Ticket)
		if link == nil {
			continue
		}
		switch l := link.Item; {
		case l.wait != nil:
			l.wait.reply.Answer = state.Answer{Status: n.Status, Fence: n.Fence, Deadline: n.Deadline}
			c.takeDecision(l.wait)
		case n.Status == state.Shortened:
			c.endBy(l, s.anchor.safeUntil(n.Deadline))
		default:
			c.endLease(l, endedByGrid)
		}
	}
}

// fetchSparedNotices asks once for what the leader has left to this member's own
// copy, which may have stopped. A busy member's next frame fetches that anyway.
func (c *client) fetchSparedNotices(now moment) {
	switch {
	case !c.spared || c.flight.open || c.leases.Len() == 0:
	case now.sub(c.session.anchor.sent) < tendEvery:
		c.keepTending()
	default:
		c.ask = true
	}
}
