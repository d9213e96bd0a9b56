package group

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
)

// Raft's own timers are slow, so that a busy machine keeps its leader, and serve
// only as a fallback. Elections are started here. A voter that has lost its
// leader says so in its note, with the end of its log. When a majority has, the
// one with the best log stands at once. Its waits are random, so that two who
// split a vote do not do so again.
const (
	raftTimeout  = 2 * time.Second
	silenceLimit = time.Second            // without a word from the leader
	ballotTime   = 300 * time.Millisecond // for an election to show its winner
	hesitation   = 50 * time.Millisecond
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

// latestTerm is the highest that any orphan has reached, voter or not. A leader
// steps down for a learner's later term but does not adopt it, so it would be
// deposed once for every term that it is behind.
func (c census) latestTerm() (term uint64) {
	for _, p := range c {
		term = max(term, p.Reached)
	}
	return term
}

// shouldCampaign reports whether self has the best log of a majority of orphans.
// Unless that is unanimous, another voter may think the same of itself.
func shouldCampaign(self peer, c census, voters []seat) (should, unanimous bool) {
	present := c.in(self.Group).present(voters)
	orphans := present.orphans()
	return len(orphans) >= majority(len(voters)) && orphans.mostAdvanced().id == self.id, len(orphans) == len(present)
}

// orphaned returns the end of the log if the replica has no leader. deadTerm is
// a term whose leader is certainly one no more.
func (r *replica) orphaned(deadTerm uint64, now time.Time) *position {
	state, limit := r.raft.State(), silenceLimit
	if _, leader := r.raft.LeaderWithID(); leader == "" && state == raft.Candidate {
		limit = 0
	} else if leader == "" {
		limit = ballotTime // giving a vote counts as contact
	}
	// The others would take its word for the end of a term, and stand against its successor.
	if now.Sub(r.handedOver) < ballotTime {
		return nil
	}
	if state == raft.Leader || now.Sub(r.raft.LastContact()) < limit && r.raft.CurrentTerm() != deadTerm {
		return nil
	}
	return endOf(r.copy)
}

// candidacy is when a replica may next stand.
type candidacy struct {
	notBefore time.Time
	hesitates time.Time // until then, for the notes of the other voters
}

// campaignIfBest reports whether to look again soon.
func (r *replica) campaignIfBest(self peer, c census, now time.Time) (waiting bool) {
	_, leader := r.raft.LeaderWithID()
	if self.Orphan == nil && leader != "" {
		r.candidacy = candidacy{}
		return false
	}
	voters, _ := seatsOf(r.servers())
	should, unanimous := shouldCampaign(self, c, voters)
	if !should {
		r.candidacy.hesitates = time.Time{}
		// Raft announces a leader before it counts the contact, and a note must not
		// call for an election for long after there has been one.
		return leader != ""
	}
	if r.candidacy.hesitates.IsZero() {
		r.candidacy.hesitates = now.Add(hesitation + rand.N(2*hesitation))
	}
	if !now.Before(r.candidacy.notBefore) && (unanimous || now.After(r.candidacy.hesitates)) {
		r.candidacy = candidacy{notBefore: now.Add(ballotTime + rand.N(ballotTime))}
		r.endpoint.Campaign(c.in(self.Group).latestTerm())
	}
	return true
}
