package grid

import (
	"context"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
)

// RWLock admits many readers or one writer, in the order in which they ask, so
// readers cannot starve a writer.
type RWLock struct {
	node  *Node
	names []string
}

// RWLock returns the read-write lock of that name. While a name is in use as
// one kind of lock, using it as another is ErrConflict.
func (n *Node) RWLock(name string) *RWLock { return &RWLock{n, []string{name}} }

func (l *RWLock) request(shared bool, wait time.Duration) cpsubsystem.Request {
	return cpsubsystem.Request{Names: l.names, Kind: cpsubsystem.ReadWrite, Shared: shared, MaxWait: wait}
}

// Lock waits to be the only holder.
func (l *RWLock) Lock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, l.request(false, cpsubsystem.Forever), opts)
}

// TryLock is Lock without the wait, or ErrLocked.
func (l *RWLock) TryLock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, l.request(false, 0), opts)
}

// RLock waits for the writers that asked before, and shares the lock with
// other readers.
func (l *RWLock) RLock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, l.request(true, cpsubsystem.Forever), opts)
}

// TryRLock is RLock without the wait, or ErrLocked.
func (l *RWLock) TryRLock(ctx context.Context, opts ...LockOption) (*Lease, error) {
	return l.node.acquire(ctx, l.request(true, 0), opts)
}

// Upgrade waits for the other readers to leave, and exchanges a read lease for
// a write lease with no writer in between. If another reader is already
// upgrading it returns ErrDeadlock at once; unlock, so that the other can go
// on. After any error the read lease is as it was.
func (l *RWLock) Upgrade(ctx context.Context, read *Lease, opts ...LockOption) (*Lease, error) {
	if read == nil {
		return nil, fmt.Errorf("%w: Upgrade of %.200q was given no lease; call RLock first", ErrNotHeld, l.names[0])
	}
	request := l.request(false, cpsubsystem.Forever)
	request.Upgrade = read.held
	return l.node.acquire(ctx, request, opts)
}

// Info describes the lock as it is now.
func (l *RWLock) Info(ctx context.Context) (LockInfo, error) { return l.node.lockInfo(ctx, l.names) }
