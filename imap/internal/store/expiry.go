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

// Age is how long ago r, one of the store's own records, was applied or last
// used. It is zero where the store has no need to know.
func (s *Store) Age(name []byte, r *Record, now int64) int64 {
	since := now
	switch m := s.part(name); r.Kind {
	case Cleared:
		since = m.clearedAt
	case Tombstone:
		since = m.tombstones.nodes[m.tombstones.find(hashOf(r.Key), r.Key)].wake
	case Plain:
		if _, i := s.findByUse(name, r.Key); i != none {
			since = m.entries.recency.uses[i].at
		}
	default:
	}
	return max(now-since, 0)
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
