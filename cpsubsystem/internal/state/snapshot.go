package state

import (
	"maps"
	"slices"

	"github.com/filbertgrid/filbert/internal/wire"
)

// Snapshot encodes the whole state. Equal states give equal bytes.
//
// Pins and grants are written oldest first, so that reading them back in turn
// rebuilds every line in its order.
func (m *Machine) Snapshot() []byte {
	b := append(make([]byte, 0, m.bytes/8+256), format)
	b = wire.AppendInt(wire.AppendInt(b, int64(m.now)), int64(m.fence))

	b = wire.AppendUint(b, uint64(len(m.sessions.items)))
	for _, id := range slices.Sorted(maps.Keys(m.sessions.items)) {
		b = m.sessions.items[id].append(b)
	}
	b = wire.AppendUint(b, uint64(len(m.pins.items)))
	for _, p := range m.sortedPins() {
		b = p.append(b)
	}
	b = wire.AppendUint(b, uint64(m.grants.size))
	for p := m.grants.first; p != nil; p = p.next {
		b = p.grant.append(b)
	}
	b = wire.AppendUint(b, uint64(len(m.counters.items)))
	for _, name := range slices.Sorted(maps.Keys(m.counters.items)) {
		b = m.counters.items[name].append(wire.AppendBytes(b, name))
	}
	return b
}

func (s *session) append(b []byte) []byte {
	b = wire.AppendFixed(wire.AppendFixed(b, s.id), uint64(s.member))
	b = wire.AppendBool(wire.AppendInt(b, int64(s.deadline)), s.lapsed)
	b = wire.AppendBytes(wire.AppendUint(b, s.number), s.answers)
	return appendNotices(wire.AppendUint(b, s.heard), s.notices)
}

func (t ticket) append(b []byte) []byte {
	return wire.AppendUint(wire.AppendFixed(b, uint64(t.member)), t.number)
}

func (p *pin) append(b []byte) []byte {
	b = wire.AppendUint(p.ticket.append(b), p.session)
	if b = wire.AppendBool(b, p.behind != nil); p.behind != nil {
		b = wire.AppendBool(p.behind.ticket.append(b), p.covered)
	}
	return b
}

func (g *grant) append(b []byte) []byte {
	b = wire.AppendUint(g.ticket.append(b), g.session)
	b = wire.AppendInt(wire.AppendInt(b, int64(g.fence)), g.weight)
	b = wire.AppendBytes(b, g.owner)
	b = wire.AppendInt(wire.AppendInt(b, int64(g.ttl)), int64(g.deadline))

	first := g.places[0].lock
	b = wire.AppendInt(append(b, byte(first.kind)), first.capacity)
	b = wire.AppendUint(b, uint64(len(g.places)))
	for i := range g.places {
		b = wire.AppendBytes(b, g.places[i].lock.name)
	}
	if b = wire.AppendBool(b, g.upgrades != nil); g.upgrades != nil {
		b = g.upgrades.ticket.append(b)
	}
	if b = wire.AppendBool(b, g.entry != nil); g.entry != nil {
		b = g.entry.append(b)
	}
	return b
}

func (e *binding) append(b []byte) []byte {
	b = wire.AppendUint(wire.AppendBytes(wire.AppendBytes(b, e.mapName), e.key), e.renewal)
	if b = wire.AppendBool(b, e.holder != nil); e.holder == nil {
		return b
	}
	b = wire.AppendBool(wire.AppendBytes(b, e.holder.name), e.confirmed)
	if b = wire.AppendBool(b, e.pin != nil); e.pin != nil {
		b = e.pin.ticket.append(b)
	}
	return b
}

func (n *counter) append(b []byte) []byte {
	b = wire.AppendUint(wire.AppendInt(b, n.value), uint64(len(n.takings)))
	for _, id := range slices.Sorted(maps.Keys(n.takings)) {
		t := n.takings[id]
		b = wire.AppendInt(wire.AppendInt(wire.AppendBytes(b, id), t.amount), t.left)
	}
	return b
}
