package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/filbertgrid/filbert/internal/wire"
)

const recordKey = "filbert"

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("wrong checksum")
)

// record is all that raft.db holds beside the entries.
type record struct {
	Identity Identity          `json:"identity"`
	Values   map[string][]byte `json:"values"`
	Snapshot uint64            `json:"snapshot"` // the snapshot's file has at least this index
}

// disk writes one copy's changes. After one failure it refuses all. A nil disk
// takes everything and keeps nothing.
type disk struct {
	db           *raftboltdb.BoltStore
	snapshotPath string
	failed       atomic.Pointer[error]
}

func openBolt(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{
		ReadOnly: readOnly, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	}})
}

func (d *disk) failure() error {
	if d == nil || d.failed.Load() == nil {
		return nil
	}
	return *d.failed.Load()
}

func (d *disk) write(change func() error) error {
	if d == nil || d.failure() != nil {
		return d.failure()
	}
	err := change()
	if err != nil {
		d.failed.CompareAndSwap(nil, new(err))
	}
	return err
}

func (d *disk) append(entries []*raft.Log) error {
	return d.write(func() error {
		sealed := make([]*raft.Log, len(entries))
		for i, entry := range entries {
			sealed[i] = &raft.Log{
				Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data,
				Extensions: seal(slices.Clip(entry.Extensions), entrySum(entry)),
			}
		}
		return d.db.StoreLogs(sealed)
	})
}

func (d *disk) delete(from, through uint64) error {
	return d.write(func() error { return d.db.DeleteRange(from, through) })
}

func (d *disk) saveRecord(r record) error {
	return d.write(func() error {
		b, err := json.Marshal(r)
		if err != nil {
			return err
		}
		return d.db.Set([]byte(recordKey), seal(b, 0))
	})
}

func (d *disk) saveSnapshot(s Snapshot) error {
	return d.write(func() error { return replaceFile(d.snapshotPath, seal(s.encode(), 0)) })
}

// entrySum covers all of an entry but its Extensions, which carry the seal.
func entrySum(entry *raft.Log) uint32 {
	head := wire.AppendFixed(wire.AppendFixed([]byte{byte(entry.Type)}, entry.Index), entry.Term)
	return crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, entry.Data)
}

// seal appends a checksum, since bbolt has none for its data.
func seal(b []byte, seed uint32) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Update(seed, castagnoli, b))
}

func unseal(b []byte, seed uint32) ([]byte, error) {
	n := len(b) - crc32.Size
	if n < 0 || binary.LittleEndian.Uint32(b[n:]) != crc32.Update(seed, castagnoli, b[:n]) {
		return nil, errChecksum
	}
	return b[:n], nil
}

// replace has fill make a new file, and then puts it at path in one step that
// lasts through a loss of power.
func replace(path string, fill func(draft string) error) error {
	draft := path + ".tmp"
	_ = os.Remove(draft) // what a crash left
	err := fill(draft)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return syncDir(filepath.Dir(path))
}

func replaceFile(path string, contents []byte) error {
	return replace(path, func(draft string) error {
		f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = f.Write(contents)
		return errors.Join(err, f.Sync(), f.Close())
	})
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // it cannot sync a directory
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
