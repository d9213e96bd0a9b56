package grid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/internal/base"
)

// Fence numbers a grant of a lock, and a later grant has a higher one. A
// database that keeps the highest fence it has seen can refuse a holder that
// was paused past its lease. It fits a SQL BIGINT and a JavaScript number.
type Fence int64

// FencedLock is an exclusive lock on one name, or on several at once. A lock
// that is free takes no memory, so use as many names as you like.
type FencedLock struct {
	node  *Node
	names []string
}

// FencedLock returns the lock of that name.
func (n *Node) FencedLock(name string) *FencedLock { return &FencedLock{n, []string{name}} }

// MultiLock returns a lock that takes all of names or none, under one fence.
// Their order does not matter, and cannot cause a deadlock.
func (n *Node) MultiLock(names ...string) *FencedLock { return &FencedLock{n, slices.Clone(names)} }

// Lock waits for the lock, first come first served, for as long as ctx and
// MaxWait allow. The lease lasts until it is unlocked or this member is lost,
// unless ExpireAfter is given.
func (l *FencedLock) Lock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, cpsubsystem.Request{Names: l.names, MaxWait: cpsubsystem.Forever}, opts)
}

// TryLock is Lock without the wait: it returns ErrLocked if someone has the
// lock or is waiting for it.
func (l *FencedLock) TryLock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, cpsubsystem.Request{Names: l.names}, opts)
}

// Do locks, runs fn, and unlocks when fn has returned or panicked. fn's context
// ends with ctx or with the lease, and has a fixed lease's end as its Deadline.
// Do returns fn's result even if the unlock has to follow later, and Shutdown
// waits for it.
func (l *FencedLock) Do(ctx context.Context, fn func(context.Context, Fence) error, opts ...LockOption) error {
	request := cpsubsystem.Request{Names: l.names, MaxWait: cpsubsystem.Forever}
	if err := applyLockOptions(&request, opts); err != nil {
		return err
	}
	if fn == nil {
		return errors.New("filbert: Do needs a function to run")
	}
	return l.node.cp.Do(ctx, request, func(ctx context.Context, fence base.Fence) error { return fn(ctx, Fence(fence)) })
}

// Unlock releases the grant with that fence, from any goroutine or member, and
// returns ErrNotHeld for any other fence. It releases all the names of a
// MultiLock, and the latest entry into a reentrant lock.
func (l *FencedLock) Unlock(ctx context.Context, fence Fence) error {
	change, err := l.node.cp.Unlock(ctx, l.names, base.Fence(fence))
	l.node.holds.Show(ctx, change)
	return err
}

// LockInfo describes a lock. Where it has several holders, Fence, Owner and
// Expires are those of the latest.
type LockInfo struct {
	Locked  bool
	Fence   Fence
	Owner   string    // as given to Reentrant, or the holder of a hold, or else the ID of the member that took it
	Expires time.Time // zero while it is renewed
	Holders int       // readers, grants of a semaphore, or entries into a reentrant lock
	Waiters int
}

// Info describes the lock as it is now. For a MultiLock that is the first of
// its names that is taken.
func (l *FencedLock) Info(ctx context.Context) (LockInfo, error) {
	return l.node.lockInfo(ctx, l.names)
}

func (n *Node) lockInfo(ctx context.Context, names []string) (LockInfo, error) {
	found, err := n.cp.Info(ctx, names)
	info := LockInfo{
		Locked: found.Holders > 0, Fence: Fence(found.Fence), Owner: found.Owner, Expires: found.Expires,
		Holders: found.Holders, Waiters: found.Waiters,
	}
	if info.Locked && info.Owner == "" {
		info.Owner = found.Member.String()
	}
	return info, err
}

// LockOption changes how a lock or a semaphore is taken.
type LockOption struct {
	kind     lockOptionKind
	duration time.Duration
	owner    string
}

type lockOptionKind uint8

const (
	expireAfter lockOptionKind = iota + 1
	maxWait
	reentrant
)

// ExpireAfter gives a fixed lease of d from the grant, which outlives this
// member. Without it the lease is renewed for as long as the member lives.
func ExpireAfter(d time.Duration) LockOption { return LockOption{kind: expireAfter, duration: d} }

// MaxWait gives up with ErrLocked if the lock is still taken after d.
func MaxWait(d time.Duration) LockOption { return LockOption{kind: maxWait, duration: d} }

// Reentrant lets the same owner lock again, from any goroutine or member. Each
// time it gets a Lease of its own with the same fence, and the lock is free
// when all have ended.
func Reentrant(owner string) LockOption { return LockOption{kind: reentrant, owner: owner} }

func applyLockOptions(r *cpsubsystem.Request, opts []LockOption) error {
	longest := r.MaxWait // 0 for the calls that never wait
	for _, o := range opts {
		switch o.kind {
		case expireAfter:
			if r.TTL = o.duration; r.TTL <= 0 {
				return fmt.Errorf("filbert: ExpireAfter(%v) for %.200q would be over at once; give a positive duration", r.TTL, r.Names)
			}
		case maxWait:
			r.MaxWait = min(max(o.duration, 0), longest)
		case reentrant:
			if r.Owner = o.owner; r.Owner == "" {
				return fmt.Errorf("filbert: Reentrant for %.200q needs an owner, such as the ID of a request", r.Names)
			}
		}
	}
	return nil
}

func (n *Node) acquire(ctx context.Context, r cpsubsystem.Request, opts []LockOption) (*Lease, error) {
	if err := applyLockOptions(&r, opts); err != nil {
		return nil, err
	}
	held, err := n.cp.Acquire(ctx, r)
	if err != nil {
		return nil, err
	}
	return &Lease{n, held}, nil
}
