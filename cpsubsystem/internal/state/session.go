package state

import (
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

const (
	// Remembered is how long a session's record outlasts its locks, so that a
	// member that was cut off still learns how its last frame ended.
	Remembered = 5 * time.Minute

	// maxAnswerBytes ends a frame early. The member sends the rest again.
	maxAnswerBytes = 1 << 20
)

// session is one member's connection to the machine, across leaders.
type session struct {
	id       uint64
	member   base.MemberID
	deadline Time
	lapsed   bool // its renewed leases and its waits have ended; a frame revives it

	number  uint64 // of the latest frame
	answers []byte // to that frame

	heard   uint64 // notices that the member has confirmed
	notices []Notice

	// These last for one batch.
	addressed bool
	answering bool
	sent      int64
	fresh     int // notices at the end that no report has carried
}

// due is when the session lapses or, if it has, when it is forgotten.
func (s *session) due() Time {
	if s.lapsed {
		return s.deadline.Add(Remembered)
	}
	return s.deadline
}

func (m *Machine) receive(from base.MemberID, f Frame) {
	s := m.sessions.items[f.Session]
	switch {
	case f.Session == 0:
		// The machine picks the ID, so a stray frame cannot reopen an old session.
		s = &session{id: uint64(m.nextFence()), member: from, number: f.Number}
		m.sessions.put(s.id, s)
	case s == nil || s.member != from:
		m.deliveries = append(m.deliveries,
			Delivery{from, Report{Occasion: NoSession, Session: f.Session, Number: f.Number}})
		return
	case f.Number < s.number:
		return
	}

	s.lapsed, s.deadline = false, max(s.deadline, m.now.Add(f.SessionTTL))
	m.sessionsDue = min(m.sessionsDue, s.deadline)
	s.confirmNotices(f.Heard)
	s.answering, s.sent = true, f.Sent
	m.address(s)
	if f.Number > s.number {
		s.number = f.Number
		m.runAll(s, f.Commands)
	}
}

func (m *Machine) runAll(s *session, commands []byte) {
	if s.answers = s.answers[:0]; cap(s.answers) > maxAnswerBytes/16 {
		s.answers = nil
	}
	for r := newReader(commands); r.Len() > 0 && len(s.answers) < maxAnswerBytes; {
		if m.command.read(&r); r.Err() != nil {
			return
		}
		m.run(s, &m.command, &m.answer)
		s.answers = m.answer.Append(s.answers)
	}
}

func (s *session) confirmNotices(heard uint64) {
	if heard <= s.heard {
		return
	}
	n := int(min(heard-s.heard, uint64(len(s.notices))))
	s.heard += uint64(n)
	if s.notices = slices.Delete(s.notices, 0, n); sparse(len(s.notices), cap(s.notices)) {
		s.notices = append([]Notice(nil), s.notices...)
	}
}

// notify tells the session, if it is still known, what became of a request.
func (m *Machine) notify(sessionID uint64, n Notice) {
	if s := m.sessions.items[sessionID]; s != nil {
		s.notices = append(s.notices, n)
		s.fresh++
		m.address(s)
	}
}

func (m *Machine) address(s *session) {
	if !s.addressed {
		s.addressed = true
		m.addressed = append(m.addressed, s)
	}
}

// report writes one report to each session that the batch concerned. An answer
// renews the member's leases, so it carries every notice not yet confirmed:
// the member must not learn of the renewal without learning of a loss.
func (m *Machine) report() {
	for _, s := range m.addressed {
		p := Report{Occasion: Notifying, Session: s.id, Number: s.number, Now: m.now}
		skipped := max(len(s.notices)-s.fresh, 0)
		if s.answering {
			p.Occasion, p.Sent, p.Answers, skipped = Answering, s.sent, s.answers, 0
		}
		p.Earlier, p.Notices = s.heard+uint64(skipped), s.notices[skipped:]
		m.deliveries = append(m.deliveries, Delivery{s.member, p})
		s.addressed, s.answering, s.fresh = false, false, 0
	}
	clear(m.addressed)
	m.addressed = m.addressed[:0]
}
