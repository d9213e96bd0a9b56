package partition

import (
	"cmp"
	"math"
	"slices"

	"github.com/filbertgrid/filbert/internal/base"
)

// Role is what a member does with its copy of a partition. Of two copies, the
// one with the higher role makes the better primary.
type Role uint8

// The roles.
const (
	None     Role = iota
	Stray         // holds a branch that lost, until it has merged it
	Follower      // receives a primary's changes
	Primary
)

// Holding is one member's copy of one partition.
type Holding struct {
	Partition uint8
	Role      Role
	// Branch is the epoch of the promotion that this copy descends from. Within
	// a branch there is one history of changes, and Seq is the place in it.
	Branch  Epoch
	Seq     uint64
	Partial bool
	Records int
	// Ties are the tokens that tie a primary to each follower, or a follower to
	// its primary. A tie holds only if both ends report it.
	Ties []uint64
}

// Report is what one member holds, at a moment when no partition changes hands.
type Report struct {
	Member   base.MemberID
	Leaving  bool
	Holdings []Holding
	Policies uint64       // a digest of its configuration of maps
	Clock    base.Version // the highest version that it has seen
	// Known are the members of its last table and those missing from it, each with
	// the time since when it is missing, or else the latest time. Empty if it has had no table.
	Known map[base.MemberID]int64
}

// Present is the time in Known of a member that is not missing.
const Present = math.MaxInt64

// lostOne reports whether a member of r's last table is not among these.
func (r *Report) lostOne(members []base.MemberID) bool {
	for id, since := range r.Known {
		if since == Present && !slices.Contains(members, id) {
			return true
		}
	}
	return false
}

// wentOnWithout reports whether r's last table had given up on the members of all the complete copies.
func (r *Report) wentOnWithout(copies []replica) bool {
	return !slices.ContainsFunc(copies, func(c replica) bool {
		since, known := r.Known[c.member]
		return !c.Partial && (!known || since == Present)
	})
}

type replica struct {
	*Holding
	member base.MemberID
}

// Plan places every partition on the members that reported, oldest first.
// While the owners stay the same it keeps the aims of previous, which may be
// nil, so that no move under way is wasted.
func Plan(epoch Epoch, reports []Report, previous *Table) *Table {
	t := &Table{Epoch: epoch}
	var copies [Count][]replica
	for _, report := range reports {
		t.Members, t.Clock = append(t.Members, report.Member), max(t.Clock, report.Clock)
		if !report.Leaving {
			t.Owners = append(t.Owners, report.Member)
		}
		for i := range report.Holdings {
			h := &report.Holdings[i]
			copies[h.Partition] = append(copies[h.Partition], replica{h, report.Member})
		}
	}
	if len(t.Owners) == 0 {
		t.Owners = t.Members
	}
	var wants [Count]Pair
	bereft := slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return !r.lostOne(t.Members) })
	for p := range t.Placements {
		t.Placements[p] = place(copies[p])
		t.Placements[p].Outdated = slices.ContainsFunc(bereft, func(r Report) bool { return r.wentOnWithout(copies[p]) })
		wants[p] = t.Placements[p].Pair
	}
	if previous != nil && slices.Equal(previous.Owners, t.Owners) {
		for p := range wants {
			wants[p] = previous.Placements[p].Want
		}
	} else {
		balance(&wants, t.Owners)
	}
	for p := range t.Placements {
		placement := &t.Placements[p]
		if placement.Want = wants[p]; placement.Primary == 0 {
			placement.Primary, placement.Promote = wants[p].Primary, true
		}
	}
	return t
}

// place picks a partition's primary from its copies, and keeps the best copy of
// every other branch to be merged.
func place(copies []replica) Placement {
	if len(copies) == 0 {
		return Placement{}
	}
	complete := map[Epoch]int{}
	for _, c := range copies {
		if !c.Partial {
			complete[c.Branch]++
		}
	}
	// Of two equal copies a follower is the better to promote. But the better to
	// merge is a stray, which may have been primary and so know what was read.
	byRole := func(a, b replica) int { return cmp.Compare(b.Role, a.Role) }
	if slices.ContainsFunc(copies, func(c replica) bool { return c.standing() == Primary }) {
		byRole = func(a, b replica) int { return cmp.Compare(a.Role, b.Role) }
	}
	slices.SortStableFunc(copies, func(a, b replica) int {
		if order := cmp.Compare(b.tier(), a.tier()); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(complete[b.Branch], complete[a.Branch]), cmp.Compare(b.Branch, a.Branch),
			cmp.Compare(b.Seq, a.Seq), byRole(a, b))
	})
	var heads []replica // the best of each branch
	for _, c := range copies {
		if len(heads) == 0 || c.Role == Primary ||
			!c.Partial && !slices.ContainsFunc(heads, func(head replica) bool { return head.Branch == c.Branch }) {
			heads = append(heads, c)
		}
	}
	// Callers see the winner's data until the rest is merged, so a side that began empty should not win.
	winner := slices.MaxFunc(heads, func(a, b replica) int {
		return cmp.Or(cmp.Compare(a.standing(), b.standing()), cmp.Compare(complete[a.Branch], complete[b.Branch]), cmp.Compare(a.Records, b.Records))
	})
	placement := Placement{Primary: winner.member, Promote: winner.Role != Primary}
	for _, c := range copies {
		switch {
		case c == winner:
		case slices.Contains(heads, c):
			placement.Strays = append(placement.Strays, c.member)
		case c.follows(winner):
			placement.Followers = append(placement.Followers, c.member)
			if !c.Partial && placement.Backup == 0 {
				placement.Backup = c.member
			}
		}
	}
	return placement
}

func (r replica) standing() Role {
	if r.Partial {
		return None
	}
	return r.Role
}

// tier counts a stray as a follower: it may have gone on without a follower of its branch.
func (r replica) tier() Role {
	if r.standing() == Stray {
		return Follower
	}
	return r.standing()
}

func (r replica) follows(primary replica) bool {
	return r.Role == Follower && primary.Role == Primary && len(r.Ties) == 1 && slices.Contains(primary.Ties, r.Ties[0])
}
