package cpsubsystem

import (
	"context"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	maxFrameBytes = 256 << 10 // a frame ends with the command that passes this

	// One timer serves all calls: while any is under way, they are looked over this often.
	tendEvery = 50 * time.Millisecond

	// retryAfter follows a refusal by a member that is about to lead, or just did.
	retryAfter = 10 * time.Millisecond

	// askAfter covers a loss that no change of leader or link has announced.
	askAfter = 500 * time.Millisecond

	renewalsPerTTL = 4
)

// run does what no caller and no report sets off.
func (c *client) run(ctx context.Context) {
	defer c.timer.Stop()
	for {
		changed := c.group.State().Changed
		c.flush()
		select {
		case <-c.bell:
		case <-changed:
		case <-c.timer.C:
			c.tend()
		case <-ctx.Done():
			return
		}
	}
}

// wakeBy has tend run no later than at.
func (c *client) wakeBy(at, now moment) {
	if at < c.alarm {
		c.alarm = at
		c.timer.Reset(at.sub(now))
	}
}

func (c *client) keepTending() {
	if !c.tending {
		now := c.now()
		c.wakeBy(now.add(tendEvery), now)
		c.tending = true
	}
}

// tend ends what has run out of time, and asks for the frames that are due.
func (c *client) tend() {
	c.mu.Lock()
	defer c.unlock()
	now := c.now()
	c.alarm, c.tending, c.selfServed = never, false, false
	c.checkSession(now)

	c.queue = slices.DeleteFunc(c.queue, (*call).abandoned)
	for _, calls := range [][]*call{c.flight.calls, c.flight.behind, c.queue} {
		for _, k := range calls {
			if k.patience > 0 {
				k.limit = min(k.limit, now.add(k.patience))
			}
			if now >= k.limit {
				k.dismiss()
			}
		}
	}
	if c.flight.open && now.sub(c.flight.sent) >= askAfter {
		c.ask = true
	}
	c.tendCrowd(now)
	c.tendLeases(now)
	c.fetchSparedNotices(now)
	if c.flight.open || len(c.queue) > 0 || c.ask {
		c.keepTending()
	}
}

// tendLeases renews the session while there is a lease or a wait. A member
// that has neither is silent.
func (c *client) tendLeases(now moment) {
	if c.leases.Len() == 0 || c.session.id == 0 {
		return
	}
	renewal := c.session.anchor.sent.add(c.sessionTTL / renewalsPerTTL)
	if now < renewal {
		c.wakeBy(renewal, now)
		return
	}
	c.ask = c.ask || !c.flight.open
	if !c.session.lapsed {
		c.wakeBy(c.session.until, now)
	}
	if now.sub(renewal) >= base.Patience {
		for _, l := range c.leases.Items() {
			if l.wait != nil && l.wait.stage == parked && l.wait.patience > 0 {
				l.wait.dismiss()
			}
		}
	}
}

func (k *call) abandoned() bool { return k.gone && !k.lasting }

// flush sends a frame if one can go.
func (c *client) flush() {
	c.mu.Lock()
	c.follow(c.group.State())
	buffer := c.nextFrame()
	leader, number := c.view.Leader, c.number
	c.unlock()
	if buffer == nil {
		return
	}
	err := c.transport.Peer(leader).Send(methodFrame, *buffer)
	c.buffers.Put(buffer)
	if err != nil {
		c.mu.Lock()
		c.refused(number)
		c.unlock()
	}
}

// nextFrame returns the message to send now, or nil.
func (c *client) nextFrame() *[]byte {
	if c.closed || !c.ask && (c.flight.open || !c.backlog.Load()) {
		return nil
	}
	now := c.now()
	c.keepTending()
	if c.view.Leader == 0 || now < c.pause {
		return nil
	}
	if c.flight.open {
		c.flight.repeated = true
		c.stats.Retries++
	} else {
		c.dropIdleSession(now)
		c.number++
		c.flight.open, c.flight.repeated = true, false
	}
	c.ask, c.flight.sent, c.flight.spared = false, now, c.selfServed

	buffer, _ := c.buffers.Get().(*[]byte)
	frame := state.Frame{
		Session: c.session.id, Number: c.number, Heard: c.session.heard, Sent: int64(now), SessionTTL: c.sessionTTL,
	}
	*buffer = frame.Append(wire.AppendBool(wire.AppendFixed((*buffer)[:0], uint64(c.groupID)), c.selfServed))
	if !c.flight.repeated && c.session.id != 0 {
		*buffer = c.board(*buffer)
	}
	return buffer
}

// board moves calls from the queue into the frame b.
func (c *client) board(b []byte) []byte {
	taken := 0
	for size := 0; taken < len(c.queue) && size < maxFrameBytes; taken++ {
		k := c.queue[taken]
		if size += len(k.command); !k.abandoned() && !c.staysBehind(k) {
			k.stage, c.flight.calls = sent, append(c.flight.calls, k)
			b = append(b, k.command...)
		}
	}
	c.queue = slices.Delete(c.queue, 0, taken)
	c.backlog.Store(len(c.queue) > 0)
	c.crowd.due = 0
	return b
}

// land closes the flight. Its calls from index first on were not applied and
// never will be, so they go back to the head of the queue, as do those behind it.
func (c *client) land(first int) {
	c.flight.calls = append(c.flight.calls, c.flight.behind...)
	if rest := slices.DeleteFunc(c.flight.calls[first:], (*call).abandoned); len(rest) > 0 {
		for _, k := range rest {
			k.stage = queued
		}
		c.queue = slices.Insert(c.queue, 0, rest...)
		c.backlog.Store(true)
	}
	clear(c.flight.calls)
	clear(c.flight.behind)
	c.flight = flight{calls: c.flight.calls[:0], behind: c.flight.behind[:0]}
}

// refused handles a frame that certainly did not reach the log.
func (c *client) refused(number uint64) {
	if !c.flight.open || number != c.number {
		return
	}
	if !c.flight.repeated {
		c.land(0)
	}
	now := c.now()
	c.ask, c.pause = true, now.add(retryAfter)
	c.wakeBy(c.pause, now)
}

// linkChanged asks again once the leader is back in reach.
func (c *client) linkChanged(id base.MemberID, up bool) {
	c.mu.Lock()
	defer c.unlock()
	if up && id == c.view.Leader {
		c.catchUp()
		c.ringBell()
	}
}

// catchUp asks for the answer and the notices that may have been lost.
func (c *client) catchUp() {
	c.ask, c.pause, c.selfServed = c.ask || c.flight.open || c.leases.Len() > 0, 0, false
}
