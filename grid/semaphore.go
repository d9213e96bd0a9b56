package grid

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
)

// Semaphore shares a number of permits among the members, in the order in which
// they ask. Permits come back when their lease ends.
type Semaphore struct {
	node    *Node
	names   []string
	permits int
}

// Semaphore returns the semaphore of that name. While it is in use, asking with
// another number of permits is ErrConflict.
func (n *Node) Semaphore(name string, permits int) *Semaphore {
	return &Semaphore{n, []string{name}, permits}
}

func (s *Semaphore) request(n int, wait time.Duration) cpsubsystem.Request {
	return cpsubsystem.Request{Names: s.names, Kind: cpsubsystem.Semaphore, Permits: s.permits, Count: n, MaxWait: wait}
}

// Acquire waits for n permits and takes them at once.
func (s *Semaphore) Acquire(ctx context.Context, n int, opts ...LockOption) (*Lease, error) {
	return s.node.acquire(ctx, s.request(n, cpsubsystem.Forever), opts)
}

// TryAcquire is Acquire without the wait, or ErrLocked.
func (s *Semaphore) TryAcquire(ctx context.Context, n int, opts ...LockOption) (*Lease, error) {
	return s.node.acquire(ctx, s.request(n, 0), opts)
}

// Info describes the semaphore as it is now.
func (s *Semaphore) Info(ctx context.Context) (LockInfo, error) { return s.node.lockInfo(ctx, s.names) }
