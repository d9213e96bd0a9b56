package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
)

// Raft's own timers are slow, so that a busy machine keeps its leader, and serve
// only as a fallback. Elections are started here. A voter that has lost its
// leader says so in its note, with the end of its log. When a majority has, the
// one with the best log stands at once, and no vote is split.
const (
	raftTimeout  = 2 * time.Second
	silenceLimit = time.Second            // without a word from the leader
	ballotTime   = 300 * time.Millisecond // for an election to show its winner
	campaignGap  = 500 * time.Millisecond // between one member's attempts
)

// position is the end of a log.
type position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

func endOf(c *store.Copy) *position {
	term, index := c.Last()
	return &position{term, index}
}

// mostAdvanced returns the orphan with the best log, or the zero peer.
func (c census) mostAdvanced() peer {
	orphans := c.orphans()
	if len(orphans) == 0 {
		return peer{}
	}
	return slices.MaxFunc(orphans, func(a, b peer) int {
		return cmp.Or(cmp.Compare(a.Orphan.Term, b.Orphan.Term), cmp.Compare(a.Orphan.Index, b.Orphan.Index),
			cmp.Compare(a.Seat, b.Seat))
	})
}

func (c census) orphans() census { return c.where(func(p peer) bool { return p.Orphan != nil }) }

func shouldCampaign(self peer, c census, voters []seat) bool {
	orphans := c.in(self.Group).present(voters).orphans()
	return len(orphans) >= majority(len(voters)) && orphans.mostAdvanced().id == self.id
}

// orphaned returns the end of the log if the replica has no leader. deadTerm is
// a term whose leader has certainly crashed.
func (r *replica) orphaned(deadTerm uint64, now time.Time) *position {
	limit := silenceLimit
	if _, leader := r.raft.LeaderWithID(); leader == "" {
		limit = ballotTime
	}
	// Giving a vote counts as contact.
	hopeful := now.Sub(r.raft.LastContact()) < limit && r.raft.CurrentTerm() != deadTerm
	if hopeful || r.raft.State() == raft.Leader {
		return nil
	}
	return endOf(r.copy)
}

// campaignIfBest reports whether to look again soon: Raft announces a new leader
// before it counts the contact, and a note must not call for an election for long
// after there has been one.
func (r *replica) campaignIfBest(self peer, c census, now time.Time) (waiting bool) {
	if self.Orphan == nil {
		r.campaigned = time.Time{}
		return false
	}
	if voters, _ := seatsOf(r.servers()); now.Sub(r.campaigned) >= campaignGap && shouldCampaign(self, c, voters) {
		r.campaigned = now
		r.endpoint.Campaign()
	}
	_, leader := r.raft.LeaderWithID()
	return leader != ""
}
