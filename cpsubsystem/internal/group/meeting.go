package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
)

// A group without a leader gets this long, after it meets a younger one that
// has, to show that it was only electing.
const meetingPatience = 3 * time.Second

// compareRank orders groups, the winner first: the older, but a recovered group
// before the one that the operator gave up.
func compareRank(a, b store.Lineage) int {
	return cmp.Or(cmp.Compare(a.Born, b.Born), cmp.Compare(b.Generation, a.Generation), cmp.Compare(a.Group, b.Group))
}

// rival returns the best other group that has a leader, which shows that it has
// a majority. One whose leader is going may be about to end.
func (c census) rival(own uint64) (store.Lineage, bool) {
	leaders := c.where(func(p peer) bool { return p.Leads > 0 && p.Group != own && !p.Resigned })
	if len(leaders) == 0 {
		return store.Lineage{}, false
	}
	return slices.MinFunc(leaders, func(a, b peer) int { return compareRank(a.Lineage, b.Lineage) }).Lineage, true
}

// groupToJoin returns the group that self should move to, if any. leaderless is
// how long it has seen a rival but no leader of its own.
func groupToJoin(self peer, c census, leaderless time.Duration) (store.Lineage, bool) {
	rival, found := c.rival(self.Group)
	if self.Group == 0 {
		for _, p := range c {
			if p.Group != 0 && (slices.Contains(p.Voters, self.Seat) || slices.Contains(p.Learners, self.Seat)) {
				return p.Lineage, true
			}
		}
		return rival, found
	}
	// The leader moves first, so that a group decides in one place and its last
	// fence is known before any of its members uses the winner.
	if leader := c.leader(self.Group); !found || leader.id != 0 && leader.id != self.id {
		return rival, false
	}
	return rival, compareRank(rival, self.Lineage) < 0 || leaderless >= meetingPatience
}

// vigil is kept by a member that joined a grid whose group has no leader. If
// that group dies out for certain, a new one may take its place.
type vigil struct {
	seen    map[base.MemberID]seat // every member, until it is gone
	lost    map[seat]bool
	voters  []seat // as the group's last members knew them
	sawIt   bool
	durable bool // it may come back from a DataDir
}

// watch takes in a census, and reports whether the group has died out.
func (v *vigil) watch(c census, gone func(base.MemberID) bool) bool {
	if v.seen == nil {
		v.seen, v.lost = map[base.MemberID]seat{}, map[seat]bool{}
	}
	var voters []seat
	for _, p := range c {
		v.seen[p.id] = p.Seat
		if p.Group != 0 {
			v.sawIt, v.durable = true, v.durable || p.Durable
			voters = append(voters, p.Voters...)
		}
		for _, s := range p.Lost {
			v.lost[s] = true
		}
	}
	if voters != nil {
		v.voters = voters
	}
	for id, s := range v.seen {
		if gone(id) && !slices.ContainsFunc(c, func(p peer) bool { return p.id == id }) {
			delete(v.seen, id)
			v.lost[s] = true
		}
	}
	noneSilent := len(v.seen) == len(c) && !slices.ContainsFunc(v.voters, func(s seat) bool { return !v.lost[s] })
	return v.sawIt && !v.durable && noneSilent && len(c.in(0)) == len(c)
}
