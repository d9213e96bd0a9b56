package cpsubsystem

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

const (
	// maxQueuedCalls bounds the calls that wait for a frame.
	maxQueuedCalls = 1 << 20

	// grace is how long a caller waits for a clean-up that goes on without it.
	grace = time.Second

	// failover is the least that a call with MaxWait waits for a leader.
	failover = 3 * time.Second
)

type stage uint8

const (
	queued stage = iota
	sent
	parked // it waits for a lock, and a notice will end that
	done
)

type signal bool

const (
	finished signal = true
	giveUp   signal = false // the caller is to stop waiting
)

// call is one command on its way. From submit until it is done, the client's
// mutex guards it.
type call struct {
	op      state.Op
	command []byte
	lease   *Lease // that it asks for or extends
	turn    uint32 // which of the lease's extensions it is
	ttl     time.Duration
	waits   bool

	wish     wish
	screened bool // it has stayed behind a frame

	lasting  bool          // it goes on until it is answered, with or without its caller
	patience time.Duration // how long its caller waits for an answer; 0 leaves that to the context
	limit    moment        // when that ends; tend works it out, so that a quick call reads no clock
	hurried  bool          // MaxWait is over
	told     bool          // giveUp was sent
	gone     bool          // nobody waits for it

	stage     stage
	reply     reply
	err       error
	signal    chan signal
	nextWoken *call
}

// reply is an answer, and the means to read its times on this member's clock.
type reply struct {
	state.Answer
	anchor anchor
}

// asksForLease reports whether the call can be taken back by ending its ticket.
func (k *call) asksForLease() bool { return k.op == state.OpAcquire || k.op == state.OpPin }

func (k *call) onlyReads() bool {
	switch k.op {
	case state.OpNothing, state.OpInfo, state.OpDue, state.OpOf, state.OpCounterGet:
		return true
	default:
		return false
	}
}

// certain reports whether the call will have had no effect if it ends here.
func (k *call) certain() bool {
	return k.asksForLease() || k.onlyReads() || k.stage == queued && !k.lasting
}

func (c *client) newCall(cmd *state.Command) *call {
	k, _ := c.calls.Get().(*call)
	k.op, k.ttl, k.waits = cmd.Op, cmd.TTL, cmd.Wait
	k.wish = wish{cmd.Map, cmd.Owner, cmd.Names}
	k.command, k.limit = cmd.Append(k.command[:0]), never
	return k
}

// do runs a command that needs no more than an answer.
func (c *client) do(ctx context.Context, cmd *state.Command) (reply, error) {
	return c.exchange(ctx, c.newCall(cmd), nil)
}

// insist runs a command that must not be dropped. Its caller waits as long as
// ctx allows or, if that has ended already, for a short while.
func (c *client) insist(ctx context.Context, cmd *state.Command) (reply, error) {
	k := c.newCall(cmd)
	k.lasting = true
	if ctx.Err() != nil {
		ctx, k.patience = context.Background(), grace
	}
	return c.exchange(ctx, k, nil)
}

// briefly is a context for insist that makes it wait for a short while only.
var briefly = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// exchange submits k and waits for its end. maxWait may be nil.
func (c *client) exchange(ctx context.Context, k *call, maxWait <-chan time.Time) (reply, error) {
	if err := ctx.Err(); err != nil && !k.lasting {
		return reply{}, fmt.Errorf("%w: %w", base.ErrUnavailable, err)
	}
	if _, bounded := ctx.Deadline(); !bounded && k.patience == 0 {
		k.patience = base.Patience
	}
	if err := c.submit(k); err != nil {
		return reply{}, err
	}
	if c.await(ctx, k, maxWait) == giveUp {
		if err := c.leave(k, ctx.Err()); err != nil {
			return reply{}, err
		}
		for <-k.signal != finished { // it was done after all
		}
	}
	if c.waking.Add(-1) == 0 && c.backlog.Load() {
		c.ringBell()
	}
	r, err := k.reply, k.err
	*k = call{command: k.command, signal: k.signal}
	c.calls.Put(k)
	return r, err
}

func (c *client) submit(k *call) error {
	c.mu.Lock()
	if err := c.admit(k); err != nil {
		c.unlock()
		return err
	}
	c.stats.Commands++
	if !c.delay(k) {
		c.enqueue(k)
	}
	c.keepTending()
	alone := !c.flight.open && c.waking.Load() == 0
	c.unlock()
	if alone {
		c.flush()
	}
	return nil
}

func (c *client) admit(k *call) error {
	switch {
	case c.closed:
		return errStopped
	case len(c.queue) >= maxQueuedCalls && (k.op != state.OpEnd && k.op != state.OpConfirm):
		return fmt.Errorf("%w: %d calls are already waiting for the leader of the locks", base.ErrUnavailable, len(c.queue))
	case k.asksForLease():
		return c.addLease(k)
	case k.lease != nil:
		return c.beginExtension(k)
	default:
		return nil
	}
}

func (c *client) enqueue(k *call) {
	k.stage, c.queue = queued, append(c.queue, k)
	if !c.backlog.Load() {
		c.backlog.Store(true)
	}
}

// endInBackground gives a ticket up with nobody waiting for that.
func (c *client) endInBackground(ticket uint64) {
	k := c.newCall(&state.Command{Op: state.OpEnd, Ticket: ticket})
	k.lasting, k.gone = true, true
	c.enqueue(k)
	c.ringBell()
}

func (c *client) await(ctx context.Context, k *call, maxWait <-chan time.Time) signal {
	if maxWait == nil {
		if ctx.Done() == nil {
			return <-k.signal
		}
		select {
		case s := <-k.signal:
			return s
		case <-ctx.Done():
			return giveUp
		}
	}
	began := c.now()
	for {
		select {
		case s := <-k.signal:
			return s
		case <-ctx.Done():
			return giveUp
		case <-maxWait:
			// MaxWait is for a lock that is taken. A free one is worth its round trip.
			c.mu.Lock()
			k.hurried, k.limit = true, min(k.limit, began.add(failover))
			if k.stage == parked {
				k.dismiss()
			}
			c.unlock()
		}
	}
}

// dismiss tells the caller to stop waiting.
func (k *call) dismiss() {
	if !k.told && !k.gone && k.stage != done {
		k.told = true
		k.signal <- giveUp
	}
}

// withdraw marks a call as given up, and takes a request for a lease back.
func (c *client) withdraw(k *call) {
	if !k.gone && k.asksForLease() {
		c.leases.Remove(&k.lease.link)
		if k.stage != queued {
			c.endInBackground(k.lease.ticket)
		}
	}
	k.gone = true
}

// errWaitOver is how leave reports that MaxWait ran out on a lock that is taken.
var errWaitOver = errors.New("the wait is over")

// leave lets the caller go and says why, or returns nil if the call is done.
func (c *client) leave(k *call, ctxErr error) error {
	c.mu.Lock()
	defer c.unlock()
	if k.stage == done {
		return nil
	}
	c.withdraw(k)

	kind, why := base.ErrUnavailable, c.obstacle()
	switch {
	case k.asksForLease() && c.work.refusing.Load():
		return errStopping
	case k.stage == parked && ctxErr != nil:
		kind, why = base.ErrLocked, "still taken when the wait ended"
	case k.stage == parked && k.hurried:
		return errWaitOver
	case k.lasting:
		kind, why = base.ErrUnknownOutcome, why+"; this member keeps trying"
	case !k.certain():
		kind = base.ErrUnknownOutcome
	}
	return gaveUp(kind, why, ctxErr)
}

// finish ends a call with the answer or the error that it has been given.
func (c *client) finish(k *call) {
	k.stage = done
	if !k.gone {
		c.waking.Add(1)
		k.nextWoken, c.woken = c.woken, k
		return
	}
	if len(k.reply.Write)+len(k.reply.Remove) > 0 && !k.certain() {
		select {
		case c.late <- &k.reply: // a call that nobody waits for is not used again
		default:
		}
	}
}
