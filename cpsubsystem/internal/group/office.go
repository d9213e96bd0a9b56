package group

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/raftrpc"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	// A follower in view that has not answered for this long counts as dead.
	// Membership notices a silent member sooner, so this one is stuck.
	stuckLimit = 5 * time.Second
	// A roll call that takes longer is held again.
	rollCallTime = 2 * time.Second
	// A leader that is still in office this long after it began to hand over serves again.
	handOverTime = time.Second
)

// office is the leader's work during one term. It does one thing at a time, and
// never waits for Raft: the fsm pokes the steward when an entry has been applied.
type office struct {
	group    ID
	term     uint64
	raft     *raft.Raft
	fsm      *fsm
	endpoint *raftrpc.Endpoint

	lead     *Lead
	nonce    uint64 // of the latest marker
	marked   time.Time
	raising  base.Fence // the floor in that marker
	configs  uint64     // the fsm's count once the latest change is committed
	intent   change     // what the latest marker is a roll call for
	parting  bool       // the lead has ended, for a hand-over
	timedOut bool       // the successor has been told to stand

	// For the note.
	voters, learners []seat
	cleared          base.Fence
	released         []base.MemberID
}

// govern takes the next step. With frozen set it changes no voters. It reports
// whether it waits for followers, of whose progress nobody will tell it.
func (o *office) govern(self peer, c census, frozen bool, now time.Time) (waiting bool) {
	servers := o.raft.GetConfiguration().Configuration().Servers
	if voters, _ := seatsOf(servers); len(c.present(voters)) < majority(len(voters)) {
		// Raft takes seconds to notice, and meanwhile newcomers would join a dead group.
		o.endLead()
		o.nonce = 0
		return false
	}
	floor := c.in(self.Group).floor()
	if o.nonce == 0 {
		o.mark(floor, now) // a new leader's machine may lag its log
	}
	applied := o.fsm.marker.Load()
	if applied == nil || applied.nonce != o.nonce || o.fsm.configs.Load() < o.configs {
		return false
	}
	o.cleared = max(o.cleared, o.raising)
	servers = o.raft.GetConfiguration().Configuration().Servers // again: only now is it sure to be committed
	o.voters, o.learners = seatsOf(servers)
	followers := o.endpoint.Followers(o.term, servers)
	delete(followers, self.Seat)

	if o.parting && now.Sub(o.marked) < handOverTime {
		o.passLead(followers)
		return true
	}
	if o.lead == nil {
		o.parting, o.timedOut, o.intent = false, false, change{}
		o.lead = &Lead{group: o.group, machine: o.fsm.machine, raft: o.raft, tag: tagFor(kindCommand, o.term), done: make(chan struct{})}
	}
	if floor > o.cleared {
		o.mark(floor, now)
		return false
	}
	if frozen {
		return false
	}

	r := roster{leader: self, census: c, voters: o.voters, learners: o.learners, silent: stuck(followers, now)}
	next := r.next()
	o.release(r, next)
	switch {
	case next.verb == stay || next.verb == retire:
		o.intent = change{}
	case next != o.intent || now.Sub(o.marked) > rollCallTime:
		// A change counts on every live voter, so first see that they are: one that
		// died a moment ago would leave the new configuration without a majority.
		o.intent = next
		o.mark(0, now)
	case answered(r, next, followers, applied.index):
		o.enact(next, now)
	default:
		return true
	}
	return false
}

func (o *office) mark(floor base.Fence, now time.Time) {
	o.nonce, o.raising, o.marked = rand.Uint64()|1, floor, now
	entry := wire.AppendInt(wire.AppendFixed(nil, o.nonce), int64(floor))
	o.raft.ApplyLog(raft.Log{Data: entry, Extensions: tagFor(kindMarker, o.term)}, 0)
}

func stuck(followers map[seat]raftrpc.Progress, now time.Time) (seats []seat) {
	for s, progress := range followers {
		if now.Sub(progress.Heard) > stuckLimit {
			seats = append(seats, s)
		}
	}
	return seats
}

// answered reports whether all who will vote after next have the entry at index.
func answered(r roster, next change, followers map[seat]raftrpc.Progress, index uint64) bool {
	needed := r.voters
	if next.verb == promote {
		needed = append(slices.Clone(needed), next.seat)
	}
	return r.others(r.live(needed)).all(func(p peer) bool {
		return followers[p.Seat].Match >= index || next == change{dismiss, p.Seat}
	})
}

func (o *office) release(r roster, next change) {
	o.released = nil
	for _, p := range r.census {
		if p.Resigned && (!slices.Contains(r.voters, p.Seat) || p.id == r.leader.id && next.verb == retire) {
			o.released = append(o.released, p.id)
		}
	}
}

func (o *office) enact(next change, now time.Time) {
	if next.verb == handOver {
		o.endLead()
		o.parting = true
		o.mark(0, now) // behind the last proposal
		return
	}
	o.intent, o.configs = change{}, o.fsm.configs.Load()+1
	switch addr := raft.ServerAddress(next.seat); next.verb {
	case teach:
		o.raft.AddNonvoter(next.seat, addr, 0, 0)
	case promote:
		o.raft.AddVoter(next.seat, addr, 0, 0)
		// Raft sends this entry just before it counts the seat's answers, and so may miss
		// one that the commit needs. An idle group would then wait for ever for the next.
		o.mark(0, now)
	default:
		o.raft.RemoveServer(next.seat, 0, 0)
	}
}

// passLead has the successor stand once it has the whole log. Raft's own
// LeadershipTransfer does the same, but can wedge a leader when it fails.
func (o *office) passLead(followers map[seat]raftrpc.Progress) {
	if successor := o.intent.seat; !o.timedOut && followers[successor].Match >= o.raft.LastIndex() {
		o.timedOut = o.endpoint.TimeoutNow(successor, "", nil, nil) == nil
	}
}

func (o *office) endLead() {
	if o.lead != nil {
		close(o.lead.done)
		o.lead = nil
	}
}
