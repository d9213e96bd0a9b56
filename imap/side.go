package imap

import (
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
)

// Members learn of a change at different moments. Only a refusal that outlasts
// the difference means that the other will not work with this one.
const lastingRefusal = 3 * time.Second

// side is the members that this one makes tables with. Where some links are
// down, it sees members that follow a publisher it cannot reach, or that leave
// it out. It shuns those, and carries on as one side of a split.
type side struct {
	self     base.MemberID
	members  []base.MemberID // oldest first; empty until this member has joined
	seen     []base.MemberID // the view's
	mesh     []base.MemberID
	shunned  map[base.MemberID]bool
	refusing map[base.MemberID]time.Time
}

func idsOf(members []membership.Member) []base.MemberID {
	ids := make([]base.MemberID, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	return ids
}

// update reports whether the side has changed.
func (s *side) update(view *membership.View) bool {
	if seen := idsOf(view.Members); !slices.Equal(seen, s.seen) {
		s.seen = seen
		clear(s.shunned)
		clear(s.refusing)
	}
	s.mesh = idsOf(view.Mesh)
	before := s.members
	s.members = slices.DeleteFunc(slices.Clone(s.seen), func(id base.MemberID) bool {
		return id != s.self && (s.shunned[id] || !slices.Contains(s.mesh, id))
	})
	return !slices.Equal(before, s.members)
}

// follows reports whether a claim from publisher is to be heeded, as it is also
// from an older member that was shunned and now wants this one.
func (s *side) follows(publisher base.MemberID) bool {
	if len(s.members) == 0 {
		return false
	}
	if s.shunned[publisher] && slices.Index(s.seen, publisher) < slices.Index(s.seen, s.members[0]) {
		clear(s.shunned)
		return slices.Contains(s.mesh, publisher)
	}
	return s.members[0] == publisher
}

// heard notes whether a member would work with this one.
func (s *side) heard(id base.MemberID, willing bool, now time.Time) {
	switch since, known := s.refusing[id]; {
	case willing:
		delete(s.refusing, id)
	case !known:
		s.refusing[id] = now
	case now.Sub(since) >= lastingRefusal:
		delete(s.refusing, id)
		s.shunned[id] = true
		// The other older members follow it, or will claim this one by themselves.
		for _, older := range s.seen[:slices.Index(s.seen, s.self)] {
			s.shunned[older] = true
		}
	}
}
