package imap

import (
	"slices"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
)

// report describes the copy to the publisher of an epoch.
func (r *replica) report(epoch partition.Epoch) partition.Holding {
	r.reported = epoch
	totals := r.store.Totals()
	h := partition.Holding{
		Partition: r.number, Role: r.role, Branch: r.branch, Seq: r.seq, Partial: r.partial,
		Records: totals.Entries + totals.Tombstones,
	}
	if r.role == partition.Follower {
		h.Ties = []uint64{r.tie}
	}
	for _, f := range r.followers {
		if f.refusedAt.IsZero() {
			h.Ties = append(h.Ties, f.tie)
		}
	}
	return h
}

// install gives the copy the role that the table has for it. It reports whether
// the partition goes on here from a copy that may lack acknowledged writes.
func (r *replica) install(table *partition.Table, now int64) (lost bool) {
	if r.epoch >= table.Epoch {
		return false
	}
	placement := &table.Placements[r.number]
	lost = placement.Primary == r.self && (placement.Outdated || placement.Promote && r.leftBehind(table.Members))
	r.epoch, r.want = table.Epoch, placement.Want
	switch {
	case placement.Primary == r.self && placement.Promote:
		if r.role == partition.None || r.partial {
			lost = true
			r.journal.Reset() // part of a journal would pass for all of it
		}
		r.branch, r.partial, r.clock = table.Epoch, false, max(r.clock, table.Clock)
		r.stepUp(now)
		r.progressed.Store(true)
	case placement.Primary == r.self:
		r.dismiss(func(f *follower) bool { return !slices.Contains(placement.Followers, f.id) })
		r.disowned = slices.ContainsFunc(r.followers, func(f *follower) bool { return f.phase >= sealed && !f.refusedAt.IsZero() })
		r.wakeExpirer.raise()
	case slices.Contains(placement.Followers, r.self):
		r.leader = placement.Primary
	case slices.Contains(placement.Strays, r.self) && r.role != partition.None:
		r.stepDown(partition.Stray)
		r.journal.Reset()
		r.wakeMerger.raise()
	default:
		r.drop()
	}
	return lost
}

// leftBehind reports whether writes may have been acknowledged without this copy.
// Nobody tells a follower that a move has let it go, so it assumes that when the
// members that were to replace it are gone.
func (r *replica) leftBehind(members []base.MemberID) bool {
	return r.role == partition.Stray || !slices.ContainsFunc(members, r.want.Has)
}

func (r *replica) stepUp(now int64) {
	r.role, r.leader, r.committed = partition.Primary, 0, r.seq
	clear(r.touched[:])
	r.store.AllowForMissedReads(now)
	r.store.SortByUse()
	r.wake.Store(r.store.Wake())
	r.journal.Lead()
	r.wakeExpirer.raise()
	r.wakeEvictor.raise()
}

func (r *replica) stepDown(role partition.Role) {
	r.abandonWaiters()
	r.role, r.leader, r.followers, r.pausing, r.disowned = role, 0, nil, false, false
	r.wake.Store(store.Never)
	r.journal.Follow()
}

func (r *replica) drop() {
	if r.role == partition.None {
		return
	}
	r.stepDown(partition.None)
	r.seq, r.partial = 0, false
	r.store.Reset()
	r.journal.Reset()
}
