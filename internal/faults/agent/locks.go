package agent

import (
	"context"
	"fmt"
	"strconv"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// handle is a lease, or a running Do or Confirm, between a client's requests.
type handle struct {
	ctx    context.Context
	lease  *grid.Lease
	finish func(result error) error
}

func (a *Agent) keep(id int, h *handle) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handles[id] = h
}

func (a *Agent) handle(q history.Request) *handle {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.handles[q.Handle]
	if q.Op == history.Unlock || q.Op == history.Finish {
		delete(a.handles, q.Handle)
	}
	return h
}

func lockOptions(q history.Request) (options []grid.LockOption) {
	if q.TTL > 0 {
		options = append(options, grid.ExpireAfter(q.TTL))
	}
	if q.Wait > 0 {
		options = append(options, grid.MaxWait(q.Wait))
	}
	if q.Owner != "" {
		options = append(options, grid.Reentrant(q.Owner))
	}
	return options
}

func (a *Agent) acquire(ctx context.Context, q history.Request, r *history.Reply) error {
	lease, err := a.lease(ctx, q)
	if err == nil {
		r.Fence = int64(lease.Fence())
		a.keep(q.ID, &handle{ctx: lease.Context(), lease: lease})
	}
	return err
}

func (a *Agent) lease(ctx context.Context, q history.Request) (*grid.Lease, error) {
	options := lockOptions(q)
	rw := a.node.RWLock(q.Keys[0])
	wait, try := rw.Lock, rw.TryLock
	switch q.Op {
	case history.Upgrade:
		return rw.Upgrade(ctx, a.handle(q).lease)
	case history.Acquire:
		semaphore := a.node.Semaphore(q.Keys[0], history.Permits)
		if q.Wait > 0 {
			return semaphore.Acquire(ctx, int(q.Value), options...)
		}
		return semaphore.TryAcquire(ctx, int(q.Value), options...)
	case history.ReadLock:
		wait, try = rw.RLock, rw.TryRLock
	case history.Lock:
		lock := a.node.MultiLock(q.Keys...)
		wait, try = lock.Lock, lock.TryLock
	}
	if q.Wait > 0 {
		return wait(ctx, options...)
	}
	return try(ctx, options...)
}

func (a *Agent) onHandle(ctx context.Context, q history.Request) error {
	h := a.handle(q)
	switch {
	case q.Op == history.Extend:
		return h.lease.Extend(ctx, q.TTL)
	case q.Op == history.Unlock:
		return h.lease.Unlock(ctx)
	case q.Op == history.Finish && q.Value == 0:
		return h.finish(errDeclined)
	case q.Op == history.Finish:
		return h.finish(nil)
	case h.ctx.Err() != nil:
		return grid.ErrNotHeld
	}
	return nil
}

// begin starts a Do or a Confirm, and returns once its function runs or it has
// ended without. The function then waits for a Finish.
func (a *Agent) begin(q history.Request, r *history.Reply) error {
	entered, result, ended := make(chan grid.Fence), make(chan error), make(chan error, 1)
	inside := func(ctx context.Context, fence grid.Fence) error {
		a.keep(q.ID, &handle{ctx: ctx, finish: func(err error) error {
			result <- err
			return <-ended
		}})
		entered <- fence
		return <-result
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), q.Timeout)
		defer cancel()
		if q.Op == history.Do {
			ended <- a.node.MultiLock(q.Keys...).Do(ctx, inside, lockOptions(q)...)
			return
		}
		ended <- a.node.Holds(q.Name).Confirm(ctx, q.Owner, q.Keys, q.TTL, func(ctx context.Context, h grid.Hold) error {
			return inside(ctx, h.Fence)
		})
	}()
	select {
	case fence := <-entered:
		r.Fence = int64(fence)
		return nil
	case err := <-ended:
		return err
	}
}

func (a *Agent) onHolds(ctx context.Context, q history.Request, r *history.Reply) (err error) {
	holds := a.node.Holds(q.Name)
	var hold grid.Hold
	switch q.Op {
	case history.Take:
		hold, err = holds.Take(ctx, q.Owner, q.TTL, q.Keys...)
	case history.Replace:
		hold, err = holds.Replace(ctx, q.Owner, q.TTL, q.Keys...)
	case history.ExtendHold:
		hold, err = holds.Extend(ctx, q.Owner, q.TTL, q.Keys...)
	case history.Release:
		err = holds.Release(ctx, q.Owner, q.Keys...)
	default:
		var all []grid.Hold
		if all, err = holds.Of(ctx, q.Owner); err == nil && len(all) == 0 {
			return grid.ErrNotHeld
		} else if err == nil {
			hold = all[0]
		}
	}
	r.Fence, r.Found = int64(hold.Fence), hold.Confirmed
	return err
}

func (a *Agent) onCounter(ctx context.Context, q history.Request, r *history.Reply) (err error) {
	counter := a.node.Counter(q.Keys[0])
	switch q.Op {
	case history.CounterInit:
		r.Found, err = counter.Init(ctx, q.Value)
	case history.CounterGet:
		r.Value, err = counter.Get(ctx)
	case history.CounterSet:
		err = counter.Set(ctx, q.Value)
	case history.CounterAdd:
		r.Value, err = counter.Add(ctx, q.Value)
	case history.CounterTake:
		r.Value, err = counter.Take(ctx, q.Value)
	case history.CounterTakeOnce:
		r.Value, err = counter.TakeOnce(ctx, strconv.FormatInt(q.Old, 10), q.Value)
	case history.CounterSwap:
		r.Found, err = counter.CompareAndSet(ctx, q.Old, q.Value)
	case history.CounterDelete:
		err = counter.Delete(ctx)
	default:
		err = fmt.Errorf("no such call: %q", q.Op)
	}
	return err
}
