package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"
)

// Format is the version of a directory's contents, the machine's entries and
// snapshots included. Every later release opens every earlier format.
const Format = 1

const (
	manifestFile   = "filbert.json"
	lockFile       = "lock"
	logFile        = "raft.db"
	snapshotPrefix = "snapshot-"
)

type manifest struct {
	Format int    `json:"format"`
	Grid   string `json:"grid"` // quoted, since JSON would mangle a name that is not UTF-8
}

// Dir is a DataDir that this process has locked.
type Dir struct {
	path string
	lock *flock.Flock
	disk *disk
}

// OpenDir locks the directory, making it if need be, and returns the copy in
// it, which is nil if the member has not been in a group. check is the caller's
// look at that copy. A directory that is refused is left as it was.
func OpenDir(path, grid string, check func(*Copy) error) (*Dir, *Copy, error) {
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockFile))}
	c, err := d.open(manifest{Format: Format, Grid: fmt.Sprintf("%+q", grid)}, check)
	if err != nil {
		d.Close()
		return nil, nil, fmt.Errorf("filbert: DataDir %q %w", path, err)
	}
	if c.identity.Group == 0 {
		c = nil
	}
	return d, c, nil
}

func (d *Dir) open(want manifest, check func(*Copy) error) (*Copy, error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, unwritable(err)
	}
	if _, err := d.checkManifest(want); err != nil {
		return nil, err
	}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, unwritable(err)
	} else if !locked {
		return nil, errors.New("is in use by another member; give each member a directory of its own")
	}
	// Again, as another member may have had the lock in between.
	known, err := d.checkManifest(want)
	if err != nil {
		return nil, err
	}

	c := NewCopy(Identity{})
	if _, err := os.Stat(d.file(logFile)); known || !errors.Is(err, fs.ErrNotExist) {
		if c, err = d.load(); err != nil {
			return nil, damaged(err)
		}
	}
	if !known && c.identity.Group != 0 {
		return nil, damaged(errors.New(manifestFile + " is missing"))
	}
	if err := check(c); err != nil {
		return nil, damaged(err)
	}

	if err = d.Keep(c); err == nil && !known {
		err = d.writeManifest(want)
	}
	if err != nil {
		return nil, unwritable(err)
	}
	return c, nil
}

func unwritable(err error) error {
	return fmt.Errorf("cannot be written; it must be a directory with free space that this user may write to: %w", err)
}

func damaged(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return unwritable(err)
	}
	return fmt.Errorf("is damaged (%w); move it aside and start with an empty one, which the other voters will fill", err)
}

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

func (d *Dir) checkManifest(want manifest) (found bool, err error) {
	b, err := os.ReadFile(d.file(manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var have manifest
	if err == nil {
		err = json.Unmarshal(b, &have)
	}
	switch {
	case have.Format > Format:
		return true, fmt.Errorf("has format %d, from a newer release of Filbert; this one reads up to format %d, so upgrade it",
			have.Format, Format)
	case err != nil:
		return true, damaged(fmt.Errorf("%s: %w", manifestFile, err))
	case have.Format < 1:
		return true, damaged(errors.New(manifestFile + " names no format"))
	case have.Grid != want.Grid:
		return true, fmt.Errorf("belongs to the grid named %s, not to %s; correct Name or use another directory", have.Grid, want.Grid)
	}
	return true, nil
}

func (d *Dir) writeManifest(m manifest) error {
	b, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := replaceFile(d.file(manifestFile), append(b, '\n')); err != nil {
		return err
	}
	// The directory itself may be new. Its parent need not be ours to read.
	_ = syncDir(filepath.Dir(d.path))
	return nil
}

// Keep replaces what the directory holds with c, in one step, and from then on
// saves each change to c. No Raft may be running on c or on the copy before it.
//
// The log is always written afresh. So bbolt, which panics on some kinds of
// damage, only ever writes to a file that this process made.
func (d *Dir) Keep(c *Copy) error {
	d.release()
	snapshot := snapshotPrefix + string(c.identity.Seat)
	next := &disk{snapshotPath: d.file(snapshot)}
	if c.snapshot.Index > 0 {
		if err := next.saveSnapshot(c.snapshot); err != nil {
			return err
		}
	}
	err := replace(d.file(logFile), func(draft string) error { return writeLog(draft, c) })
	if err != nil {
		return err
	}
	if next.db, err = openBolt(d.file(logFile), false); err != nil {
		return err
	}
	d.disk, c.disk = next, next

	files, _ := os.ReadDir(d.path)
	for _, file := range files {
		if name := file.Name(); isSnapshot(name) && name != snapshot {
			_ = os.Remove(d.file(name)) // an earlier group's, which does no harm if it stays
		}
	}
	return nil
}

func isSnapshot(name string) bool {
	seat, found := strings.CutPrefix(strings.TrimSuffix(name, ".tmp"), snapshotPrefix)
	return found && len(seat) == 16 && strings.Trim(seat, "0123456789abcdef") == ""
}

func writeLog(path string, c *Copy) error {
	db, err := openBolt(path, false)
	if err != nil {
		return err
	}
	entries := make([]*raft.Log, len(c.entries))
	for i := range entries {
		entries[i] = &c.entries[i]
	}
	draft := &disk{db: db}
	if err = draft.saveRecord(c.record()); err == nil && len(entries) > 0 {
		err = draft.append(entries)
	}
	return errors.Join(err, db.Close())
}

func (d *Dir) release() {
	if d.disk != nil {
		_ = d.disk.db.Close() // every change has been synced
		d.disk = nil
	}
}

// Close unlocks the directory.
func (d *Dir) Close() {
	d.release()
	_ = d.lock.Close()
}
