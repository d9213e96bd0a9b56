package group

import (
	"encoding/binary"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// An entry's Extensions are its tag: its kind, and the term it was proposed in.
const (
	kindCommand byte = iota // for the machine
	kindMarker              // the leader's own: a nonce, and a fence to rise above
)

const (
	// A snapshot is due after this many bytes of log, or as many as the last one had.
	snapshotBytes = 4 << 20
	entryOverhead = 160 // what an entry takes in memory beside its data
)

func tagFor(kind byte, term uint64) []byte { return wire.AppendFixed([]byte{kind}, term) }

// marker is an entry by which a leader learns that all before it are applied.
type marker struct{ nonce, index uint64 }

// applyEntry returns the nonce if the entry is a marker.
func applyEntry(m Machine, entry *raft.Log) (nonce uint64) {
	tag := entry.Extensions
	// A proposal that was held up while its leader fell and rose again is void.
	if entry.Type != raft.LogCommand || len(tag) != 9 || binary.LittleEndian.Uint64(tag[1:]) != entry.Term {
		return 0
	}
	if tag[0] == kindCommand {
		m.Apply(entry.Data)
		return 0
	}
	r := wire.NewReader(entry.Data)
	nonce = r.Fixed()
	if floor := base.Fence(r.Int()); floor > 0 {
		m.RaiseFence(floor)
	}
	return nonce
}

// replay brings an empty machine up to the end of c, committed or not.
func replay(c *store.Copy, m Machine) error {
	snapshot, entries := c.Contents()
	if snapshot.Index > 0 {
		if err := m.Restore(snapshot.State); err != nil {
			return err
		}
	}
	for i := range entries {
		applyEntry(m, &entries[i])
	}
	return nil
}

// fsm is a Machine as Raft wants it.
type fsm struct {
	machine Machine
	poke    func()

	marker  atomic.Pointer[marker] // the latest applied
	configs atomic.Uint64          // how many have been applied

	due      chan struct{} // a snapshot is
	backlog  int           // bytes of log since the last snapshot
	lastSize int
}

func (f *fsm) Apply(entry *raft.Log) any {
	if nonce := applyEntry(f.machine, entry); nonce != 0 {
		f.marker.Store(&marker{nonce, entry.Index})
		f.poke()
	}
	if f.backlog += len(entry.Data) + entryOverhead; f.backlog > max(snapshotBytes, f.lastSize) {
		f.backlog = 0
		signal(f.due)
	}
	return nil
}

func (f *fsm) StoreConfiguration(uint64, raft.Configuration) {
	f.configs.Add(1)
	f.poke()
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	state := f.machine.Snapshot()
	f.lastSize = len(state)
	return encodedState(state), nil
}

func (f *fsm) Restore(r io.ReadCloser) error {
	state, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	f.backlog, f.lastSize = 0, len(state)
	return f.machine.Restore(state)
}

type encodedState []byte

func (s encodedState) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s)
	return err
}

func (encodedState) Release() {}
