package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Report describes the grid. It works before there is one, and with no quorum.
func (c *Client) Report(ctx context.Context) (Report, error) {
	report, err := ask[Report](ctx, c, methodReport, nothing{})
	if err == nil {
		c.learn(report)
	}
	return report, err
}

// Get reads an entry.
func (c *Client) Get(ctx context.Context, k Key) (Entry, error) {
	return ask[Entry](ctx, c, methodGet, k)
}

// Put writes an entry.
func (c *Client) Put(ctx context.Context, w Write) error { return tell(ctx, c, methodPut, w) }

// Remove reports whether there was an entry.
func (c *Client) Remove(ctx context.Context, k Key) (bool, error) {
	return ask[bool](ctx, c, methodRemove, k)
}

// Scan streams the entries under a prefix, in no order and in batches as they
// arrive. patience bounds the wait for each.
func (c *Client) Scan(ctx context.Context, prefix Key, patience time.Duration) iter.Seq2[[]Entry, error] {
	return follow[Entry](ctx, c, methodScan, prefix, patience)
}

// Watch streams the changes under a prefix, until ctx or the connection ends.
func (c *Client) Watch(ctx context.Context, prefix Key) iter.Seq2[[]Event, error] {
	return follow[Event](ctx, c, methodWatch, prefix, 1<<63-1)
}

// Locks lists held locks by name.
func (c *Client) Locks(ctx context.Context, q LockQuery) (LockPage, error) {
	return ask[LockPage](ctx, c, methodLocks, q)
}

// Lock describes one lock, held or free.
func (c *Client) Lock(ctx context.Context, name Text) (Lock, error) {
	return ask[Lock](ctx, c, methodLock, name)
}

// Acquire takes a lock. When the connection breaks the wait is cancelled, but a
// lease stays until it runs out, since the client may still be at work.
func (c *Client) Acquire(ctx context.Context, claim Claim) (base.Fence, error) {
	return ask[base.Fence](ctx, c, methodAcquire, claim)
}

// Renew prolongs a lease, through any member.
func (c *Client) Renew(ctx context.Context, r Renewal) error { return tell(ctx, c, methodRenew, r) }

// Unlock ends a grant.
func (c *Client) Unlock(ctx context.Context, g Grant) error { return tell(ctx, c, methodUnlock, g) }

// Recover replaces a majority that is gone for good.
func (c *Client) Recover(ctx context.Context) (Recovery, error) {
	return ask[Recovery](ctx, c, methodRecover, nothing{})
}

func ask[A, Q any](ctx context.Context, c *Client, m transport.Method, body Q) (A, error) {
	conn, err := c.connection(ctx)
	if err != nil {
		var none A
		return none, err
	}
	q := question[Q]{Body: body}
	if deadline, bounded := ctx.Deadline(); bounded {
		q.Within = max(time.Until(deadline)/10*9, 1)
	}
	return call[A](ctx, conn, m, q)
}

func tell[Q any](ctx context.Context, c *Client, m transport.Method, body Q) error {
	_, err := ask[nothing](ctx, c, m, body)
	return err
}

func call[A, Q any](ctx context.Context, conn *connection, m transport.Method, q Q) (A, error) {
	a, err := transport.CallJSON[A](ctx, conn, m, q)
	switch {
	case errors.Is(err, transport.ErrNotSent):
		err = fmt.Errorf("%w: member %v: %w", base.ErrUnavailable, conn.addr, err)
	case errors.Is(err, transport.ErrNoAnswer) && ctx.Err() != nil:
		err = fmt.Errorf("%w: member %v did not answer in time: %w", base.ErrUnknownOutcome, conn.addr, ctx.Err())
	case errors.Is(err, transport.ErrNoAnswer):
		err = fmt.Errorf("%w: the connection to member %v broke", base.ErrUnknownOutcome, conn.addr)
	}
	return a, err
}

// follow pulls a feed over a connection of its own, whose end frees the feed.
func follow[T any](ctx context.Context, c *Client, m transport.Method, prefix Key, patience time.Duration) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		own := c.sibling()
		defer own.Close()
		conn, err := own.connection(ctx)
		if err == nil {
			_, err = call[nothing](ctx, conn, m, prefix)
		}
		for err == nil {
			var p page[T]
			waiting, cancel := context.WithTimeout(ctx, patience)
			p, err = call[page[T]](waiting, conn, methodNext, nothing{})
			cancel()
			if err == nil && (p.End || !yield(p.Items, nil)) {
				return
			}
		}
		yield(nil, err)
	}
}
