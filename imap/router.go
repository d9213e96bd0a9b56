package imap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	firstBackoff = 500 * time.Microsecond
	maxBackoff   = 32 * time.Millisecond
	// How many calls of one batch are under way at once.
	batchWindow = 1024
	// More than the backups' streams take at once would be refused, and sent again whole.
	windowBytes = maxBacklog / 2
)

// router takes requests to their primaries.
type router struct {
	*member
	inbox *inbox
	idle  sync.Pool // of *call
}

// call is one request on its way.
type call struct {
	op          op
	partition   byte
	head, value []byte
	to          base.MemberID
	done        *transport.Wakeup
	inbox       *inbox

	state      callState
	redirected bool  // since its last pause
	inDoubt    bool  // an earlier attempt may have taken effect
	failure    error // why it was given up

	// While it is flying, these belong to whoever completes it.
	result result
	err    error
}

type callState uint8

const (
	flying  callState = iota
	bounced           // it is to be sent again
	finished
)

// Complete implements transport.Completion.
func (c *call) Complete(answer []byte, err error) {
	if c.err = err; err == nil {
		c.err = c.result.read(answer)
		if c.result.detach(); c.result.status == statusIfApplied {
			c.inbox.confirm(c.to, &c.result)
		}
	}
	c.done.Signal()
}

func keyed(o op, name, key string) outgoing {
	return outgoing{op: o, partition: byte(partition.Of(key)), name: name, key: key}
}

// do sends q until it has a final answer. Its errors do not name the key.
func (rt *router) do(ctx context.Context, q *outgoing) (result, error) {
	c := rt.begin(ctx, q)
	rt.finish(ctx, []*call{c}, time.Time{})
	return rt.outcome(c)
}

// each does n requests, window of them at a time, until handle returns false.
func (rt *router) each(ctx context.Context, n, window int, build func(i int) outgoing, handle func(i int, a result, err error) bool) {
	calls := make([]*call, 0, min(n, window))
	var waitingSince time.Time
	for first := 0; first < n; first += len(calls) {
		calls = calls[:0]
		for i, size := first, 0; i < min(first+window, n) && size < windowBytes; i++ {
			q := build(i)
			calls, size = append(calls, rt.begin(ctx, &q)), size+len(q.value)
		}
		// Once patience has run out, the later windows do not wait again.
		waitingSince = rt.finish(ctx, calls, waitingSince)
		for i, c := range calls {
			if a, err := rt.outcome(c); !handle(first+i, a, err) {
				return
			}
		}
	}
}

// tell sends q once, and does not wait for an answer.
func (rt *router) tell(q *outgoing) {
	_ = rt.Transport.Peer(rt.primary(q.partition)).Send(methodCall, q.appendHead(nil), q.value)
}

func (rt *router) primary(p byte) base.MemberID {
	if table := rt.table.Load(); table != nil {
		return table.Placements[p].Primary
	}
	return 0
}

func (rt *router) begin(ctx context.Context, q *outgoing) *call {
	c, _ := rt.idle.Get().(*call)
	if c == nil {
		c = &call{done: rt.Transport.NewWakeup(), inbox: rt.inbox}
	}
	switch err := checkLimits(q); {
	case err != nil:
		c.giveUp(err)
	case ctx.Err() != nil:
		c.giveUp(gaveUp(false, "the call's context had already ended", ctx.Err()))
	default:
		c.op, c.partition, c.head, c.value = q.op, q.partition, q.appendHead(c.head[:0]), q.value
		c.redirected, c.inDoubt = false, false
		rt.send(ctx, c, rt.primary(c.partition))
	}
	return c
}

func (c *call) giveUp(failure error) { c.state, c.failure = finished, failure }

// outcome ends a finished call. One that was given up may yet be completed, so it is not used again.
func (rt *router) outcome(c *call) (result, error) {
	if c.failure != nil {
		return result{}, c.failure
	}
	a, err := c.result, c.err
	c.value, c.result = nil, result{}
	rt.idle.Put(c)
	return a, err
}

func (rt *router) send(ctx context.Context, c *call, to base.MemberID) {
	c.to, c.state = to, flying
	peer := rt.Transport.Peer(to)
	if to == 0 || rt.ctx.Err() != nil || peer.Room(ctx) != nil || peer.Go(methodCall, c, c.head, c.value) != nil {
		c.state, c.err = bounced, transport.ErrNotSent
	}
}

// finish waits for the calls' answers, and sends them again, all together, while
// that is safe. If it gives up, it returns since when it had been waiting.
func (rt *router) finish(ctx context.Context, calls []*call, waitingSince time.Time) time.Time {
	for backoff, resent := firstBackoff, 0; ; backoff = min(2*backoff, maxBackoff) {
		left := rt.land(ctx, calls)
		if left == 0 {
			return time.Time{}
		}
		if left < resent {
			waitingSince = time.Time{} // a wait that paid off renews the patience
		}
		resent = left
		err := rt.pause(ctx, backoff, &waitingSince)
		for _, c := range calls {
			switch {
			case c.state == finished:
			case err != nil:
				c.giveUp(gaveUp(c.inDoubt, rt.obstacle(c), err))
			default:
				c.redirected = false
				rt.send(ctx, c, rt.primary(c.partition))
			}
		}
		if err != nil {
			return waitingSince
		}
	}
}

// land waits until no call is flying, and returns how many are to be sent again.
func (rt *router) land(ctx context.Context, calls []*call) (left int) {
	for anyFlying := true; anyFlying; {
		anyFlying, left = false, 0
		for _, c := range calls {
			if c.state == flying {
				rt.await(ctx, c)
			}
			if anyFlying = anyFlying || c.state == flying; c.state == bounced {
				left++
			}
		}
	}
	return left
}

// await decides from a call's answer what becomes of it.
func (rt *router) await(ctx context.Context, c *call) {
	if !c.done.Wait(ctx) {
		c.giveUp(gaveUp(c.op.writes(), "its primary had not answered", ctx.Err()))
		return
	}
	status, answered := c.result.status, c.err == nil
	switch lost := answered && status == statusUnknown || !answered && errors.Is(c.err, transport.ErrNoAnswer); {
	case lost && !c.op.repeatable():
		c.giveUp(gaveUp(true, "its primary or backup was lost before it answered", nil))
	case lost:
		c.state, c.inDoubt = bounced, c.op.writes()
	case !answered || status < statusMoved:
		c.state = finished
	case status == statusMoved && c.result.number != 0 && !c.redirected:
		// A partition changes hands a moment before the table says so.
		c.redirected = true
		rt.send(ctx, c, base.MemberID(c.result.number))
	default:
		c.state = bounced
	}
}

var errNoPatience = fmt.Errorf("gave up after %v", base.Patience)

func (rt *router) pause(ctx context.Context, d time.Duration, waitingSince *time.Time) error {
	if waitingSince.IsZero() {
		*waitingSince = time.Now()
	}
	if _, bounded := ctx.Deadline(); !bounded && time.Since(*waitingSince) >= base.Patience {
		return errNoPatience
	}
	if rt.ctx.Err() != nil {
		return base.ErrClosed
	}
	sleep(ctx, d)
	return ctx.Err()
}

func (rt *router) obstacle(c *call) string {
	switch view := rt.Members.View(); {
	case !view.Joined:
		return "this member has not joined a grid: " + view.Waiting
	case c.err == nil && c.result.status == statusLoading:
		return "another caller is still loading it"
	case c.err == nil && c.result.status == statusBusy:
		return fmt.Sprintf("partition %d is waiting for its backup, a move or a lock's release", c.partition)
	}
	return fmt.Sprintf("partition %d has no primary within reach", c.partition)
}

// gaveUp is the error of a call that got no final answer.
func gaveUp(inDoubt bool, obstacle string, cause error) error {
	switch {
	case inDoubt && cause == nil:
		return fmt.Errorf("%w: %s; read the key to learn whether the call took effect", base.ErrUnknownOutcome, obstacle)
	case inDoubt:
		return fmt.Errorf("%w: %s: %w", base.ErrUnknownOutcome, obstacle, cause)
	case errors.Is(cause, base.ErrClosed):
		return cause
	}
	return fmt.Errorf("%w: %s: %w", base.ErrUnavailable, obstacle, cause)
}
