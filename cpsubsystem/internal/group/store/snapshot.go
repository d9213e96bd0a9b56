package store

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/internal/wire"
)

// Snapshot is the machine's state and the group's voters as of one entry.
type Snapshot struct {
	Index, Term uint64
	ConfigIndex uint64
	Config      raft.Configuration
	State       []byte // never written to
}

// DecodeConfig is raft.DecodeConfiguration with an error in place of its panic.
func DecodeConfig(b []byte) (config raft.Configuration, err error) {
	defer func() {
		if recover() != nil {
			err = wire.ErrMalformed
		}
	}()
	return raft.DecodeConfiguration(b), nil
}

func (s Snapshot) encode() []byte {
	b := wire.AppendUint(nil, s.Index)
	b = wire.AppendUint(b, s.Term)
	b = wire.AppendUint(b, s.ConfigIndex)
	b = wire.AppendBytes(b, raft.EncodeConfiguration(s.Config))
	return append(b, s.State...)
}

func decodeSnapshot(b []byte) (Snapshot, error) {
	r := wire.NewReader(b)
	s := Snapshot{Index: r.Uint(), Term: r.Uint(), ConfigIndex: r.Uint()}
	config := r.Bytes()
	s.State = r.Rest()
	err := r.Err()
	if err == nil {
		s.Config, err = DecodeConfig(config)
	}
	return s, err
}

func (s Snapshot) meta() *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: strconv.FormatUint(s.Index, 10), Size: int64(len(s.State)),
		Index: s.Index, Term: s.Term, Configuration: s.Config, ConfigurationIndex: s.ConfigIndex,
	}
}

func (c *Copy) latestSnapshot() Snapshot {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.snapshot
}

// List returns the latest snapshot, the only one that is kept.
func (c *Copy) List() ([]*raft.SnapshotMeta, error) {
	if s := c.latestSnapshot(); s.Index > 0 {
		return []*raft.SnapshotMeta{s.meta()}, nil
	}
	return nil, nil
}

// Open reads the snapshot that List named, unless it has been replaced since.
func (c *Copy) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s := c.latestSnapshot()
	if meta := s.meta(); meta.ID == id {
		return meta, io.NopCloser(bytes.NewReader(s.State)), nil
	}
	return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
}

// Create starts a snapshot, which nobody sees until it is closed.
func (c *Copy) Create(
	_ raft.SnapshotVersion, index, term uint64, config raft.Configuration, configIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &sink{owner: c, snapshot: Snapshot{Index: index, Term: term, ConfigIndex: configIndex, Config: config}}, nil
}

type sink struct {
	owner    *Copy
	snapshot Snapshot
}

func (s *sink) ID() string    { return s.snapshot.meta().ID }
func (s *sink) Cancel() error { return nil }
func (s *sink) Close() error  { return s.owner.saveSnapshot(s.snapshot) }

func (s *sink) Write(b []byte) (int, error) {
	s.snapshot.State = append(s.snapshot.State, b...)
	return len(b), nil
}

func (c *Copy) saveSnapshot(s Snapshot) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	if s.Index <= c.latestSnapshot().Index {
		return nil
	}
	if err := c.disk.saveSnapshot(s); err != nil {
		return err
	}
	if c.adopt(s) {
		if err := c.disk.delete(0, s.Index); err != nil {
			return err
		}
	}
	return c.disk.saveRecord(c.record())
}

// adopt makes s the latest snapshot. If the log does not lead up to it, the
// entries that it covers are dropped, so that they are never served. Later ones
// stay until a leader overwrites them, because Raft remembers its last index.
func (c *Copy) adopt(s Snapshot) (dropped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshot = s
	if entry := c.at(s.Index); entry != nil && entry.Term == s.Term {
		return false
	}
	c.entries = append([]raft.Log(nil), c.entries[c.countThrough(s.Index):]...)
	return true
}
