package group

import (
	"fmt"
	"sync/atomic"

	"github.com/filbertgrid/filbert/internal/base"
)

// ID names a group. Zero is none.
type ID uint64

// State says where to send commands. It never changes.
type State struct {
	// Group changes from one group to another only when this member's has lost
	// to another or has been recovered. Its leases are then void, and a command
	// in flight must not be sent to the new one.
	Group ID
	// Leader is the member that last said that it leads, or 0.
	Leader base.MemberID
	Term   uint64
	// Lead is set while this member leads and has applied all earlier entries.
	Lead *Lead
	// Err says what is missing while Leader is 0.
	Err error
	// Changed is closed when there is a newer State.
	Changed <-chan struct{}
}

// Status is the group as one member sees it.
type Status struct {
	Leader base.MemberID   // 0 while there is none
	Voters []base.MemberID // the live ones
	Seats  int             // all voters, live or not
	Safe   bool            // there is a leader, every voter is live, and no change is due
	Err    error           // as in State
}

// board is where the steward posts what it knows.
type board struct {
	state     atomic.Pointer[State]
	situation atomic.Pointer[situation]
	changed   chan struct{} // the current state's
}

func newBoard() *board {
	b := &board{changed: make(chan struct{})}
	starting := &situation{err: unavailable("this member is starting")}
	b.situation.Store(starting)
	b.state.Store(&State{Err: starting.err, Changed: b.changed})
	return b
}

func (b *board) post(s *situation, lead *Lead) {
	b.situation.Store(s)
	old := b.state.Load()
	next := State{Group: ID(s.self.Group), Leader: s.leader.id, Term: s.leader.Leads, Lead: lead, Err: s.err}
	if next.Group == old.Group && next.Leader == old.Leader && next.Term == old.Term && next.Lead == old.Lead &&
		fmt.Sprint(next.Err) == fmt.Sprint(old.Err) {
		return
	}
	previous := b.changed
	b.changed = make(chan struct{})
	next.Changed = b.changed
	b.state.Store(&next)
	close(previous)
}

// mailbox is how other goroutines reach the steward.
type mailbox struct {
	poked    chan struct{}
	reseeds  chan reseedRequest
	resigned atomic.Bool
	left     chan struct{} // closed when Leave is done
	leaveErr error         // set before left is closed
}

func newMailbox() *mailbox {
	return &mailbox{poked: make(chan struct{}, 1), reseeds: make(chan reseedRequest), left: make(chan struct{})}
}

func (m *mailbox) poke() { signal(m.poked) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func unavailable(reason string) error { return fmt.Errorf("%w: %s", base.ErrUnavailable, reason) }
