package imap

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
)

// A claim ends with its load, or when its member is gone. Its lease is for the
// case that the message which ends it is lost.
const (
	claimLease   = 8 * time.Second
	claimRenewal = 2 * time.Second
)

// GetOrLoad returns a key's value, or else loads and stores it. The grid runs
// one load at a time per key, and a write or removal meanwhile wins over it. A
// loaded value is returned even if it could not be stored.
func (e *Engine) GetOrLoad(ctx context.Context, name, key string, ttl time.Duration, load func(context.Context) ([]byte, error)) ([]byte, error) {
	claim := keyed(opClaim, name, key)
	claim.number = rand.Int64()
	a, err := e.doKey(ctx, &claim)
	if err == nil && a.status == statusOK {
		return present(a.value), nil
	}
	end, ended := claim, false
	end.op = opEndClaim
	defer func() {
		if !ended {
			e.router.tell(&end)
		}
	}()
	if err != nil {
		return nil, err
	}
	defer e.keepClaim(claim)()
	value, err := load(ctx)
	fill := end
	if err == nil && len(value) <= base.MaxValueBytes {
		fill.flags, fill.value, fill.ttl = loaded, value, ttl
	}
	_, endErr := e.router.do(ctx, &fill)
	ended = endErr == nil
	return value, err
}

// keepClaim renews a claim until stop. A renewal that comes after its end does nothing.
func (e *Engine) keepClaim(claim outgoing) (stop func()) {
	keeping, stop := context.WithCancel(e.member.ctx)
	claim.op = opRenewClaim
	go func() {
		for sleep(keeping, claimRenewal) {
			e.router.tell(&claim)
		}
	}()
	return stop
}

// A claim is kept as a record, so that it lasts through moves and failover. Its
// version is the loader's token, its renewal the loader's member, and its fence
// is overtaken once the key has been written or removed.
const overtaken base.Fence = 1

func (r *replica) serveLoad(a *access, q *incoming, from base.MemberID, entry *store.Record, out *result) {
	if q.op == opClaim {
		if r.get(a, entry, out); out.status == statusOK {
			return
		}
	}
	claim := r.store.FindClaim(a.name, q.key)
	own := claim.Kind == store.Claim && claim.Version == base.Version(q.number)
	switch {
	case own && q.op == opEndClaim:
		claim.Deadline = 0
		r.change(a, 0, entry, &claim)
		if q.flags&loaded != 0 && claim.Fence != overtaken && !entry.Live() {
			r.put(a, q, entry, out)
		}
		return
	case own:
	case q.op != opClaim:
		return
	case claim.Deadline > a.now && slices.Contains(r.table.Load().Members, base.MemberID(claim.Renewal)):
		out.status = statusLoading
		return
	default:
		claim = store.Record{Kind: store.Claim, Key: q.key, Version: base.Version(q.number), Renewal: uint64(from)}
	}
	claim.Deadline = store.After(a.now, claimLease)
	r.change(a, 0, entry, &claim)
	out.status = statusClaimed
}

// overtakeLoad keeps a load that is under way from storing what may now be stale.
func (r *replica) overtakeLoad(a *access, key []byte) {
	if r.store.Totals().Claims == 0 {
		return
	}
	if claim := r.store.FindClaim(a.name, key); claim.Kind == store.Claim && claim.Fence != overtaken {
		claim.Fence = overtaken
		r.change(a, 0, &claim, &claim)
	}
}
