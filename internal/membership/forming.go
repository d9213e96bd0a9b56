package membership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/filbertgrid/filbert/internal/base"
)

// proposal is a founding list. It founds a grid once all that it names back it.
type proposal struct {
	Proposer base.MemberID
	Round    int
	Members  []base.MemberID
}

func (p *proposal) is(other *proposal) bool {
	return other != nil && p.Proposer == other.Proposer && p.Round == other.Round
}

// forming is what a member knows while neither it nor any peer has joined.
type forming struct {
	self       base.MemberID
	expect     int
	backs      *proposal
	nextRound  int
	peers      map[base.MemberID]*card // linked
	unanswered []string                // Join's addresses, each with its reason
	gone       func(base.MemberID) bool
}

// step returns the list to back from now on, and whether this member may found
// the grid with it. Backing one list at a time keeps two from both succeeding.
func (f forming) step() (backs *proposal, agreed bool) {
	if f.backs != nil && f.stillStands(f.backs) {
		return f.backs, f.backs.Proposer == f.self && f.allBack(f.backs)
	}
	if len(f.unanswered) > 0 {
		return nil, false // a grid may be running behind a silent address
	}
	candidates := f.candidates()
	if lowest := candidates[0]; lowest != f.self {
		offer := f.peers[lowest].Backs
		if offer != nil && offer.Proposer == lowest && slices.Contains(offer.Members, f.self) && f.stillStands(offer) {
			return offer, false
		}
		return nil, false
	}
	if len(candidates) < f.expect {
		return nil, false
	}
	return &proposal{Proposer: f.self, Round: f.nextRound, Members: candidates}, false
}

func (f forming) candidates() []base.MemberID {
	list := []base.MemberID{f.self}
	for id := range f.peers {
		list = append(list, id)
	}
	slices.Sort(list)
	return list
}

func (f forming) stillStands(p *proposal) bool {
	if slices.ContainsFunc(p.Members, f.gone) {
		return false
	}
	if p.Proposer != f.self {
		// A proposer that is out of reach may have founded the grid already.
		proposer := f.peers[p.Proposer]
		return proposer == nil || p.is(proposer.Backs)
	}
	return slices.Equal(f.candidates(), p.Members)
}

func (f forming) allBack(p *proposal) bool {
	for _, peer := range f.peers {
		if !p.is(peer.Backs) {
			return false
		}
	}
	return true
}

// waiting says what is missing. refusals are addresses that turned this member away.
func (f forming) waiting(refusals []string) string {
	var reasons []string
	if met := len(f.peers) + 1; met < f.expect {
		// A refusal, as for a wrong Secret, is the likelier cause, so it comes first.
		reasons = append(slices.Clip(refusals), fmt.Sprintf(
			"%d of the %d members that a new grid needs have met: start more, or lower Expect", met, f.expect))
	}
	if len(f.unanswered) > 0 {
		reasons = append(reasons, "a grid may be running behind an address in Join that has not answered: "+
			strings.Join(f.unanswered, ", ")+"; if it is dead, take it out of Join or DNS")
	}
	if len(reasons) == 0 {
		return "the members that have met are agreeing on a new grid; each must reach all of its Join"
	}
	return strings.Join(reasons, "; ")
}
