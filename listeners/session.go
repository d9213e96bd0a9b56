package listeners

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// linger is how long a session waits before it tries a busy partition again, or
// tells the subscriber about events that its query skipped.
const linger = 20 * time.Millisecond

// Each session beyond the first few of a map adds to a pause between answers, up
// to linger. Otherwise a crowd would make a round trip each for every write, and
// leave the writers no processor.
const (
	unpacedSessions = 16
	pacePerSession  = 100 * time.Microsecond
)

// A session answers one subscription's polls at one member. It lasts until the
// last poll, or until the link to the subscriber breaks.
type session struct {
	key   sessionKey
	query Query

	polls  chan openPoll // holds the newest, until run takes it
	wakeup chan struct{}
	dirty  [partitions / 64]atomic.Uint64 // partitions worth reading again
	ended  atomic.Bool
}

type sessionKey struct {
	member       base.MemberID
	subscription uint64
}

type openPoll struct {
	poll
	transport.Responder
}

// offer replaces any poll that run has not taken. One goroutine calls it at a time.
func (s *session) offer(p openPoll) {
	select {
	case stale := <-s.polls:
		stale.Reply()
	default:
	}
	s.polls <- p
}

func (s *session) touch(p int) {
	s.dirty[p/64].Or(1 << (p % 64))
	signal(s.wakeup)
}

func (s *session) touchAll() {
	for i := range s.dirty {
		s.dirty[i].Store(^uint64(0))
	}
	signal(s.wakeup)
}

func (s *session) end() {
	s.ended.Store(true)
	signal(s.wakeup)
}

// A server is what sessions work on.
type server struct {
	self      base.MemberID
	journals  []Journal
	sessions  *sessionTable
	replicate func(p int, write func(seq uint64) []byte)
}

// serving is the state of a session's goroutine.
type serving struct {
	*server
	session *session
	open    *openPoll // nil between polls
	batch   batch
	turn    int  // where the next answer starts, so that no partition starves
	fresh   bool // every slot is to be read, dirty or not
	busy    bool // a partition took no note
}

func (v *server) run(s *session) {
	defer v.sessions.remove(s)
	state := serving{server: v, session: s}
	defer state.drop()
	var lingered <-chan time.Time
	for !s.ended.Load() {
		overdue := false
		select {
		case next := <-s.polls:
			state.drop()
			state.open, state.fresh = &next, true
		case <-s.wakeup:
		case <-lingered:
			lingered, overdue = nil, true
			state.fresh = state.fresh || state.busy
		}
		if state.open == nil {
			continue
		}
		switch {
		case state.open.last:
			state.serve(overdue)
			return
		case state.open.Congested():
			state.fresh = true
		default:
			state.serve(overdue)
		}
		if lingered == nil && state.open != nil && (state.fresh || state.busy || len(state.batch.answer) > 0) {
			lingered = time.After(linger)
		}
	}
}

func (s *serving) serve(overdue bool) {
	b, q := &s.batch, &s.session.query
	switch err := s.fill(); {
	case err != nil:
		s.open.Fail(err)
		s.reset()
	case b.urgent || b.full(q) || overdue && len(b.answer) > 0:
		caughtUp := b.events > 0 && !b.full(q)
		s.open.Reply(b.answer)
		s.reset()
		if caughtUp {
			time.Sleep(min(time.Duration(s.sessions.count(q.Map)-unpacedSessions)*pacePerSession, linger))
		}
	}
}

// fill reads the partitions that may have changed.
func (s *serving) fill() error {
	var dirty [len(s.session.dirty)]uint64
	for i := range dirty {
		dirty[i] = s.session.dirty[i].Swap(0)
	}
	all, q := s.fresh, &s.session.query
	s.fresh, s.busy = false, s.busy && !all
	s.batch.yields = q.Group != "" && s.session.key.member != s.self && s.sessions.hasConsumer(s.self, q)

	slots, first := s.open.slots, s.turn
	for i := range slots {
		at := &slots[(first+i)%len(slots)]
		if at.mode == unasked || !all && dirty[at.partition/64]&(1<<(at.partition%64)) == 0 {
			continue
		}
		if !s.batch.full(q) {
			s.turn = (first + i + 1) % len(slots)
		}
		if err := s.read(at); err != nil {
			return err
		}
	}
	return nil
}

func (s *serving) read(at *slot) error {
	p, q := int(at.partition), &s.session.query
	j := &s.journals[p]
	offered, err := j.read(s.session, at, &s.batch)
	if errors.Is(err, errUnprepared) {
		s.replicate(p, func(seq uint64) []byte { return j.prepare(seq, q, at) })
		offered, err = j.read(s.session, at, &s.batch)
	}
	if offered {
		s.sessions.wake(q.Map, p)
	}
	if errors.Is(err, errUnprepared) {
		s.busy, err = true, nil
	}
	return err
}

// drop answers the open poll with nothing.
func (s *serving) drop() {
	if s.open != nil {
		s.open.Reply()
	}
	s.reset()
}

func (s *serving) reset() {
	answer := s.batch.answer[:0]
	if cap(answer) > 2*answerBytes {
		answer = nil
	}
	s.open, s.batch = nil, batch{answer: answer}
}
