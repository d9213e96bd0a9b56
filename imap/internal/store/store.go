package store

import (
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Config is shared by the stores of one member.
type Config struct {
	// ByUse lists the maps whose entries are kept in order of use, each with its
	// MaxIdle, which may be zero.
	ByUse map[string]time.Duration
	// Bytes is the memory that their entries take in all.
	Bytes atomic.Int64

	turns    atomic.Uint64
	mappings atomic.Int32
}

// Totals counts what a store holds.
type Totals struct {
	Entries, Tombstones, Claims int
	EntryBytes, TombstoneBytes  int64
}

// Store is one copy of one partition.
type Store struct {
	config      *Config
	memory      memory
	maps        map[string]*mapPart
	agenda      agenda
	recent      *mapPart
	totals      Totals
	missedUntil int64 // it knows of every read since
}

// mapPart is what one partition holds of one map. An empty shelf is nil.
type mapPart struct {
	name                        []byte
	entries, tombstones, claims *shelf
	maxIdle                     time.Duration
	cleared                     base.Version // zero if it has no Cleared record
	clearedAt                   int64
	appointment
}

// New returns an empty store. Once it is used, only Reset frees all its memory.
func New(config *Config) *Store {
	return &Store{config: config, memory: memory{mappings: &config.mappings}}
}

// Reset empties the store.
func (s *Store) Reset() {
	s.config.Bytes.Add(-s.totals.EntryBytes)
	s.memory.freeAll()
	*s = *New(s.config)
}

// Totals counts what the store holds.
func (s *Store) Totals() Totals { return s.totals }

func (s *Store) part(name []byte) *mapPart {
	if s.recent == nil || string(s.recent.name) != string(name) {
		s.recent = s.maps[string(name)]
	}
	return s.recent
}

// Find reads a key's entry or tombstone into r, or else makes r Absent.
func (s *Store) Find(name, key []byte, now int64, r *Record) {
	if m := s.part(name); m != nil {
		hash := hashOf(key)
		if i := m.entries.find(hash, key); i != none {
			s.readEntry(m, i, now, r)
			return
		}
		if i := m.tombstones.find(hash, key); i != none {
			m.tombstones.read(i, r)
			return
		}
	}
	*r = Record{Key: key}
}

// FindClaim returns the claim on a key, or an Absent record.
func (s *Store) FindClaim(name, key []byte) (r Record) {
	if m := s.part(name); m != nil {
		if i := m.claims.find(hashOf(key), key); i != none {
			m.claims.read(i, &r)
		}
	}
	return r
}

// Cleared is the version of a map's Cleared record, or zero.
func (s *Store) Cleared(name []byte) base.Version {
	if m := s.part(name); m != nil {
		return m.cleared
	}
	return 0
}

// Apply makes r the state of its key, whatever that was.
func (s *Store) Apply(name []byte, r *Record, now int64) {
	if r.Kind == Used {
		s.Touch(name, r.Key, now)
		return
	}
	m := s.part(name)
	if m == nil {
		m = &mapPart{name: []byte(string(name)), maxIdle: s.config.ByUse[string(name)]}
		if s.maps == nil {
			s.maps = map[string]*mapPart{}
		}
		s.maps[string(name)] = m
	}
	before, hash := m.totals(), hashOf(r.Key)
	switch {
	case r.Live():
		s.putEntry(m, hash, r, now)
		m.tombstones.discard(hash, r.Key)
	case r.Kind == Tombstone:
		// It ages from its arrival, so that nobody else's clock can cut its life short.
		m.tombstones.discard(hash, r.Key)
		s.ensure(&m.tombstones, Tombstone).put(hash, r, now)
		m.entries.discard(hash, r.Key)
	case r.Kind == Cleared:
		m.cleared, m.clearedAt = max(m.cleared, r.Version), now
	case r.Deadline != 0:
		m.claims.discard(hash, r.Key)
		s.ensure(&m.claims, Claim).put(hash, r, r.Deadline)
	default:
		m.claims.discard(hash, r.Key)
	}
	s.account(m, before)
	s.reschedule(m)
}

func (s *Store) putEntry(m *mapPart, hash uint32, r *Record, now int64) {
	if m.entries == nil {
		m.entries = newShelf(Plain, &s.memory)
		if _, byUse := s.config.ByUse[string(m.name)]; byUse {
			m.entries.recency = &recency{oldest: none, newest: none}
		}
	}
	i := m.entries.put(hash, r, orNever(r.Deadline))
	switch recency := m.entries.recency; {
	case recency == nil:
	case r.Kind == Bound:
		recency.unlist(i)
	default:
		recency.touch(i, now, s.config.turns.Add(1))
	}
}

func (s *Store) ensure(at **shelf, kind Kind) *shelf {
	if *at == nil {
		*at = newShelf(kind, &s.memory)
	}
	return *at
}

func (s *shelf) discard(hash uint32, key []byte) {
	if i := s.find(hash, key); i != none {
		s.remove(i)
	}
}

func (m *mapPart) totals() (t Totals) {
	if m.entries != nil {
		t.Entries, t.EntryBytes = len(m.entries.nodes), m.entries.bytes
	}
	if m.tombstones != nil {
		t.Tombstones, t.TombstoneBytes = len(m.tombstones.nodes), m.tombstones.bytes
	}
	if m.cleared != 0 {
		t.Tombstones, t.TombstoneBytes = t.Tombstones+1, t.TombstoneBytes+shelfOverhead
	}
	t.Claims = m.claims.len()
	return t
}

// account lets go of what a change to m has left empty, and updates the totals.
func (s *Store) account(m *mapPart, before Totals) {
	for _, shelf := range [...]**shelf{&m.entries, &m.tombstones, &m.claims} {
		if *shelf != nil && len((*shelf).nodes) == 0 {
			(*shelf).arena.retire() // its other slices have shrunk back onto the heap
			*shelf = nil
		}
	}
	after := m.totals()
	if after == (Totals{}) {
		delete(s.maps, string(m.name))
		s.recent = nil
	}
	if after == before {
		return
	}
	s.totals.Entries += after.Entries - before.Entries
	s.totals.Tombstones += after.Tombstones - before.Tombstones
	s.totals.Claims += after.Claims - before.Claims
	s.totals.TombstoneBytes += after.TombstoneBytes - before.TombstoneBytes
	s.totals.EntryBytes += after.EntryBytes - before.EntryBytes
	s.config.Bytes.Add(after.EntryBytes - before.EntryBytes)
}

// Growth is about how many more bytes the store takes once next replaces old.
func Growth(old, next *Record) int64 {
	if old.Live() {
		return int64(len(next.Value) - len(old.Value))
	}
	return int64(len(next.Key)+len(next.Value)) + recordOverhead
}
