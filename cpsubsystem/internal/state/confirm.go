package state

import (
	"cmp"
	"maps"
	"slices"
)

// pin keeps keys from expiring or changing while a member runs their commit,
// or waits for another pin to end. It lasts as long as its session.
type pin struct {
	ticket  ticket
	session uint64
	serial  uint64

	keys    []*grant
	waiters []*pin

	behind  *pin // the pin that it waits for
	covered bool // that pin has all the keys it wants
}

func (m *Machine) sortedPins() []*pin {
	return slices.SortedFunc(maps.Values(m.pins.items), func(a, b *pin) int { return cmp.Compare(a.serial, b.serial) })
}

func (m *Machine) addPin(p *pin) {
	p.serial = m.nextSerial()
	m.pins.put(p.ticket, p)
	if p.behind != nil {
		p.behind.waiters = append(p.behind.waiters, p)
	}
}

func (m *Machine) pinKey(p *pin, g *grant) {
	g.entry.pin, p.keys = p, append(p.keys, g)
	m.unschedule(g)
}

// pin pins those of the keys that are not confirmed yet.
func (m *Machine) pin(s *session, id ticket, c *Command, a *Answer) Status {
	if m.inUse(id) {
		return Invalid
	}
	keys, missing := m.selection(c)
	if len(missing) > 0 {
		a.Names = append(a.Names, missing...)
		return NotHeld
	}
	open := unconfirmed(slices.Clone(keys))
	if len(open) == 0 {
		m.reportWrites(keys, a)
		return Confirmed
	}

	p := &pin{ticket: id, session: s.id}
	if i := slices.IndexFunc(open, (*grant).pinned); i >= 0 {
		p.behind = open[i].entry.pin
		p.covered = !slices.ContainsFunc(open, func(g *grant) bool { return g.entry.pin != p.behind })
		m.addPin(p)
		return Queued
	}
	m.addPin(p)
	for _, g := range open {
		m.pinKey(p, g)
		a.Fence = max(a.Fence, g.fence)
	}
	m.reportWrites(open, a)
	return OK
}

// unpin ends a pin or its wait, and lets the keys expire again. Waiters ask
// anew, except that those whose keys were all in p are told outcome.
func (m *Machine) unpin(p *pin, outcome Status) {
	m.pins.remove(p.ticket)
	if p.behind != nil {
		p.behind.waiters = slices.DeleteFunc(p.behind.waiters, func(w *pin) bool { return w == p })
	}
	for _, g := range p.keys {
		g.entry.pin = nil
		m.setDeadline(g, g.deadline)
	}
	for _, w := range p.waiters {
		m.pins.remove(w.ticket)
		notice := Notice{Ticket: w.ticket.number, Status: Again}
		if w.covered {
			notice.Status = outcome
		}
		m.notify(w.session, notice)
	}
}

// confirm records a commit that succeeded. It does so even if the pin has
// lapsed, for each key that the holder still has from the time of the pin.
func (m *Machine) confirm(id ticket, c *Command, a *Answer) Status {
	if p := m.pins.items[id]; p != nil {
		// Keys that are not kept leave nothing for a waiter to find confirmed.
		outcome := Again
		if c.TTL == 0 {
			outcome = Confirmed
		}
		m.unpin(p, outcome)
	}
	keys, _ := m.selection(c)
	for _, g := range unconfirmed(keys) {
		switch {
		case g.fence > c.Fence:
		case c.TTL == 0 && !g.pinned():
			m.reportRemoval(g, a)
			m.remove(g)
		default:
			g.entry.confirmed = true
			m.renew(g, m.now.Add(c.TTL), a)
		}
	}
	m.expireGrants()
	return OK
}
