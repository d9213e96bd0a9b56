package cpsubsystem

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// Kind is how a lock is shared.
type Kind = state.Kind

// The kinds of lock.
const (
	Mutex     = state.Mutex
	ReadWrite = state.ReadWrite
	Semaphore = state.Semaphore
)

// Forever is the MaxWait of a request that waits as long as its context allows.
const Forever = time.Duration(math.MaxInt64)

// lateGrants is how many grants in a row may be over on arrival before the
// caller hears of it.
const lateGrants = 3

// Request asks for one lock, or for several at once.
type Request struct {
	Names          []string // kept by the lease
	Kind           Kind
	Shared         bool // of a ReadWrite lock: to read
	Permits, Count int  // of a Semaphore: how many it has, and how many to take
	Owner          string
	TTL            time.Duration // 0: renewed while the member lives
	MaxWait        time.Duration // 0: do not wait
	Upgrade        *Lease        // the read lock to turn into the write lock
}

func (r *Request) command() (state.Command, error) {
	cmd := state.Command{
		Op: state.OpAcquire, Names: r.Names, Kind: r.Kind, Capacity: 1, Weight: 1,
		Owner: r.Owner, TTL: r.TTL, Wait: r.MaxWait > 0,
	}
	if err := checkLocks(r.Names); err != nil {
		return cmd, err
	}
	switch r.Kind {
	case Mutex:
	case ReadWrite:
		if cmd.Capacity = state.MaxCapacity; !r.Shared {
			cmd.Weight = cmd.Capacity
		}
	case Semaphore:
		cmd.Capacity, cmd.Weight = int64(r.Permits), int64(r.Count)
		if err := r.checkPermits(); err != nil {
			return cmd, err
		}
	}
	if l := r.Upgrade; l != nil {
		if !l.shared || l.names[0] != r.Names[0] {
			return cmd, fmt.Errorf("%w: Upgrade of %s needs a read lock on it, and was given another lease",
				base.ErrNotHeld, r.subject())
		}
		cmd.Upgrades = l.ticket
	}
	return cmd, base.CheckName("owner", r.Owner)
}

func (r *Request) checkPermits() error {
	switch {
	case r.Permits < 1:
		return fmt.Errorf("filbert: %s has %d permits; give it 1 or more", r.subject(), r.Permits)
	case r.Permits > state.MaxCapacity:
		return fmt.Errorf("%w: %s has %d permits; the most is %d", base.ErrTooLarge, r.subject(), r.Permits, state.MaxCapacity)
	case r.Count < 1:
		return fmt.Errorf("filbert: %d permits asked of %s; ask for 1 or more", r.Count, r.subject())
	case r.Count > r.Permits:
		return fmt.Errorf("%w: %d permits asked of %s, which has only %d", base.ErrTooLarge, r.Count, r.subject(), r.Permits)
	case r.Owner != "":
		return fmt.Errorf("filbert: %s cannot be reentrant; leave the option out", r.subject())
	default:
		return nil
	}
}

func (r *Request) subject() string { return quoted(r.Kind.String(), r.Names) }

// Acquire takes the locks, all or none.
func (e *Engine) Acquire(ctx context.Context, r Request) (*Lease, error) {
	cmd, err := r.command()
	if err != nil {
		return nil, err
	}
	if r.Upgrade != nil && r.Upgrade.engine != e {
		return nil, fmt.Errorf("%w: Upgrade of %s must be called on the node that took the read lock", base.ErrNotHeld, r.subject())
	}
	l, answer, err := e.request(ctx, &cmd, r.MaxWait)
	switch {
	case errors.Is(err, errWaitOver):
		return nil, fmt.Errorf("%w: %s was not free within %v", base.ErrLocked, r.subject(), r.MaxWait)
	case err != nil:
		return nil, about(err, r.subject())
	case answer.Status != state.OK:
		return nil, r.refusal(&answer.Answer)
	}
	l.shared = r.Shared
	if r.Upgrade != nil {
		// The read lock stays until here, so that a failed upgrade leaves it.
		_, _ = r.Upgrade.Unlock(briefly)
	}
	return l, nil
}

// request asks for a lease, which is granted if the reply's status is OK.
func (e *Engine) request(ctx context.Context, cmd *state.Command, maxWait time.Duration) (l *Lease, r reply, err error) {
	var waitEnds time.Time
	if maxWait > 0 && maxWait != Forever {
		waitEnds = time.Now().Add(min(maxWait, state.MaxTTL))
	}
	for attempt := 1; ; attempt++ {
		if cmd.Wait && cmd.TTL > e.client.sessionTTL {
			l, r, err = e.askForLongLease(ctx, *cmd, waitEnds)
		} else {
			l = e.newLease(cmd)
			r, err = l.ask(ctx, cmd, waitEnds)
		}
		if err != nil || r.Status != state.Again {
			return l, r, err
		}
		if l.giveUp(); attempt == lateGrants {
			return nil, r, fmt.Errorf("%w: each grant had ended by the time it arrived; ask for a longer lease", base.ErrNotHeld)
		}
	}
}

func (e *Engine) newLease(cmd *state.Command) *Lease {
	cmd.Ticket = e.client.tickets.Add(1)
	return &Lease{engine: e, ticket: cmd.Ticket, names: cmd.Names}
}

// ask runs a command for the lease. waitEnds is the end of MaxWait, or zero.
func (l *Lease) ask(ctx context.Context, cmd *state.Command, waitEnds time.Time) (reply, error) {
	var waitOver <-chan time.Time
	if !waitEnds.IsZero() {
		waitOver = time.After(time.Until(waitEnds))
	}
	c := l.engine.client
	k := c.newCall(cmd)
	k.lease = l
	r, err := c.exchange(ctx, k, waitOver)
	if errors.Is(err, errWaitOver) {
		// Calls are applied in order, so after this one the queue is left.
		_, _ = c.insist(briefly, &state.Command{Op: state.OpNothing})
	}
	return r, err
}

func (r *Request) refusal(a *state.Answer) error {
	switch a.Status {
	case state.Locked:
		return &takenError{r.Kind, a.Names}
	case state.NotHeld:
		return r.Upgrade.notHeld("the read lock ended before its upgrade")
	case state.Deadlock:
		if r.Upgrade == nil {
			return fmt.Errorf("%w: owner %q reads %s and would wait for itself; use Upgrade", base.ErrDeadlock, r.Owner, r.subject())
		}
		return fmt.Errorf("%w: the upgrade of %s would wait for a reader that cannot finish first; unlock, then lock for writing",
			base.ErrDeadlock, r.subject())
	case state.WrongKind:
		used := a.Locks[0]
		if used.Kind == Semaphore && r.Kind == Semaphore {
			return fmt.Errorf("%w: %s is in use with %d permits, not %d; give every member the same number",
				base.ErrConflict, r.subject(), used.Capacity, r.Permits)
		}
		return fmt.Errorf("%w: %q is in use as a %v, so it cannot be a %v; choose another name",
			base.ErrConflict, used.Name, used.Kind, r.Kind)
	default:
		return about(generalRefusal(a.Status), r.subject())
	}
}

// Do runs fn while it holds the locks, and returns fn's result.
func (e *Engine) Do(ctx context.Context, r Request, fn func(context.Context, base.Fence) error) error {
	e.client.work.enter()
	defer e.client.work.exit()
	l, err := e.Acquire(ctx, r)
	if err != nil {
		return err
	}
	ctx, cancel := l.under(ctx)
	defer cancel()
	defer func() { _, _ = l.Unlock(briefly) }()
	return fn(ctx, l.fence)
}
