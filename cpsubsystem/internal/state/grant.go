package state

import (
	"hash/maphash"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/index"
	"github.com/filbertgrid/filbert/internal/base"
)

// lock exists only while someone has it or waits for it. Exclusive, shared and
// counted locks differ only in capacity and in the weights of their grants.
type lock struct {
	name             string
	kind             Kind
	changed          bool // it is in Machine.changed
	capacity, used   int64
	holders, waiters line
	roll             *roll // nil until holders is too long to search
	link             index.Link[lock]
}

// ticket names a request for good, whichever session its member has by now.
type ticket struct {
	member base.MemberID
	number uint64 // 0 for a key of a hold, which belongs to no request
}

// grant is a request for one or more locks, from its wait to its end.
type grant struct {
	ticket   ticket
	session  uint64
	serial   uint64     // when it joined the lines that it stands in
	fence    base.Fence // 0 while it waits
	weight   int64
	owner    string        // who may enter again
	ttl      time.Duration // what a waiter asked for
	deadline Time          // 0: it lasts as long as the session
	slot     int           // its index in deadlines plus one, or 0
	upgrades *grant        // the read lock of a waiting upgrade
	entry    *binding
	places   []place // one for each lock
	only     [1]place
	among    place // all grants
	link     index.Link[grant]
}

func (g *grant) waiting() bool { return g.fence == 0 }

func (g *grant) size() int64 { return int64(grantBytes + len(g.owner) + placeBytes*len(g.places)) }

func (m *Machine) lockNamed(name string) *lock {
	for link := m.locks.First(maphash.String(m.seed, name)); link != nil; link = link.Next() {
		if link.Item.name == name {
			return link.Item
		}
	}
	return nil
}

func (t ticket) hash() uint64 { return uint64(t.member) + t.number }

func (m *Machine) request(id ticket) *grant {
	for link := m.requests.First(id.hash()); link != nil; link = link.Next() {
		if link.Item.ticket == id {
			return link.Item
		}
	}
	return nil
}

func (m *Machine) removeLock(l *lock) {
	m.locks.Remove(&l.link)
	m.bytes -= int64(lockBytes + len(l.name))
	m.spareLocks.keep(l)
}

func (m *Machine) addLock(name string, kind Kind, capacity int64) *lock {
	l := m.spareLocks.take()
	l.name, l.kind, l.capacity = name, kind, capacity
	m.locks.Add(&l.link, l, maphash.String(m.seed, name))
	m.bytes += int64(lockBytes + len(name))
	return l
}

// addGrant registers g for locks. The caller then has it hold or wait.
func (m *Machine) addGrant(g *grant, locks ...*lock) {
	if g.places = g.only[:]; len(locks) > 1 {
		g.places = make([]place, len(locks))
	}
	for i, l := range locks {
		g.places[i] = place{grant: g, lock: l}
	}
	if g.ticket.number != 0 {
		m.requests.Add(&g.link, g, g.ticket.hash())
	}
	m.bytes += g.size()
}

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

// makeYoungest records that g joins its lines after every other grant.
func (m *Machine) makeYoungest(g *grant) {
	g.serial, g.among.grant = m.nextSerial(), g
	m.grants.insert(&g.among, nil)
}

func (m *Machine) hold(g *grant, fence base.Fence) {
	g.fence = fence
	m.makeYoungest(g)
	for i := range g.places {
		p := &g.places[i]
		p.lock.holders.insert(p, nil)
		p.lock.used += g.weight
		if p.lock.roll != nil {
			p.lock.roll.add(g)
		}
	}
}

// wait queues g for all its locks at once. Any two waiters thus stand in the
// same order in every line, and cannot block each other in a circle. An upgrade
// goes first, because those before it would wait for its read lock.
func (m *Machine) wait(g *grant) {
	m.makeYoungest(g)
	for i := range g.places {
		p := &g.places[i]
		if g.upgrades != nil {
			p.lock.waiters.insert(p, p.lock.waiters.first)
		} else {
			p.lock.waiters.insert(p, nil)
		}
	}
}

// leaveLines takes g out of its locks' lines. Nobody moves up before
// serveWaiters, so a command can end several grants as one step.
func (m *Machine) leaveLines(g *grant) {
	m.grants.remove(&g.among)
	for i := range g.places {
		p := &g.places[i]
		l := p.lock
		if g.waiting() {
			l.waiters.remove(p)
		} else {
			l.holders.remove(p)
			l.used -= g.weight
			if l.roll != nil {
				l.roll.remove(g)
			}
		}
		if !l.changed {
			l.changed = true
			m.changed = append(m.changed, l)
		}
	}
}

// remove ends a grant or a wait.
func (m *Machine) remove(g *grant) {
	m.leaveLines(g)
	m.unschedule(g)
	if g.ticket.number != 0 {
		m.requests.Remove(&g.link)
	}
	if g.entry != nil {
		m.unbind(g)
	}
	m.bytes -= g.size()
	if next := g.places[0].lock.waiters.first; next != nil && next.grant.upgrades == g {
		m.revoke(next.grant, NotHeld)
	}
}

// revoke ends a grant or a wait that its member has not given up, and says so.
func (m *Machine) revoke(g *grant, why Status) {
	m.notify(g.session, Notice{Ticket: g.ticket.number, Status: why})
	m.remove(g)
}
