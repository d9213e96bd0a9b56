package group

import (
	"fmt"
	"slices"
	"time"
)

const (
	// A member stays ready through a gap between leaders that is no longer than this.
	electionTime = 2 * time.Second
	// A leaving member waits this long for a majority in view to elect a leader.
	leaderPatience = 5 * time.Second
)

// situation is what the steward knew after one step. It never changes.
type situation struct {
	self       peer
	census     census    // empty until the member has joined
	leader     peer      // zero while there is none that this member may use
	voters     []seat    // as last known
	hadLeader  bool      // in this group
	leaderless time.Time // since when, while there is none
	fault      error     // why this member cannot keep its copy
	err        error     // why there is no leader
}

func (s *situation) led() bool { return s.leader.id != 0 }

func (s *situation) hasMajority() bool {
	return len(s.census.present(s.voters)) >= majority(len(s.voters))
}

// explain says why a member that has joined has no leader.
func (s *situation) explain() error {
	var reason string
	switch {
	case s.hasMajority() && s.fault == nil:
		reason = "the voters are electing a leader for the locks"
	case len(s.voters) == 0:
		reason = "this member has not found the voters that keep the locks; " +
			"if they are gone for good, run `filbert recover` or call RecoverLocks"
	default:
		reason = fmt.Sprintf("locks need a majority, %d of their %d voters, and this member reaches %d",
			majority(len(s.voters)), len(s.voters), len(s.census.present(s.voters)))
		if s.fault != nil {
			return unavailable(reason + "; " + s.fault.Error())
		}
		if faulty := s.census.where(func(p peer) bool { return p.Faulty && slices.Contains(s.voters, p.Seat) }); len(faulty) > 0 {
			return unavailable(reason + "; the voter at " + faulty[0].addr + " cannot write to its DataDir")
		}
		reason += "; mend the network or bring the others back, or if they and their data are gone for good, " +
			"run `filbert recover` or call RecoverLocks"
	}
	return unavailable(reason)
}

func (s *situation) ready(now time.Time) error {
	if !s.led() && (!s.hadLeader || !s.hasMajority() || now.Sub(s.leaderless) > electionTime) {
		return s.err
	}
	if s.fault != nil {
		return unavailable(s.fault.Error())
	}
	if !slices.Contains(s.voters, s.self.Seat) && s.fitVoters() < s.wantedVoters() {
		return unavailable("this member is copying the locks before it votes on them")
	}
	return nil
}

func (s *situation) fitVoters() int { return len(s.census.present(s.voters).where(peer.fit)) }

func (s *situation) wantedVoters() int { return votersFor(len(s.census.electable(s.self.Group))) }

func (s *situation) status() Status {
	status := Status{Leader: s.leader.id, Seats: len(s.voters), Err: s.err}
	for _, p := range s.census.present(s.voters) {
		status.Voters = append(status.Voters, p.id)
	}
	status.Safe = s.led() && s.fitVoters() == len(s.voters) && len(s.voters) == s.wantedVoters() &&
		s.census.all(func(p peer) bool { return p.Group == s.self.Group && !p.Faulty })
	return status
}

// mayLeave reports whether a member that has resigned can do no more.
func (s *situation) mayLeave(now time.Time) (bool, error) {
	switch {
	case s.self.Group == 0:
		return true, nil
	case s.self.Durable && s.census.all(func(p peer) bool { return p.Resigned }):
		// The whole grid stops, and each keeps its vote for the next start.
		return true, nil
	case s.led():
		// Only the leader knows that it is not giving this member a vote just now.
		return slices.Contains(s.leader.Released, s.self.id), nil
	case !s.hasMajority():
		return true, nil
	case !slices.ContainsFunc(s.census, peer.fit) && s.census.present(s.voters).all(func(p peer) bool { return p.Resigned }):
		// Nobody could take a vote. The last leader may have retired before its release arrived.
		return true, nil
	case now.Sub(s.leaderless) < leaderPatience:
		return false, nil
	case slices.Contains(s.voters, s.self.Seat):
		return true, unavailable("this member found no leader to hand its vote on the locks to")
	}
	return true, nil
}
