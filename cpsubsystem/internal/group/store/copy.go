package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/internal/base"
)

// Raft's key for the term, which it does not export.
const termKey = "CurrentTerm"

// Raft recognises a missing key by this very text.
var errNoSuchKey = errors.New("not found")

// Lineage names a group. One that is recovered from another keeps its Born and
// is a Generation later.
type Lineage struct {
	Group      uint64 `json:"group,omitempty"`
	Born       int64  `json:"born,omitempty"` // wall clock, in microseconds
	Generation int    `json:"generation,omitempty"`
}

// Identity says whose copy this is.
type Identity struct {
	Lineage
	// Seat is the Raft ID. It belongs to this copy and to no other, since a
	// voter that comes back empty under its old ID would vote twice.
	Seat raft.ServerID `json:"seat"`
	// Floor is the highest fence of the groups that this member was in before.
	Floor base.Fence `json:"floor,omitempty"`
}

// Copy is a raft.LogStore, raft.StableStore and raft.SnapshotStore.
type Copy struct {
	identity Identity
	disk     *disk // nil in memory; changes only while no Raft runs on the copy

	// saving orders the writes of the record and the snapshot, which two of
	// Raft's goroutines make. Readers and appends never take it.
	saving sync.Mutex

	mu       sync.RWMutex
	entries  []raft.Log // consecutive
	values   map[string][]byte
	snapshot Snapshot // Index is 0 while there is none
}

// NewCopy returns an empty copy, for a leader to fill.
func NewCopy(identity Identity) *Copy {
	return &Copy{identity: identity, values: map[string][]byte{}}
}

// NewSeededCopy returns the first copy of a new group, with the given voters
// and the machine's state.
func NewSeededCopy(identity Identity, voters []raft.ServerID, state []byte) *Copy {
	var config raft.Configuration
	for _, seat := range voters {
		config.Servers = append(config.Servers, raft.Server{ID: seat, Address: raft.ServerAddress(seat)})
	}
	c := NewCopy(identity)
	c.values[termKey] = []byte("1")
	// Not at index 1, which a leader would send to a newcomer as an entry.
	c.snapshot = Snapshot{Index: 2, Term: 1, ConfigIndex: 1, Config: config, State: state}
	return c
}

// Identity is what the copy was made with.
func (c *Copy) Identity() Identity { return c.identity }

// Contents returns the latest snapshot and the entries after it.
func (c *Copy) Contents() (Snapshot, []raft.Log) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.snapshot, slices.Clone(c.entries[c.countThrough(c.snapshot.Index):])
}

// Last is the term and index of the latest entry, in the log or in the snapshot.
func (c *Copy) Last() (term, index uint64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if n := len(c.entries); n > 0 {
		return c.entries[n-1].Term, c.entries[n-1].Index
	}
	return c.snapshot.Term, c.snapshot.Index
}

// Holds reports whether the copy has that committed entry and all before it.
func (c *Copy) Holds(term, index uint64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry := c.at(index)
	return index <= c.snapshot.Index || entry != nil && entry.Term == term
}

// countThrough is the number of entries up to and including index.
func (c *Copy) countThrough(index uint64) int {
	if len(c.entries) == 0 || index < c.entries[0].Index {
		return 0
	}
	return int(min(index-c.entries[0].Index+1, uint64(len(c.entries))))
}

func (c *Copy) at(index uint64) *raft.Log {
	if n := c.countThrough(index); n > 0 && c.entries[n-1].Index == index {
		return &c.entries[n-1]
	}
	return nil
}

// FirstIndex is that of the oldest entry in the log, or 0.
func (c *Copy) FirstIndex() (uint64, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.entries) == 0 {
		return 0, nil
	}
	return c.entries[0].Index, nil
}

// LastIndex is that of the latest entry in the log, or 0.
func (c *Copy) LastIndex() (uint64, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.entries) == 0 {
		return 0, nil
	}
	return c.entries[len(c.entries)-1].Index, nil
}

// GetLog reads one entry.
func (c *Copy) GetLog(index uint64, into *raft.Log) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	switch entry := c.at(index); {
	case entry != nil:
		*into = *entry
	case index > 0 && index == c.snapshot.Index:
		// A follower looks for the term before an append in its log alone. Without
		// this stand-in it would refuse, for good, to have the first entry after a
		// snapshot sent again. A leader never sends it, for lack of the one before.
		*into = raft.Log{Index: index, Term: c.snapshot.Term, Type: raft.LogNoop}
	default:
		return raft.ErrLogNotFound
	}
	return nil
}

// StoreLog appends one entry.
func (c *Copy) StoreLog(entry *raft.Log) error { return c.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends consecutive entries, and keeps their buffers.
func (c *Copy) StoreLogs(entries []*raft.Log) error {
	if _, last := c.Last(); entries[0].Index != last+1 {
		return fmt.Errorf("entry %d does not follow entry %d", entries[0].Index, last)
	}
	if err := c.disk.append(entries); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		c.entries = append(c.entries, *entry)
	}
	return nil
}

// DeleteRange drops the oldest or the latest entries.
func (c *Copy) DeleteRange(from, through uint64) error {
	if err := c.disk.delete(from, through); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = slices.Delete(c.entries, c.countThrough(max(from, 1)-1), c.countThrough(through))
	return nil
}

// Get reads one of Raft's values.
func (c *Copy) Get(key []byte) ([]byte, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if value, found := c.values[string(key)]; found {
		return value, nil
	}
	return nil, errNoSuchKey
}

// GetUint64 reads what SetUint64 wrote.
func (c *Copy) GetUint64(key []byte) (uint64, error) {
	value, err := c.Get(key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(value), 10, 64)
}

// SetUint64 writes one of Raft's numbers.
func (c *Copy) SetUint64(key []byte, value uint64) error {
	err := c.Set(key, strconv.AppendUint(nil, value, 10))
	if string(key) == termKey {
		// Raft panics if it cannot save the term. Going on is safe, because once Err
		// is set nothing more is written and the replica neither sends nor answers.
		return nil
	}
	return err
}

// Set writes one of Raft's values.
func (c *Copy) Set(key, value []byte) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	next := c.record()
	next.Values[string(key)] = slices.Clone(value)
	if err := c.disk.saveRecord(next); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = next.Values
	return nil
}

func (c *Copy) record() record {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return record{Identity: c.identity, Values: maps.Clone(c.values), Snapshot: c.snapshot.Index}
}

// Err is the first failure of the disk. The memory then still holds all that
// was acknowledged, and takes no more until a Dir keeps it again.
func (c *Copy) Err() error { return c.disk.failure() }
