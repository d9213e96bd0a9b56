package store

import (
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Followers are told of an entry's first use in each period, and of no later one.
// So what they know of its last use is less than one period behind.
func (m *mapPart) period() time.Duration { return m.maxIdle/10 + base.Patience }

// idleDeadline allows for what an earlier primary did not tell, and for the time
// in which readers waited for this one. It leaves the known use as it is, so that
// the allowances of many moves do not add up.
func (s *Store) idleDeadline(m *mapPart, i ref) int64 {
	known := m.entries.recency.uses[i].at
	unknown := min(After(known, m.period()+base.Patience), s.inherited)
	return After(max(known, unknown), m.maxIdle)
}

func (s *Store) nextIdle(m *mapPart) int64 {
	if m.maxIdle == 0 || m.entries == nil || m.entries.recency.oldest == none {
		return Never
	}
	return s.idleDeadline(m, m.entries.recency.oldest)
}

// Inherit makes this the primary's store, which knows of every use from now on.
func (s *Store) Inherit(now int64) {
	s.inherited = now
	s.SortByUse()
}

// SortByUse orders the entries that were applied with their ages, as in a copy.
func (s *Store) SortByUse() {
	for name := range s.config.ByUse {
		if m := s.maps[name]; m != nil && m.entries != nil {
			m.entries.recency.sort()
			s.reschedule(m)
		}
	}
}

// Touch notes a read of a plain entry, and reports whether followers must be told.
func (s *Store) Touch(name, key []byte, now int64) (news bool) {
	m, i := s.findByUse(name, key)
	if i == none {
		return false
	}
	recency, period := m.entries.recency, int64(m.period())
	news = m.maxIdle > 0 && now/period != recency.uses[i].at/period
	recency.touch(i, now, s.config.turns.Add(1))
	recency.uses[i].read = true
	return news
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
