package store

import (
	"iter"
	"maps"
	"slices"
)

// End is the place after a scan's last entry. A scan starts at zero.
const End = 1 << 32

// Scan visits a map's entries from a place on, until soon after visit returns
// false, and returns the place to go on from. Places mean the same in every
// copy, so an entry that exists throughout is visited exactly once. visit must
// not change the store.
func (s *Store) Scan(name []byte, from uint64, now int64, visit func(*Record) bool) uint64 {
	m := s.part(name)
	if m == nil {
		return End
	}
	var r Record
	return m.entries.walk(from, func(i ref) bool {
		s.readEntry(m, i, now, &r)
		return visit(&r)
	})
}

// Claims lists the claims on a map's keys.
func (s *Store) Claims(name []byte) []Record {
	m := s.part(name)
	if m == nil {
		return nil
	}
	claims := make([]Record, m.claims.len())
	for i := range claims {
		m.claims.read(ref(i), &claims[i])
	}
	return claims
}

// Len counts a map's entries, those that are due included.
func (s *Store) Len(name []byte) int {
	if m := s.part(name); m != nil {
		return m.entries.len()
	}
	return 0
}

// Maps yields what the store holds of each map.
func (s *Store) Maps() iter.Seq2[string, Totals] {
	return func(yield func(string, Totals) bool) {
		for name, m := range s.maps {
			if !yield(name, m.totals()) {
				return
			}
		}
	}
}

// Cursor is a place in a walk over all of a store's records.
type Cursor struct {
	names []string // the maps still to go
	shelf int
	from  uint64
}

// Cursor starts a walk, which meets every record that stays unchanged until its end.
func (s *Store) Cursor() *Cursor { return &Cursor{names: slices.Collect(maps.Keys(s.maps))} }

// Walk goes on from c until it has visited about maxBytes, and reports whether
// more is left. visit must not change the store.
func (s *Store) Walk(c *Cursor, maxBytes int, visit func(name []byte, r *Record)) (more bool) {
	var r Record
	for ; len(c.names) > 0; c.names, c.shelf = c.names[1:], 0 {
		m := s.maps[c.names[0]]
		if m == nil {
			c.from = 0
			continue
		}
		if m.cleared != 0 && c.shelf == 0 && c.from == 0 {
			visit(m.name, &Record{Kind: Cleared, Version: m.cleared})
		}
		shelves := [...]*shelf{m.entries, m.tombstones, m.claims}
		for ; c.shelf < len(shelves); c.shelf, c.from = c.shelf+1, 0 {
			if maxBytes <= 0 {
				return true
			}
			shelf := shelves[c.shelf]
			c.from = shelf.walk(c.from, func(i ref) bool {
				shelf.read(i, &r)
				visit(m.name, &r)
				maxBytes -= len(m.name) + int(shelf.nodes[i].size) + recordOverhead
				return maxBytes > 0
			})
			if c.from != End {
				return true
			}
		}
	}
	return false
}
