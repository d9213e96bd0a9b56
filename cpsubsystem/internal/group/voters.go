package group

import "slices"

// votersFor is the number of voters among so many members. Two members both
// vote, so that either has a whole copy to recover from.
func votersFor(members int) int {
	if members >= 5 {
		return 5
	}
	return min(members, 3)
}

// electable returns the members that could be given a vote in the group.
func (c census) electable(group uint64) census {
	return c.where(func(p peer) bool { return p.fit() && (p.Group == group || p.Group == 0) })
}

type verb int

const (
	stay     verb = iota
	teach         // make the seat a learner, which gets the log but has no vote
	promote       // give a learner a vote
	dismiss       // take the seat out of the configuration
	handOver      // let the seat lead
	retire        // the leader is the last voter and may go
)

// change is one step towards the voters that the group should have.
type change struct {
	verb verb
	seat seat
}

// roster is the configuration as its leader sees it.
type roster struct {
	leader   peer
	census   census
	voters   []seat
	learners []seat
	silent   []seat // in view, perhaps, but not answering
}

func (r roster) live(seats []seat) census {
	return r.census.present(seats).where(func(p peer) bool { return !slices.Contains(r.silent, p.Seat) })
}

// missing returns the first of seats that none of members has.
func missing(seats []seat, members census) (seat, bool) {
	for _, s := range seats {
		if _, found := members.at(s); !found {
			return s, true
		}
	}
	return "", false
}

// next decides on one change. Votes are added before others are taken, and the
// dead go before the living, so that no step costs the group its majority. A
// leader never dismisses itself: the voters left behind would have shorter logs
// than it, and might elect nobody.
func (r roster) next() change {
	electable := r.census.electable(r.leader.Group)
	live := r.live(r.voters)
	staying := live.where(peer.fit)
	vacancies := votersFor(len(electable)) - len(staying)
	dead, hasDead := missing(r.voters, live)

	if hasDead && len(live) >= 3 {
		return change{dismiss, dead}
	}
	// A learner that is in view but silent keeps its place, lest it be chosen again.
	if useless, found := missing(r.learners, electable); found {
		return change{dismiss, useless}
	}
	if vacancies > 0 {
		if learners := r.live(r.learners); len(learners) > 0 {
			return change{promote, learners[0].Seat}
		}
		for _, p := range electable {
			if !slices.Contains(r.voters, p.Seat) && !slices.Contains(r.learners, p.Seat) {
				return change{teach, p.Seat}
			}
		}
	} else if len(r.learners) > 0 {
		return change{dismiss, r.learners[0]}
	}

	if resigned := live.where(func(p peer) bool { return p.Resigned }); len(resigned) > 0 {
		if hasDead {
			return change{dismiss, dead}
		}
		return r.release(resigned, append(staying, live...))
	}
	if vacancies < 0 {
		return change{dismiss, r.others(staying)[len(r.others(staying))-1].Seat}
	}
	return change{}
}

// release lets one of the resigned voters go, the leader last.
func (r roster) release(resigned, successors census) change {
	if followers := r.others(resigned); len(followers) > 0 {
		return change{dismiss, followers[0].Seat}
	}
	if successors = r.others(successors); len(successors) > 0 {
		return change{handOver, successors[0].Seat}
	}
	return change{verb: retire}
}

func (r roster) others(members census) census {
	return members.where(func(p peer) bool { return p.id != r.leader.id })
}
