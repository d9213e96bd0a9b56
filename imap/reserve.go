package imap

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
)

// A bound entry is removed in two steps, its lock first. So that its version
// cannot change between them, the first step reserves it, and writes to its
// value wait. A reservation is a claim with this fence and no member: loads
// pass over it, and the removal overtakes it.
const reserving base.Fence = 2

// RemoveVersion is Remove for one version: ErrConflict for any other, and
// ErrNotFound for none. A bound entry is reserved and handed to free, which is
// to release its lock and remove it.
func (e *Engine) RemoveVersion(ctx context.Context, name, key string, version base.Version, free func(Bound) error) error {
	q := Write{IfVersion: version}.request(opRemove, name, key, nil)
	q.number = rand.Int64() | 1
	_, err := e.doKey(ctx, &q)
	if err == nil {
		return nil
	}
	claim := keyed(opEndClaim, name, key)
	claim.number = q.number
	giveBack := errors.Is(err, base.ErrUnknownOutcome)
	if found, isBound := errors.AsType[*BoundError](err); isBound {
		defer e.keepClaim(claim)()
		err = free(found.Bound)
		// If the lock may yet be freed, the reservation is left to lapse.
		giveBack = err != nil && !errors.Is(err, base.ErrUnknownOutcome)
	}
	if giveBack {
		e.router.tell(&claim)
	}
	return err
}

// reserve answers a request to remove a bound entry.
func (r *replica) reserve(a *access, q *incoming, entry *store.Record, out *result) {
	if token := base.Version(q.number); token != 0 {
		if r.reserved(a, entry) {
			out.status = statusBusy
			return
		}
		r.change(a, 0, entry, &store.Record{
			Kind: store.Claim, Key: q.key, Version: token, Fence: reserving, Deadline: store.After(a.now, claimLease),
		})
	}
	refuseBound(entry, out)
}

func (r *replica) reserved(a *access, entry *store.Record) bool {
	if entry.Kind != store.Bound {
		return false
	}
	claim := r.store.FindClaim(a.name, entry.Key)
	return claim.Fence == reserving && claim.Deadline > a.now
}
