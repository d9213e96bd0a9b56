package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Agent makes calls on one member.
type Agent struct {
	node *grid.Node
	emit func(history.Event)

	mu      sync.Mutex
	handles map[int]*handle
}

// New returns the agent of node. emit has returned before an event counts as handled.
func New(node *grid.Node, emit func(history.Event)) *Agent {
	return &Agent{node: node, emit: emit, handles: map[int]*handle{}}
}

// Do makes one call.
func (a *Agent) Do(q history.Request) history.Reply {
	var r history.Reply
	err := a.dispatch(q, &r)
	if r.Outcome = outcome(err); !r.Answered() {
		r.Error = err.Error()
	}
	return r
}

func (a *Agent) dispatch(q history.Request, r *history.Reply) error {
	if q.Op == history.Do || q.Op == history.Confirm {
		return a.begin(q, r)
	}
	ctx, cancel := context.WithTimeout(context.Background(), q.Timeout)
	defer cancel()
	switch q.Op {
	case history.Get, history.Put, history.PutIfAbsent, history.PutIfVersion, history.Incr, history.Remove, history.Scan:
		return a.onMap(ctx, q, r)
	case history.Listen, history.Consume:
		return a.subscribe(q)
	case history.Lock, history.ReadLock, history.WriteLock, history.Acquire, history.Upgrade:
		return a.acquire(ctx, q, r)
	case history.Extend, history.Unlock, history.Probe, history.Finish:
		return a.onHandle(ctx, q)
	case history.UnlockFence:
		return a.node.MultiLock(q.Keys...).Unlock(ctx, grid.Fence(q.Fence))
	case history.Info:
		info, err := a.node.FencedLock(q.Keys[0]).Info(ctx)
		r.Found, r.Fence = info.Locked || info.Waiters > 0, int64(info.Fence)
		return err
	case history.Take, history.Replace, history.ExtendHold, history.Release, history.Of:
		return a.onHolds(ctx, q, r)
	case history.Status:
		return a.status(ctx, r)
	case history.Usage:
		return a.usage(r)
	default:
		return a.onCounter(ctx, q, r)
	}
}

// In this order: an unknown outcome also wraps its cause.
var outcomes = []struct {
	err     error
	outcome history.Outcome
}{
	{nil, history.OK},
	{grid.ErrUnknownOutcome, history.Unknown},
	{grid.ErrNotFound, history.NotFound},
	{grid.ErrConflict, history.Conflict},
	{grid.ErrLocked, history.Locked},
	{grid.ErrNotHeld, history.NotHeld},
	{grid.ErrDeadlock, history.Deadlock},
	{grid.ErrExhausted, history.Exhausted},
	{errDeclined, history.Conflict},
	{grid.ErrUnavailable, history.NoEffect},
	{grid.ErrClosed, history.NoEffect},
	{context.DeadlineExceeded, history.NoEffect},
}

func outcome(err error) history.Outcome {
	for _, o := range outcomes {
		if errors.Is(err, o.err) {
			return o.outcome
		}
	}
	return history.Unexpected
}

// status fails unless the grid is Safe. Reply.Found says that the member is ready.
func (a *Agent) status(ctx context.Context, r *history.Reply) error {
	if err := a.node.Healthy(); err != nil {
		return err
	}
	status, err := a.node.Status(ctx)
	if err != nil {
		return err
	}
	r.Found, r.Self, r.Leader = true, a.node.Addr(), status.Leader
	for _, m := range status.Members {
		r.Members = append(r.Members, m.ID)
	}
	if !status.Safe {
		return fmt.Errorf("%w: %s", grid.ErrUnavailable, strings.Join(status.Problems, "; "))
	}
	return nil
}

func (a *Agent) usage(r *history.Reply) error {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	r.Entries = map[string]int64{
		"heap": int64(memory.HeapAlloc), "goroutines": int64(runtime.NumGoroutine()), "descriptors": int64(len(descriptors)),
		"journals": a.node.Stats().Listeners.JournalBytes,
	}
	return err
}
