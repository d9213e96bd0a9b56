package store

import (
	"iter"
	"time"
)

func orNever(deadline int64) int64 {
	if deadline == 0 {
		return Never
	}
	return deadline
}

// After is the deadline that lies d after now. It stops short of overflow.
func After(now int64, d time.Duration) int64 {
	return now + min(int64(d), Never-1-max(now, 0))
}

func (s *Store) readEntry(m *mapPart, i ref, now int64, r *Record) {
	m.entries.read(i, r)
	r.Due = orNever(r.Deadline) <= now || m.maxIdle > 0 && r.Kind == Plain && s.idleDeadline(m, i) <= now
}

func (s *Store) idleDeadline(m *mapPart, i ref) int64 {
	return After(max(m.entries.recency.uses[i].at, s.idleSince), m.maxIdle)
}

func (s *Store) nextIdle(m *mapPart) int64 {
	if m.maxIdle == 0 || m.entries == nil || m.entries.recency.oldest == none {
		return Never
	}
	return s.idleDeadline(m, m.entries.recency.oldest)
}

// RestartIdle counts every entry as used now. A new primary has not been told
// of every read, so it cannot know which entries were idle.
func (s *Store) RestartIdle(now int64) { s.idleSince = now }

// Touch notes a read of a plain entry.
func (s *Store) Touch(name, key []byte, now int64) {
	if m, i := s.findByUse(name, key); i != none {
		m.entries.recency.touch(i, now, s.config.turns.Add(1))
		m.entries.recency.uses[i].read = true
	}
}

// KeptByReads reports whether the entry was read within its MaxIdle and since it
// was last applied, which the other side of a split cannot know.
func (s *Store) KeptByReads(name, key []byte, now int64) bool {
	m, i := s.findByUse(name, key)
	if i == none || m.maxIdle == 0 {
		return false
	}
	return m.keeps(m.entries.recency.uses[i], now)
}

func (m *mapPart) keeps(last use, now int64) bool {
	return last.read && After(last.at, m.maxIdle) > now
}

// ReadsAfter visits the entries that are kept by a read after the given turn, each
// map's in order of use, with that read's age. It returns the turn to go on from.
// visit must not change the store.
func (s *Store) ReadsAfter(turn uint64, now int64, visit func(name, key []byte, age int64)) uint64 {
	var r Record
	for name, maxIdle := range s.config.ByUse {
		m := s.maps[name]
		if maxIdle == 0 || m == nil || m.entries == nil {
			continue
		}
		uses, first := m.entries.recency.uses, none
		for i := m.entries.recency.newest; i != none && uses[i].turn > turn; i = uses[i].older {
			first = i
		}
		for i := first; i != none; i = uses[i].newer {
			if m.keeps(uses[i], now) {
				m.entries.read(i, &r)
				visit(m.name, r.Key, max(now-uses[i].at, 0))
			}
		}
	}
	return s.config.turns.Load()
}

// findByUse finds a plain entry of a map that is kept in order of use.
func (s *Store) findByUse(name, key []byte) (*mapPart, ref) {
	if m := s.part(name); m != nil && m.entries != nil && m.entries.recency != nil {
		if i := m.entries.find(hashOf(key), key); i != none && m.entries.nodes[i].shape&isBound == 0 {
			return m, i
		}
	}
	return nil, none
}

// LeastUsed reads into r the plain entry of a map that was used longest ago. It
// returns a number that orders this use among all the member's, or zero for none.
func (s *Store) LeastUsed(name []byte, r *Record) (turn uint64) {
	m := s.part(name)
	if m == nil || m.entries == nil || m.entries.recency == nil || m.entries.recency.oldest == none {
		return 0
	}
	i := m.entries.recency.oldest
	m.entries.read(i, r)
	return m.entries.recency.uses[i].turn
}

// Wake is a time before which no entry is due.
func (s *Store) Wake() int64 {
	if len(s.agenda) == 0 {
		return Never
	}
	return s.agenda[0].wake
}

// Due yields the entries that are due, with their map's name. The caller applies
// a tombstone for each plain one. A bound one stays, and comes again at retry.
func (s *Store) Due(now, retry int64) iter.Seq2[[]byte, *Record] {
	return func(yield func([]byte, *Record) bool) {
		var r Record
		for s.Wake() <= now {
			m := s.agenda[0]
			due := s.nextDue(m, now, retry, &r)
			if s.reschedule(m); due && !yield(m.name, &r) {
				return
			}
		}
	}
}

func (s *Store) nextDue(m *mapPart, now, retry int64, r *Record) bool {
	for m.entries.nextWake() <= now {
		i := m.entries.timeline[0]
		switch s.readEntry(m, i, now, r); {
		case !r.Due:
			m.entries.schedule(i, orNever(r.Deadline))
			continue
		case r.Kind == Bound:
			m.entries.schedule(i, retry)
		}
		return true
	}
	if s.nextIdle(m) > now {
		return false
	}
	s.readEntry(m, m.entries.recency.oldest, now, r)
	return true
}

// Age is how long the store has had r, one of its own records that age.
func (s *Store) Age(name []byte, r *Record, now int64) int64 {
	m := s.part(name)
	applied := m.clearedAt
	if r.Kind == Tombstone {
		applied = m.tombstones.nodes[m.tombstones.find(hashOf(r.Key), r.Key)].wake
	}
	return max(now-applied, 0)
}

// Forget drops the tombstones that arrived before a time, then the oldest of each
// map until that map's take no more than keepBytes, and the claims that have lapsed.
// It also frees the memory that the store has given up, so it is due regularly.
func (s *Store) Forget(before, keepBytes, now int64) {
	defer s.memory.free()
	if s.totals.Tombstones == 0 && s.totals.Claims == 0 {
		return
	}
	for _, m := range s.maps {
		totals := m.totals()
		for m.tombstones.len() > 0 && (m.tombstones.nextWake() < before || m.tombstones.bytes > keepBytes) {
			m.tombstones.remove(m.tombstones.timeline[0])
		}
		if m.clearedAt < before || keepBytes < shelfOverhead {
			m.cleared = 0
		}
		for m.claims.nextWake() <= now {
			m.claims.remove(m.claims.timeline[0])
		}
		s.account(m, totals)
	}
}
