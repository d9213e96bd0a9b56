package group

import (
	"encoding/json"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
)

// seat is the Raft ID of one copy. With DataDir it outlasts the member.
type seat = raft.ServerID

func newSeat() seat { return seat(base.NewMemberID().String()) }

// note is what a member tells all others. It changes only with the group's
// makeup, never with its traffic.
type note struct {
	store.Identity
	Durable  bool `json:"durable,omitempty"`  // it has a DataDir
	Faulty   bool `json:"faulty,omitempty"`   // it cannot keep a copy
	Resigned bool `json:"resigned,omitempty"` // it wants its vote taken
	Heir     bool `json:"heir,omitempty"`     // it has no group, and has seen the last one die out

	// Orphan is the end of its log, while its replica hears from no leader.
	Orphan *position `json:"orphan,omitempty"`
	// Reached is its term meanwhile.
	Reached uint64 `json:"reached,omitempty"`
	// Voters are the committed ones if it leads, and the last known while nobody does.
	Voters []seat `json:"voters,omitempty"`
	// Lost are those of Voters whose members are certainly gone.
	Lost []seat `json:"lost,omitempty"`

	// The rest is set by a leader.
	Leads    uint64          `json:"leads,omitempty"` // its term
	Learners []seat          `json:"learners,omitempty"`
	Cleared  base.Fence      `json:"cleared,omitempty"`  // its fences are above this Floor
	Released []base.MemberID `json:"released,omitempty"` // resigned members that may go
}

// peer is a member in view.
type peer struct {
	id      base.MemberID
	addr    string
	leaving bool
	note
}

// fit reports whether the member could hold a vote for some time to come.
func (p peer) fit() bool { return !p.leaving && !p.Resigned && !p.Faulty }

// census is the members in view, oldest first, this one included.
type census []peer

func takeCensus(members []membership.Member) census {
	c := make(census, 0, len(members))
	for _, member := range members {
		p := peer{id: member.ID, addr: member.Addr, leaving: member.Leaving}
		if json.Unmarshal(member.Note, &p.note) == nil && p.Seat != "" {
			c = append(c, p)
		}
	}
	return c
}

// with returns the census with p in place of the member of its ID.
func (c census) with(p peer) census {
	c = slices.Clone(c)
	if i := slices.IndexFunc(c, func(q peer) bool { return q.id == p.id }); i >= 0 {
		c[i] = p
	}
	return c
}

func (c census) where(keep func(peer) bool) census {
	return slices.DeleteFunc(slices.Clone(c), func(p peer) bool { return !keep(p) })
}

func (c census) all(holds func(peer) bool) bool {
	return !slices.ContainsFunc(c, func(p peer) bool { return !holds(p) })
}

func (c census) in(group uint64) census {
	return c.where(func(p peer) bool { return p.Group == group })
}

// at finds the member in a seat. Of two with copies of one DataDir, the older has it.
func (c census) at(s seat) (peer, bool) {
	if i := slices.IndexFunc(c, func(p peer) bool { return p.Seat == s }); i >= 0 {
		return c[i], true
	}
	return peer{}, false
}

// present returns the members that can vote in those seats.
func (c census) present(seats []seat) census {
	var found census
	for _, s := range seats {
		if p, ok := c.at(s); ok && !p.Faulty {
			found = append(found, p)
		}
	}
	return found
}

// leader is the member that claims the group's latest term, or the zero peer.
func (c census) leader(group uint64) peer {
	var leader peer
	for _, p := range c {
		if p.Group == group && p.Leads > leader.Leads {
			leader = p
		}
	}
	return leader
}

// floor is the highest fence that any of the members brought from another group.
func (c census) floor() base.Fence {
	var floor base.Fence
	for _, p := range c {
		floor = max(floor, p.Floor)
	}
	return floor
}

func (c census) routes() map[seat]base.MemberID {
	routes := make(map[seat]base.MemberID, len(c))
	for _, p := range slices.Backward(c) {
		routes[p.Seat] = p.id
	}
	return routes
}

func majority(voters int) int { return voters/2 + 1 }
