package store

import "time"

const (
	// Spares a key that is read often from waiting for the followers.
	shortestLag = 10 * time.Second
	// Covers the reads that a primary had yet to share, and the time until it is replaced.
	outage = 15 * time.Second
)

// lag is how far a read may put off an entry's end before the followers know of it.
func (m *mapPart) lag() time.Duration { return m.maxIdle/10 + shortestLag }

// idleDeadline allows for missed reads. It leaves the known use as it is, so that
// the allowances of many moves do not add up.
func (s *Store) idleDeadline(m *mapPart, i ref) int64 {
	known := m.entries.recency.uses[i].at
	unknown := min(After(known, m.lag()+outage), s.missedUntil)
	return After(max(known, unknown), m.maxIdle)
}

func (s *Store) nextIdle(m *mapPart) int64 {
	if m.maxIdle == 0 || m.entries == nil || m.entries.recency.oldest == none {
		return Never
	}
	return s.idleDeadline(m, m.entries.recency.oldest)
}

// AllowForMissedReads is for a primary that has not seen every read until then: it
// is new, or has another branch to merge, or its readers are being held up.
func (s *Store) AllowForMissedReads(until int64) { s.missedUntil = until }

// SortByUse orders the entries that were applied with their ages, as in a copy.
func (s *Store) SortByUse() {
	for name := range s.config.ByUse {
		if m := s.maps[name]; m != nil && m.entries != nil {
			m.entries.recency.sort()
			s.reschedule(m)
		}
	}
}

// Touch notes a read of a plain entry, and reports whether followers must know of it at once.
func (s *Store) Touch(name, key []byte, now int64) (urgent bool) {
	m, i := s.findByUse(name, key)
	if i == none {
		return false
	}
	recency := m.entries.recency
	urgent = m.maxIdle > 0 && now > After(recency.uses[i].at, m.lag())
	recency.touch(i, now, s.config.turns.Add(1))
	recency.uses[i].read = true
	return urgent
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

// Turn orders this moment among the uses of all the member's entries.
func (s *Store) Turn() uint64 { return s.config.turns.Load() }

// ReadsAfter visits the entries that are kept by a read after the given turn, each
// map's in order of use, with that read's age. visit must not change the store.
func (s *Store) ReadsAfter(turn uint64, now int64, visit func(name, key []byte, age int64)) {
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
