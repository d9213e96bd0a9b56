package state

import (
	"container/heap"
	"math"
	"slices"
)

// Never is later than any deadline.
const Never = Time(math.MaxInt64)

// NextDeadline is when a batch next has something to end, or Never. It may be
// early, because sessions are renewed without moving it.
func (m *Machine) NextDeadline() Time {
	if len(m.deadlines) > 0 {
		return min(m.deadlines[0].deadline, m.sessionsDue)
	}
	return m.sessionsDue
}

// Counting reports whether a fixed lease or a hold is running out.
func (m *Machine) Counting() bool { return len(m.deadlines) > 0 }

// expire ends all that is due before it serves anyone, so that no lock goes to
// a waiter whose session has lapsed too.
func (m *Machine) expire() {
	if m.sessionsDue <= m.now {
		m.expireSessions()
	}
	m.expireGrants()
	m.serveWaiters()
}

func (m *Machine) expireGrants() {
	for len(m.deadlines) > 0 && m.deadlines[0].deadline <= m.now {
		m.revoke(m.deadlines[0], NotHeld)
	}
}

func (m *Machine) expireSessions() {
	lapsed := map[uint64]bool{}
	var forgotten []uint64
	m.sessionsDue = Never
	for id, s := range m.sessions.items {
		if !s.lapsed && s.deadline <= m.now {
			s.lapsed, lapsed[id] = true, true
		}
		if s.due() <= m.now {
			forgotten = append(forgotten, id)
		} else {
			m.sessionsDue = min(m.sessionsDue, s.due())
		}
	}
	for _, id := range forgotten {
		m.sessions.remove(id)
	}
	if len(lapsed) > 0 {
		m.endRequests(lapsed)
	}
}

// endRequests ends all that lasts only as long as these sessions.
func (m *Machine) endRequests(lapsed map[uint64]bool) {
	for _, g := range m.grants.where(func(g *grant) bool { return lapsed[g.session] && g.deadline == 0 }) {
		switch {
		case m.request(g.ticket) == nil: // an upgrade, which went with its read lock
		case g.waiting():
			m.revoke(g, Again)
		default:
			m.revoke(g, NotHeld)
		}
	}
	// Waiters are younger than their pin, so backwards they go before it.
	for _, p := range slices.Backward(m.sortedPins()) {
		if !lapsed[p.session] {
			continue
		}
		why := NotHeld
		if p.behind != nil {
			why = Again
		}
		m.notify(p.session, Notice{Ticket: p.ticket.number, Status: why})
		m.unpin(p, Again)
	}
}

// setDeadline gives g a fixed lease. A pinned grant has a deadline, but is not
// among those that expire.
func (m *Machine) setDeadline(g *grant, deadline Time) {
	m.unschedule(g)
	if g.deadline = deadline; !g.pinned() {
		heap.Push(&m.deadlines, g)
	}
}

func (m *Machine) unschedule(g *grant) {
	if g.slot != 0 {
		heap.Remove(&m.deadlines, g.slot-1)
	}
}

// deadlines is a heap of grants, the first to expire on top.
type deadlines []*grant

func (d deadlines) Len() int { return len(d) }

func (d deadlines) Less(i, j int) bool {
	a, b := d[i], d[j]
	return a.deadline < b.deadline || a.deadline == b.deadline && a.serial < b.serial
}

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].slot, d[j].slot = i+1, j+1
}

func (d *deadlines) Push(item any) {
	g := item.(*grant)
	*d = append(*d, g)
	g.slot = len(*d)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	g := (*d)[last]
	g.slot, (*d)[last] = 0, nil
	if *d = (*d)[:last]; sparse(last, cap(*d)) {
		*d = append(deadlines(nil), *d...)
	}
	return g
}
