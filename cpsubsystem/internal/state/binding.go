package state

import (
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// pinnedFor is the time left that a pinned hold reports once it is overdue.
const pinnedFor = time.Second

// binding ties a grant to the map entry that shows it.
type binding struct {
	mapName, key string
	renewal      uint64

	// The rest is for a key of a hold.
	holder    *holder
	place     place // in the holder's line
	confirmed bool
	pin       *pin
}

func (b *binding) size() int64 { return int64(bindingBytes + len(b.mapName) + len(b.key)) }

func (g *grant) holder() *holder {
	if g.entry == nil {
		return nil
	}
	return g.entry.holder
}

func (g *grant) isBound() bool { return g.entry != nil }

func (g *grant) pinned() bool { return g.entry != nil && g.entry.pin != nil }

func (m *Machine) bind(g *grant, b *binding) {
	g.entry = b
	m.bytes += b.size()
	if b.holder != nil {
		b.place.grant = g
		b.holder.keys.insert(&b.place, nil)
	}
}

func (m *Machine) unbind(g *grant) {
	b := g.entry
	m.bytes -= b.size()
	if h := b.holder; h != nil {
		if h.keys.remove(&b.place); h.keys.size == 0 {
			m.holders.Remove(&h.link)
			m.bytes -= h.size()
		}
	}
}

// describe returns the entry that shows the bound grant g.
func (m *Machine) describe(g *grant) Entry {
	b := g.entry
	e := Entry{
		Map: b.mapName, Key: b.key, Lock: g.places[0].lock.name,
		Fence: g.fence, Renewal: b.renewal, Confirmed: b.confirmed, Deadline: g.deadline, Due: g.deadline,
	}
	if b.holder != nil {
		e.Holder = b.holder.name
	}
	if b.pin != nil {
		e.Due = max(e.Due, m.now.Add(pinnedFor))
	}
	return e
}

func (m *Machine) reportWrites(grants []*grant, a *Answer) {
	for _, g := range grants {
		a.Write = append(a.Write, m.describe(g))
	}
}

func (m *Machine) reportRemoval(g *grant, a *Answer) {
	if g.entry != nil {
		a.Remove = append(a.Remove, m.describe(g))
	}
}

// renew moves g's deadline, and reports its entry if it has one.
func (m *Machine) renew(g *grant, deadline Time, a *Answer) {
	m.setDeadline(g, deadline)
	if g.entry != nil {
		g.entry.renewal++
		a.Write = append(a.Write, m.describe(g))
	}
}

// bound returns the grant that an entry names, or nil if it is over.
func (m *Machine) bound(name string, fence base.Fence) *grant {
	return m.findGrant(name, fence, (*grant).isBound)
}

// anyPinned adds the pinned keys among grants to the answer.
func anyPinned(grants []*grant, a *Answer) bool {
	for _, g := range grants {
		if g.pinned() {
			a.Names = append(a.Names, g.entry.key)
		}
	}
	return len(a.Names) > 0
}

// revokeUnlessPinned ends all of grants or none.
func (m *Machine) revokeUnlessPinned(grants []*grant, a *Answer) Status {
	if anyPinned(grants, a) {
		return Pinned
	}
	for _, g := range grants {
		m.reportRemoval(g, a)
		m.revoke(g, NotHeld)
	}
	return OK
}

func (m *Machine) retime(c *Command, a *Answer) Status {
	g := m.bound(c.Names[0], c.Fence)
	if g == nil {
		return NotHeld
	}
	if anyPinned([]*grant{g}, a) {
		return Pinned
	}
	deadline := m.now.Add(c.TTL)
	if deadline < g.deadline {
		m.notify(g.session, Notice{Ticket: g.ticket.number, Status: Shortened, Deadline: deadline})
	}
	m.renew(g, deadline, a)
	return OK
}

func (m *Machine) free(c *Command, a *Answer) Status {
	status := OK
	for i, name := range c.Names {
		switch g := m.bound(name, c.Fences[i]); {
		case g == nil:
		case c.Expected != 0 && uint64(c.Expected) != g.entry.renewal:
			// A hold's entry can catch up from here, in case whoever changed the hold has died.
			if status = Unchanged; g.holder() != nil {
				a.Write = append(a.Write, m.describe(g))
			}
		case g.pinned():
			status, a.Names = Pinned, append(a.Names, g.entry.key)
		default:
			m.reportRemoval(g, a)
			m.revoke(g, NotHeld)
		}
	}
	return status
}

// due only reads. Whatever has run out ended when this batch began, so no
// request of the map's, however stale, can free a lock early.
func (m *Machine) due(c *Command, a *Answer) Status {
	for i, name := range c.Names {
		var due Time
		if g := m.bound(name, c.Fences[i]); g != nil {
			due = m.describe(g).Due
		}
		a.Deadlines = append(a.Deadlines, due)
	}
	return OK
}
