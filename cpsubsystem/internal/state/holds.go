package state

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/index"
)

// keySeparator joins a map's name and a key into the name of the key's lock.
const keySeparator = ":"

// holder exists while it has keys. Each key is a grant of its own, so that it
// can be extended, confirmed or released alone.
type holder struct {
	mapName, name string
	keys          line
	link          index.Link[holder]
}

func (h *holder) size() int64 { return int64(lockBytes + len(h.mapName) + len(h.name)) }

func (m *Machine) holderHash(mapName, name string) uint64 {
	return maphash.String(m.seed, mapName)<<1 ^ maphash.String(m.seed, name)
}

// findHolder returns the holder, or nil if it has no key.
func (m *Machine) findHolder(mapName, name string) *holder {
	for link := m.holders.First(m.holderHash(mapName, name)); link != nil; link = link.Next() {
		if h := link.Item; h.name == name && h.mapName == mapName {
			return h
		}
	}
	return nil
}

// holderFor returns the holder, new if need be. The caller gives it a key.
func (m *Machine) holderFor(mapName, name string) *holder {
	h := m.findHolder(mapName, name)
	if h == nil {
		h = &holder{mapName: strings.Clone(mapName), name: strings.Clone(name)}
		m.holders.Add(&h.link, h, m.holderHash(mapName, name))
		m.bytes += h.size()
	}
	return h
}

func (m *Machine) keyLock(mapName, key string) *lock {
	m.name = append(append(append(m.name[:0], mapName...), keySeparator...), key...)
	for link := m.locks.First(maphash.Bytes(m.seed, m.name)); link != nil; link = link.Next() {
		if link.Item.name == string(m.name) {
			return link.Item
		}
	}
	return nil
}

// keyOf returns the grant by which h has the lock, or nil. Either may be nil.
func (l *lock) keyOf(h *holder) *grant {
	if h == nil || l == nil || l.holders.first == nil || l.holders.first.grant.holder() != h {
		return nil
	}
	return l.holders.first.grant
}

// heldInAnotherMap reports whether the lock is a key of another map's hold. With
// colons in the names, two maps can have keys that spell the same lock.
func (l *lock) heldInAnotherMap(mapName string) bool {
	if l.holders.first == nil {
		return false
	}
	h := l.holders.first.grant.holder()
	return h != nil && h.mapName != mapName
}

// keysOf returns the holder's keys, oldest first.
func (m *Machine) keysOf(c *Command) []*grant {
	h := m.findHolder(c.Map, c.Owner)
	if h == nil {
		return nil
	}
	return h.keys.where(func(*grant) bool { return true })
}

func unconfirmed(keys []*grant) []*grant {
	return slices.DeleteFunc(keys, func(g *grant) bool { return g.entry.confirmed })
}

// selection returns the named keys that the holder has, and the names of the
// rest. No names stand for all its unconfirmed keys.
func (m *Machine) selection(c *Command) (keys []*grant, missing []string) {
	if len(c.Names) == 0 {
		return unconfirmed(m.keysOf(c)), nil
	}
	h := m.findHolder(c.Map, c.Owner)
	keys = make([]*grant, 0, len(c.Names))
	for _, key := range c.Names {
		if g := m.keyLock(c.Map, key).keyOf(h); g != nil {
			keys = append(keys, g)
		} else {
			missing = append(missing, key)
		}
	}
	return keys, missing
}

// take serves Take and Replace. In a rush nearly all are refused, so nothing
// is allocated before that is ruled out.
func (m *Machine) take(s *session, c *Command, a *Answer) Status {
	var own []*grant
	h, refusal := m.findHolder(c.Map, c.Owner), Locked
	for _, key := range c.Names {
		l := m.keyLock(c.Map, key)
		if g := l.keyOf(h); g != nil {
			own = append(own, g)
		} else if l != nil {
			if a.Names = append(a.Names, key); l.heldInAnotherMap(c.Map) {
				refusal, a.Names[0], a.Names[len(a.Names)-1] = OtherEntry, key, a.Names[0]
			}
		}
	}
	repeat := len(own) == len(c.Names) && !slices.ContainsFunc(own, func(g *grant) bool { return g.fence != own[0].fence })
	if !repeat || c.Op == OpReplace {
		for _, g := range own {
			if g.entry.confirmed {
				a.Names = append(a.Names, g.entry.key)
			}
		}
	}
	if len(a.Names) > 0 {
		return refusal
	}

	replaced, deadline := own, m.now.Add(c.TTL)
	if c.Op == OpReplace {
		if replaced = unconfirmed(m.keysOf(c)); len(replaced) > 0 {
			deadline = earliest(replaced)
		}
	}
	if repeat && len(replaced) == len(own) {
		m.reportWrites(own, a)
		return OK
	}
	if status := m.roomForKeys(c, replaced, a); status != OK {
		return status
	}
	m.grantKeys(s, c, replaced, deadline, a)
	return OK
}

// InTheWay returns the keys for which a Take would be refused now. It may miss
// a refusal, but never reports one that take would not, and changes nothing.
func (m *Machine) InTheWay(mapName, holder string, keys []string) (taken []string) {
	if m.findHolder(mapName, holder) != nil {
		return nil
	}
	for i, key := range keys {
		if l := m.keyLock(mapName, key); l != nil {
			if l.heldInAnotherMap(mapName) {
				return nil
			}
			taken = append(slices.Grow(taken, len(keys)-i), key)
		}
	}
	return distinct(taken)
}

func earliest(keys []*grant) Time {
	deadline := Never
	for _, g := range keys {
		deadline = min(deadline, g.deadline)
	}
	return deadline
}

func (m *Machine) roomForKeys(c *Command, replaced []*grant, a *Answer) Status {
	added := len(c.Names) - len(replaced)
	h := m.findHolder(c.Map, c.Owner)
	switch {
	case anyPinned(replaced, a):
		return Pinned
	case h != nil && h.keys.size+added > MaxHeldKeys:
		return TooManyKeys
	case added > 0 && m.full():
		return Full
	default:
		return OK
	}
}

// grantKeys ends the replaced keys and grants the named ones under one fence.
func (m *Machine) grantKeys(s *session, c *Command, replaced []*grant, deadline Time, a *Answer) {
	for _, g := range replaced {
		m.remove(g)
	}
	if len(c.Names) > 0 {
		h, fence := m.holderFor(c.Map, c.Owner), m.nextFence()
		for _, key := range c.Names {
			l := m.keyLock(c.Map, key)
			if l == nil {
				l = m.addLock(string(m.name), Mutex, 1)
			}
			g := &grant{ticket: ticket{member: s.member}, weight: 1}
			m.addGrant(g, l)
			m.hold(g, fence)
			m.bind(g, &binding{mapName: h.mapName, key: l.name[len(l.name)-len(key):], holder: h})
			m.renew(g, deadline, a)
		}
	}
	for _, g := range replaced {
		if g.places[0].lock.holders.size == 0 {
			m.reportRemoval(g, a)
		}
	}
}

// extendHold never shortens: the holder may have been told the later time.
func (m *Machine) extendHold(c *Command, a *Answer) Status {
	keys, missing := m.selection(c)
	if len(keys) == 0 || len(missing) > 0 {
		a.Names = append(a.Names, missing...)
		return NotHeld
	}
	if anyPinned(keys, a) {
		return Pinned
	}
	for _, g := range keys {
		m.renew(g, max(g.deadline, m.now.Add(c.TTL)), a)
	}
	return OK
}

func (m *Machine) release(c *Command, a *Answer) Status {
	keys, missing := m.selection(c)
	if len(keys) == 0 && len(missing) > 0 {
		a.Names = append(a.Names, missing...)
		return NotHeld
	}
	return m.revokeUnlessPinned(keys, a)
}

func (m *Machine) of(c *Command, a *Answer) Status {
	m.reportWrites(m.keysOf(c), a)
	return OK
}
