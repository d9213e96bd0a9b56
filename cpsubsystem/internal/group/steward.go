package group

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
)

const (
	idleStep = 200 * time.Millisecond
	busyStep = 5 * time.Millisecond
	// When all members with DataDir are leaving, their votes stay put this long,
	// so that a grid that stops as a whole resumes with all its voters.
	stopTogetherTime = time.Second
	// A lost majority is logged once it has lasted this long.
	warnAfter = 3 * time.Second
)

// steward is the goroutine that acts on the census, and all that it owns.
type steward struct {
	cfg     Config
	board   *board
	mailbox *mailbox
	keeper  *keeper

	view     *membership.View
	others   census // of view, with this member's note as it was then
	identity store.Identity
	lastNote []byte
	tenure   tenure

	allLeaving stopwatch
	left       bool
}

// tenure is what a member remembers of its current group, or of having none.
type tenure struct {
	lastLeader peer
	holders    map[seat]base.MemberID // of the voters' seats, as last seen
	leaderless stopwatch
	outranked  stopwatch // another group has a leader and this one has none
	warned     bool
	vigil      vigil
	heir       bool
}

// stopwatch times how long a condition has held.
type stopwatch struct{ since time.Time }

func (w *stopwatch) read(holds bool, now time.Time) time.Duration {
	if !holds {
		w.since = time.Time{}
		return 0
	}
	if w.since.IsZero() {
		w.since = now
	}
	return now.Sub(w.since)
}

func newSteward(cfg Config, b *board, m *mailbox) (*steward, error) {
	k, err := newKeeper(cfg, m.poke)
	if err != nil {
		return nil, err
	}
	s := &steward{cfg: cfg, board: b, mailbox: m, keeper: k, view: cfg.Members.View(), identity: store.Identity{Seat: newSeat()}}
	if k.copy != nil {
		s.identity = k.copy.Identity()
	}
	s.others = takeCensus(s.view.Members)
	s.announce(s.self().note)
	return s, nil
}

func (s *steward) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		timer.Reset(s.step(time.Now()))
		select {
		case <-ctx.Done():
			return
		case <-s.view.Changed:
		case <-s.mailbox.poked:
		case <-timer.C:
		case request := <-s.mailbox.reseeds:
			request.done <- s.reseed(request.group)
		}
	}
}

// step acts on what is known now, and returns how soon to look again.
func (s *steward) step(now time.Time) time.Duration {
	if view := s.cfg.Members.View(); view != s.view {
		s.view, s.others = view, takeCensus(view.Members)
	}
	if !s.view.Joined {
		s.post(&situation{self: s.self(), err: unavailable("this member has not joined a grid: " + s.view.Waiting)}, now)
		return idleStep
	}
	if !s.mailbox.resigned.Load() {
		s.chooseGroup(now)
	}
	holder, found := s.others.at(s.identity.Seat)
	s.keeper.tend(found && holder.id != s.view.Self.ID, now)
	waiting := s.driveReplica(now)
	s.post(s.assess(now), now)
	if waiting {
		return busyStep
	}
	return idleStep
}

// self is this member as it is now, less the parts of its note that assess adds.
func (s *steward) self() peer {
	p := peer{
		id: s.view.Self.ID, addr: s.view.Self.Addr, leaving: s.view.Self.Leaving,
		Identity: s.identity, Durable: s.keeper.dir != nil, Faulty: s.keeper.fault != nil,
		Resigned: s.mailbox.resigned.Load(), Heir: s.tenure.heir,
	}
	r := s.keeper.replica
	if r == nil {
		if c := s.keeper.copy; c != nil {
			p.Orphan = endOf(c) // a recovery must not pass over a copy whose disk is full
		}
		return p
	}
	if p.Orphan = r.orphaned(s.deadTerm(), time.Now()); p.Orphan != nil {
		p.Reached = r.raft.CurrentTerm()
	}
	if o := r.office; o != nil && o.lead != nil {
		p.Leads, p.Voters, p.Learners, p.Cleared, p.Released = o.term, o.voters, o.learners, o.cleared, o.released
	}
	return p
}

// deadTerm is the last leader's term if it has crashed or has been deposed, else 0.
func (s *steward) deadTerm() uint64 {
	last := s.tenure.lastLeader
	latest, _ := s.others.at(last.Seat)
	deposed := latest.Orphan != nil && last.id != s.view.Self.ID // the view lags behind this member's own note
	if deposed || s.cfg.Members.Gone(last.id) {
		return last.Leads
	}
	return 0
}

func (s *steward) look() (peer, census) {
	self := s.self()
	return self, s.others.with(self)
}

func (s *steward) driveReplica(now time.Time) (waiting bool) {
	r := s.keeper.replica
	if r == nil {
		return false
	}
	r.checkOffice()
	self, c := s.look()
	r.endpoint.Route(c.routes())
	if r.office == nil {
		return r.campaignIfBest(self, c, now)
	}
	together := self.Durable && c.all(func(p peer) bool { return p.leaving })
	frozen := s.allLeaving.read(together, now) < stopTogetherTime && together
	waiting = r.office.govern(self, c, frozen || s.left, now)
	if r.office.timedOut {
		r.handedOver = now
	}
	return waiting
}

// assess works out who leads, and what is missing if nobody does.
func (s *steward) assess(now time.Time) *situation {
	self, c := s.look()
	t := &s.tenure
	leader := c.leader(self.Group)
	if leader.id != 0 {
		if last := t.lastLeader; (leader.id != last.id || leader.Leads != last.Leads) && len(c) > 1 {
			s.cfg.Logger.Info("filbert: the locks have a new leader", "leader", leader.addr, "term", leader.Leads)
		}
		t.lastLeader = leader
	}
	voters := s.knownVoters(c)
	lost := t.trackHolders(voters, c, s.cfg.Members.Gone)
	if leader.id == 0 && self.Group != 0 {
		self.Voters, self.Lost = voters, lost
	}
	// The leader is of no use until its fences are above those of this member's last group.
	if leader.Cleared < self.Floor {
		leader = peer{}
	} else if leader.id != 0 {
		s.identity.Floor, self.Floor = 0, 0
	}

	lasted := t.leaderless.read(leader.id == 0, now)
	sit := &situation{
		self: self, census: c, leader: leader, voters: voters, fault: s.keeper.fault,
		hadLeader: t.lastLeader.id != 0 && self.Floor == 0, leaderless: t.leaderless.since,
	}
	if !sit.led() {
		sit.err = sit.explain()
	}
	if !t.warned && lasted > warnAfter {
		s.cfg.Logger.Warn("filbert: locks are unavailable", "error", sit.err)
	}
	t.warned = lasted > warnAfter
	return sit
}

// knownVoters are the last leader's, else the own copy's, else another member's.
func (s *steward) knownVoters(c census) []seat {
	voters := s.tenure.lastLeader.Voters
	if r := s.keeper.replica; len(voters) == 0 && r != nil {
		voters, _ = seatsOf(r.servers())
	}
	for _, p := range c {
		// Only a copy's word counts, or members would pass a stale list back and forth.
		hasCopy := p.Orphan != nil && p.Orphan.Index > 0
		if len(voters) == 0 && (s.identity.Group == 0 || p.Group == s.identity.Group && hasCopy) {
			voters = p.Voters
		}
	}
	return voters
}

// trackHolders remembers who has the voters' seats, and returns those that are gone.
func (t *tenure) trackHolders(voters []seat, c census, gone func(base.MemberID) bool) (lost []seat) {
	holders := make(map[seat]base.MemberID, len(voters))
	for _, voter := range voters {
		if p, found := c.at(voter); found {
			holders[voter] = p.id
		} else if holders[voter] = t.holders[voter]; gone(holders[voter]) {
			lost = append(lost, voter)
		}
	}
	t.holders = holders
	return lost
}

func (s *steward) post(sit *situation, now time.Time) {
	var lead *Lead
	if r := s.keeper.replica; r != nil && r.office != nil && sit.leader.id == sit.self.id {
		lead = r.office.lead
	}
	s.board.post(sit, lead)
	s.announce(sit.self.note)
	if sit.self.Resigned && !s.left {
		if s.left, s.mailbox.leaveErr = sit.mayLeave(now); s.left {
			close(s.mailbox.left)
		}
	}
}

func (s *steward) announce(n note) {
	encoded, _ := json.Marshal(n) // plain fields cannot fail
	if !bytes.Equal(encoded, s.lastNote) {
		s.lastNote = encoded
		s.cfg.Members.SetNote(encoded)
	}
}

func (s *steward) close() {
	s.keeper.close()
	s.board.post(&situation{self: s.self(), err: errClosed}, nil)
}
