package grid

import (
	"context"

	"github.com/filbertgrid/filbert/cpsubsystem"
)

// Counter is an int64 that is decided by a majority, as locks are: for stock,
// coupons and sequence numbers. One that does not exist reads as 0.
type Counter struct{ counter cpsubsystem.Counter }

// Counter returns the counter of that name.
func (n *Node) Counter(name string) *Counter { return &Counter{n.cp.Counter(name)} }

// Init creates the counter with v, unless it exists. A counter at 0 exists, so
// calling Init at every start does not restock it.
func (c *Counter) Init(ctx context.Context, v int64) (created bool, err error) {
	return c.counter.Init(ctx, v)
}

// Get reads the counter.
func (c *Counter) Get(ctx context.Context) (int64, error) { return c.counter.Get(ctx) }

// Set makes the counter v.
func (c *Counter) Set(ctx context.Context, v int64) error { return c.counter.Set(ctx, v) }

// Add adds delta and returns the sum, or ErrTooLarge if that would overflow.
func (c *Counter) Add(ctx context.Context, delta int64) (int64, error) {
	return c.counter.Add(ctx, delta)
}

// Take subtracts n and returns what is left. If there is less than n it takes
// nothing and returns ErrExhausted.
func (c *Counter) Take(ctx context.Context, n int64) (int64, error) { return c.counter.Take(ctx, n) }

// TakeOnce is Take, at most once for each id, so it is safe to repeat after
// ErrUnknownOutcome. A repeat returns what the first call did, or ErrConflict
// if n differs. The ids are kept until Delete.
func (c *Counter) TakeOnce(ctx context.Context, id string, n int64) (int64, error) {
	return c.counter.TakeOnce(ctx, id, n)
}

// CompareAndSet makes the counter next if it is old, and reports whether it did.
func (c *Counter) CompareAndSet(ctx context.Context, old, next int64) (bool, error) {
	return c.counter.CompareAndSet(ctx, old, next)
}

// Delete removes the counter, and the ids that TakeOnce has seen.
func (c *Counter) Delete(ctx context.Context) error { return c.counter.Delete(ctx) }
