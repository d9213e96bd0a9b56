package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	"github.com/hashicorp/raft"
)

// load reads and checks the whole copy, and writes nothing.
func (d *Dir) load() (*Copy, error) {
	saved, entries, err := readLog(d.file(logFile))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", logFile, err)
	}
	c := &Copy{identity: saved.Identity, values: saved.Values, entries: entries}

	name := snapshotPrefix + string(c.identity.Seat)
	snapshot, err := readSnapshot(d.file(name))
	switch {
	case errors.Is(err, fs.ErrNotExist) && saved.Snapshot == 0:
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case snapshot.Index < saved.Snapshot:
		return nil, fmt.Errorf("%s is older than %s", name, logFile)
	default:
		c.adopt(snapshot)
	}
	if len(c.entries) > 0 && c.entries[0].Index > c.snapshot.Index+1 {
		return nil, fmt.Errorf("%s lacks the entries before %d", logFile, c.entries[0].Index)
	}
	return c, nil
}

func readSnapshot(path string) (Snapshot, error) {
	b, err := os.ReadFile(path)
	if err == nil {
		b, err = unseal(b, 0)
	}
	if err != nil {
		return Snapshot{}, err
	}
	return decodeSnapshot(b)
}

func readLog(path string) (saved record, entries []raft.Log, err error) {
	// bbolt maps the file into memory and trusts it, so damage shows as a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable pages: %v", cause)
		}
	}()
	db, err := openBolt(path, true)
	if err != nil {
		return saved, nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if saved, err = readRecord(db); err != nil {
		return saved, nil, fmt.Errorf("the term and vote: %w", err)
	}
	entries, err = readEntries(db)
	return saved, entries, err
}

func readRecord(db raft.StableStore) (record, error) {
	saved := record{Values: map[string][]byte{}}
	b, err := db.Get([]byte(recordKey))
	if err == nil {
		b, err = unseal(b, 0)
	}
	if err == nil {
		err = json.Unmarshal(b, &saved)
	}
	return saved, err
}

func readEntries(db raft.LogStore) ([]raft.Log, error) {
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || first == 0 && last == 0 {
		return nil, err
	}
	var entries []raft.Log
	for index := first; ; index++ {
		var entry raft.Log
		err := db.GetLog(index, &entry)
		if err == nil {
			entry.Extensions, err = unseal(entry.Extensions, entrySum(&entry))
		}
		if err == nil && entry.Index != index {
			err = errChecksum
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", index, err)
		}
		if entries = append(entries, entry); index == last {
			return entries, nil
		}
	}
}
