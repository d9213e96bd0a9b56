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
)

// router takes requests to their primaries.
type router struct {
	*member
	inbox *inbox
	idle  sync.Pool // of *call
}

// call is one request on its way. Between send and the signal on done, its
// outcome belongs to whoever completes it.
type call struct {
	op          op
	partition   byte
	head, value []byte
	done        *transport.Wakeup
	flying      bool
	to          base.MemberID
	inbox       *inbox

	result result
	err    error
}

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
	var waitingSince time.Time
	return rt.finish(ctx, rt.begin(ctx, q), &waitingSince)
}

// each does n requests, window of them at a time, until handle returns false.
func (rt *router) each(ctx context.Context, n, window int, build func(i int) outgoing, handle func(i int, a result, err error) bool) {
	calls := make([]*call, 0, min(n, window))
	var waitingSince time.Time
	for first := 0; first < n; first += window {
		calls = calls[:0]
		for i := first; i < min(first+window, n); i++ {
			q := build(i)
			calls = append(calls, rt.begin(ctx, &q))
		}
		for i, c := range calls {
			waited := waitingSince
			a, err := rt.finish(ctx, c, &waitingSince)
			if !handle(first+i, a, err) {
				return
			}
			// Keys that find no primary share one patience, which a wait that paid off renews.
			if err == nil && (waited.IsZero() || time.Since(waited) < base.Patience) {
				waitingSince = time.Time{}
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
	if c.err = checkLimits(q); c.err == nil && ctx.Err() != nil {
		c.err = gaveUp(false, "the call's context had already ended", ctx.Err())
	}
	if c.flying = false; c.err == nil {
		c.op, c.partition, c.head, c.value = q.op, q.partition, q.appendHead(c.head[:0]), q.value
		rt.send(ctx, c, rt.primary(c.partition))
	}
	return c
}

func (rt *router) send(ctx context.Context, c *call, to base.MemberID) {
	err := transport.ErrNotSent
	c.to = to
	if peer := rt.Transport.Peer(to); to != 0 && rt.ctx.Err() == nil && peer.Room(ctx) == nil {
		err = peer.Go(methodCall, c, c.head, c.value)
	}
	if c.flying = err == nil; !c.flying {
		c.err = err
	}
}

// finish waits for the call's answer, and sends it again while that is safe.
func (rt *router) finish(ctx context.Context, c *call, waitingSince *time.Time) (result, error) {
	inDoubt, redirected := false, false
	for backoff := firstBackoff; ; {
		if c.flying && !c.done.Wait(ctx) {
			return result{}, gaveUp(c.op.writes(), "its primary had not answered", ctx.Err())
		}
		a, err := c.result, c.err
		unanswered := err == nil && a.status == statusUnknown || err != nil && errors.Is(err, transport.ErrNoAnswer)
		switch {
		case unanswered && !c.op.repeatable():
			return result{}, gaveUp(true, "its primary or backup was lost before it answered", nil)
		case unanswered:
			inDoubt = c.op.writes()
		case err == nil && a.status < statusMoved, err != nil && !errors.Is(err, transport.ErrNotSent):
			c.value, c.result = nil, result{}
			rt.idle.Put(c)
			return a, err
		case err == nil && a.status == statusMoved && a.number != 0 && !redirected:
			// A partition changes hands a moment before the table says so.
			redirected = true
			rt.send(ctx, c, base.MemberID(a.number))
			continue
		}
		if err := rt.pause(ctx, backoff, waitingSince); err != nil {
			return result{}, gaveUp(inDoubt, rt.obstacle(c), err)
		}
		redirected, backoff = false, min(2*backoff, maxBackoff)
		rt.send(ctx, c, rt.primary(c.partition))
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
