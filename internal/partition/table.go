package partition

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/filbertgrid/filbert/internal/base"
)

// Count is the number of partitions. A partition's number fits a byte.
const Count = 256

// Of is the partition of key, in every map.
func Of(key string) int { return int(xxhash.Sum64String(key) % Count) }

// Epoch names one table: a count, and part of its publisher's ID, so that the
// sides of a split do not use the same one.
type Epoch uint64

// Next is an epoch of publisher's that is above e.
func (e Epoch) Next(publisher base.MemberID) Epoch {
	return (e>>32+1)<<32 | Epoch(uint32(publisher))
}

// Pair is a primary and its backup. A grid of one has no backup.
type Pair struct{ Primary, Backup base.MemberID }

// Has reports whether id is one of the two.
func (p Pair) Has(id base.MemberID) bool { return p.Primary == id || p.Backup == id }

// Placement says where one partition is, and where its primary is to take it.
// A member that it does not name drops its copy.
type Placement struct {
	// Pair is the present state. Its Backup is the follower with a complete copy.
	Pair
	// Promote has Primary begin a new branch from whatever it holds.
	Promote bool
	// Outdated says that members went on without every copy that is now within reach.
	Outdated bool
	// Followers go on receiving the primary's changes.
	Followers []base.MemberID
	// Strays hold another branch, which they merge into the primary's.
	Strays []base.MemberID
	Want   Pair
}

// Settled reports that the partition has its copies and nothing is left to do.
func (p *Placement) Settled() bool {
	return p.Pair == p.Want && !p.Promote && len(p.Strays) == 0 &&
		!slices.ContainsFunc(p.Followers, func(id base.MemberID) bool { return id != p.Backup })
}

// Table is the plan for one side of the grid. It never changes once published.
type Table struct {
	Epoch Epoch
	// Members are those it was planned with, oldest first: the first published it.
	Members []base.MemberID
	// Owners are the members that are to hold partitions.
	Owners []base.MemberID
	// Missing are former members that may return with old copies, each with the
	// time in Unix nanoseconds at which it was first missed.
	Missing map[base.MemberID]int64
	// Clock is the highest version that the members have seen. A partition that
	// begins empty counts on from it, however slow its primary's wall clock.
	Clock base.Version
	// First marks a new grid, whose empty partitions are no loss.
	First      bool
	Placements [Count]Placement
}

// Unsettled counts the partitions that have work left.
func (t *Table) Unsettled() int {
	n := 0
	for p := range t.Placements {
		if !t.Placements[p].Settled() {
			n++
		}
	}
	return n
}
