package state

import (
	"slices"
	"strings"

	"github.com/filbertgrid/filbert/internal/base"
)

func (m *Machine) acquire(s *session, id ticket, c *Command, a *Answer) Status {
	if m.inUse(id) {
		return Invalid
	}
	request := grant{ticket: id, session: s.id, weight: c.Weight, owner: strings.Clone(c.Owner), ttl: c.TTL}
	if c.Upgrades != 0 {
		if status := m.prepareUpgrade(&request, c); status != OK {
			return status
		}
	}
	status := m.examine(&request, c, a)
	if status != OK && status != Queued {
		return status
	}
	if m.full() {
		return Full
	}

	for i, l := range m.found {
		if l == nil {
			m.found[i] = m.addLock(strings.Clone(c.Names[i]), c.Kind, c.Capacity)
		}
	}
	g := m.spareGrants.take()
	*g = request
	m.addGrant(g, m.found...)
	if status == Queued {
		m.wait(g)
		return Queued
	}
	m.admit(g)
	a.Fence, a.Deadline = g.fence, g.deadline
	return OK
}

func (m *Machine) inUse(id ticket) bool {
	return m.request(id) != nil || m.pins.items[id] != nil
}

// examine looks the request's locks up into m.found, and says whether it can
// have them now, must queue, or is refused.
func (m *Machine) examine(g *grant, c *Command, a *Answer) Status {
	m.found = m.found[:0]
	for _, name := range c.Names {
		l := m.lockNamed(name)
		m.found = append(m.found, l)
		switch {
		case l == nil:
		case l.kind != c.Kind || l.capacity != c.Capacity:
			a.Locks = append(a.Locks, l.info())
			return WrongKind
		case l.reentered(g) != nil:
		case g.upgrades == nil && l.heldBy(g.owner, 1) != nil:
			return Deadlock // a reader would wait for itself
		case !l.fits(g) || l.waiters.size > 0 && g.upgrades == nil:
			a.Names = append(a.Names, name)
		}
	}
	switch {
	case len(a.Names) == 0:
		return OK
	case c.Wait:
		a.Names = a.Names[:0]
		return Queued
	default:
		return Locked
	}
}

func (m *Machine) prepareUpgrade(g *grant, c *Command) Status {
	reader := m.request(ticket{g.ticket.member, c.Upgrades})
	if reader == nil || reader.waiting() || len(reader.places) > 1 || reader.places[0].lock.name != c.Names[0] {
		return NotHeld
	}
	l := reader.places[0].lock
	if first := l.waiters.first; first != nil && first.grant.upgrades != nil {
		return Deadlock // each would wait for the other's read lock
	}
	another := func(h *grant) bool { return h != reader && h.owner == reader.owner }
	if reader.owner != "" && l.holdersFor(rollKey{owner: reader.owner}).latest(another) != nil {
		return Deadlock // it would wait for its owner's other read lock
	}
	g.upgrades, g.owner = reader, reader.owner
	return OK
}

// heldBy returns owner's latest grant of at least that weight, or nil.
func (l *lock) heldBy(owner string, weight int64) *grant {
	if owner == "" {
		return nil
	}
	return l.holdersFor(rollKey{owner: owner}).latest(func(h *grant) bool { return h.owner == owner && h.weight >= weight })
}

// reentered returns the grant under which g's owner has the lock already, or nil.
func (l *lock) reentered(g *grant) *grant { return l.heldBy(g.owner, g.weight) }

func (l *lock) fits(g *grant) bool {
	used := l.used
	if g.upgrades != nil {
		used -= g.upgrades.weight
	}
	return used+g.weight <= l.capacity
}

// admit grants g its locks.
func (m *Machine) admit(g *grant) {
	fence := g.reenteredFence()
	if fence == 0 {
		fence = m.nextFence()
	}
	g.upgrades = nil
	m.hold(g, fence)
	if g.ttl > 0 {
		m.setDeadline(g, m.now.Add(g.ttl))
	}
}

// reenteredFence is the one fence under which g's owner has all its locks, or 0.
func (g *grant) reenteredFence() base.Fence {
	var fence base.Fence
	for i := range g.places {
		outer := g.places[i].lock.reentered(g)
		if outer == nil || i > 0 && outer.fence != fence {
			return 0
		}
		fence = outer.fence
	}
	return fence
}

// serveWaiters grants what the latest changes have made room for, and drops
// the locks that nobody wants.
func (m *Machine) serveWaiters() {
	for i := 0; i < len(m.changed); i++ { // it grows as waiters leave other lines
		l := m.changed[i]
		for l.waiters.first != nil && l.waiters.first.grant.isNext() {
			g := l.waiters.first.grant
			m.leaveLines(g)
			m.admit(g)
			m.notify(g.session, Notice{Ticket: g.ticket.number, Fence: g.fence, Deadline: g.deadline})
		}
		l.changed, m.changed[i] = false, nil
		if l.holders.size == 0 && l.waiters.size == 0 {
			m.removeLock(l)
		}
	}
	if m.changed = m.changed[:0]; sparse(0, cap(m.changed)) {
		m.changed = nil
	}
}

func (g *grant) isNext() bool {
	for i := range g.places {
		p := &g.places[i]
		if (p.lock.waiters.first != p || !p.lock.fits(g)) && p.lock.reentered(g) == nil {
			return false
		}
	}
	return true
}

// end gives a request up, whatever has become of it. So it is safe to repeat,
// and a cancel that crosses its grant releases that grant. Its Value is the
// number of waiters that it leaves the lock to.
func (m *Machine) end(id ticket, a *Answer) Status {
	if g := m.request(id); g != nil {
		m.reportRemoval(g, a)
		m.remove(g)
		a.Value = int64(g.places[0].lock.waiters.size)
		m.spareGrants.keep(g)
		return OK
	}
	if p := m.pins.items[id]; p != nil {
		m.unpin(p, Again)
		m.expireGrants()
		return OK
	}
	return NotHeld
}

func (m *Machine) extend(id ticket, c *Command, a *Answer) Status {
	g := m.request(id)
	if g == nil || g.waiting() {
		return NotHeld
	}
	if c.Op == OpBind {
		if g.entry == nil {
			if g.fenceIsBound() {
				return Locked
			}
			m.bind(g, &binding{mapName: strings.Clone(c.Map), key: strings.Clone(c.Names[0])})
		} else if g.entry.mapName != c.Map || g.entry.key != c.Names[0] {
			return OtherEntry
		}
	}
	m.renew(g, m.now.Add(c.TTL), a)
	a.Deadline = g.deadline
	return OK
}

// fenceIsBound reports whether an entry releases another grant under g's fence.
// Entries name their grant by lock and fence, so they could not tell the two apart.
func (g *grant) fenceIsBound() bool {
	return g.owner != "" && slices.ContainsFunc(g.places, func(p place) bool {
		return p.lock.under(g.fence, (*grant).isBound) != nil
	})
}

// prolong lengthens a fixed lease by its fence. It never shortens one, since
// the member that took it may be counting on the later time.
func (m *Machine) prolong(c *Command) Status {
	g := m.findGrant(c.Names[0], c.Fence, func(g *grant) bool { return g.deadline != 0 && g.entry == nil })
	if g == nil {
		return NotHeld
	}
	m.setDeadline(g, max(g.deadline, m.now.Add(c.TTL)))
	return OK
}

// findGrant returns the lock's latest grant under the fence that matches, or nil.
func (m *Machine) findGrant(name string, fence base.Fence, matches func(*grant) bool) *grant {
	if l := m.lockNamed(name); l != nil {
		return l.under(fence, matches)
	}
	return nil
}

func (l *lock) under(fence base.Fence, matches func(*grant) bool) *grant {
	return l.holdersFor(rollKey{fence: fence}).latest(func(g *grant) bool { return g.fence == fence && matches(g) })
}

// unlock ends the latest grant of each lock under the fence.
func (m *Machine) unlock(c *Command, a *Answer) Status {
	var grants []*grant
	again := c.Expected == perhapsApplied
	for _, name := range c.Names {
		g := m.findGrant(name, c.Fence, func(*grant) bool { return true })
		if g != nil && (!again || g.owner == "") && !slices.Contains(grants, g) {
			grants = append(grants, g)
		}
	}
	switch {
	case len(grants) > 0:
		return m.revokeUnlessPinned(grants, a)
	case again:
		return Unchanged
	default:
		return NotHeld
	}
}

// info describes the first of the locks that is held, or else waited for.
func (m *Machine) info(c *Command, a *Answer) Status {
	var chosen *lock
	for _, name := range c.Names {
		if l := m.lockNamed(name); l != nil && (chosen == nil || chosen.holders.size == 0 && l.holders.size > 0) {
			chosen = l
		}
	}
	if chosen != nil {
		a.Locks = append(a.Locks, chosen.info())
	}
	return OK
}

func (l *lock) info() LockInfo {
	info := LockInfo{Name: l.name, Kind: l.kind, Capacity: l.capacity, Holders: l.holders.size, Waiters: l.waiters.size}
	if l.holders.last != nil {
		g := l.holders.last.grant
		info.Fence, info.Owner, info.Member, info.Deadline = g.fence, g.owner, g.ticket.member, g.deadline
		if h := g.holder(); h != nil {
			info.Owner = h.name
		}
	}
	return info
}
