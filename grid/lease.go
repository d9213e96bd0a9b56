package grid

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
)

// Lease is one grant of a lock or a semaphore. Any goroutine may use it.
type Lease struct {
	node *Node
	held *cpsubsystem.Lease
}

// Fence numbers this grant.
func (l *Lease) Fence() Fence { return Fence(l.held.Fence()) }

// Context ends when the lease is unlocked or lost, with a cause that wraps
// ErrNotHeld. It ends before the grid can time the lease out, even on a member
// that is cut off, and its Err reads the clock. Only the fence protects against
// a pause that begins after that check.
func (l *Lease) Context() context.Context { return l.held.Context() }

// Extend makes the lease end d from now, be that sooner or later than before.
// A renewed lease becomes a fixed one. It returns ErrNotHeld once the lease has
// ended.
func (l *Lease) Extend(ctx context.Context, d time.Duration) error {
	change, err := l.held.Extend(ctx, d)
	l.node.holds.Show(ctx, change)
	return err
}

// Unlock releases the lock, or returns ErrNotHeld if the lease had ended. It
// works with a ctx that has already ended, as under defer, and then waits for
// up to a second. After ErrUnknownOutcome the release goes on by itself.
func (l *Lease) Unlock(ctx context.Context) error {
	change, err := l.held.Unlock(ctx)
	l.node.holds.Show(ctx, change)
	return err
}
