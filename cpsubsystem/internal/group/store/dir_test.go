package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const snapshotFile = snapshotPrefix + "00000000000000aa"

func accept(*Copy) error { return nil }

// filledDir returns an open directory whose copy has a vote, a snapshot and a log.
func filledDir(t *testing.T) (*Dir, *Copy) {
	t.Helper()
	d, c, err := OpenDir(filepath.Join(t.TempDir(), "new", "data"), "shop", accept)
	require.NoError(t, err)
	require.Nil(t, c)
	t.Cleanup(d.Close)
	c = seeded()
	require.NoError(t, d.Keep(c))
	require.NoError(t, c.SetUint64([]byte(termKey), 9))
	appendTo(t, c, 40, 2, 500)
	takeSnapshot(t, c, 2, 20)
	require.NoError(t, c.DeleteRange(3, 10))
	return d, c
}

func reopen(t *testing.T, d *Dir) *Copy {
	t.Helper()
	d.Close()
	d, c, err := OpenDir(d.path, "shop", accept)
	require.NoError(t, err)
	d.Close()
	return c
}

func filesIn(t *testing.T, path string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(path)
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(path, entry.Name()))
		require.NoError(t, err)
	}
	return files
}

func requireRefused(t *testing.T, path, grid string, check func(*Copy) error, reason string) {
	t.Helper()
	before := filesIn(t, path)
	_, _, err := OpenDir(path, grid, check)
	require.ErrorContains(t, err, reason)
	require.ErrorContains(t, err, filepath.Base(path))
	require.Equal(t, before, filesIn(t, path))
}

func TestADirKeepsTheWholeCopy(t *testing.T) {
	d, c := filledDir(t)
	again := reopen(t, d)
	require.Equal(t, c.record(), again.record())
	require.Equal(t, c.snapshot, again.snapshot)
	require.Equal(t, c.entries, again.entries)
}

func TestANewCopyReplacesTheOldAndLeavesOtherFiles(t *testing.T) {
	d, _ := filledDir(t)
	require.NoError(t, os.WriteFile(d.file("snapshot-of-my-own"), nil, 0o600))
	next := Identity{Group: 8, Seat: "00000000000000bb", Floor: 5}
	require.NoError(t, d.Keep(NewCopy(next)))
	c := reopen(t, d)
	require.Equal(t, next, c.Identity())
	requireLog(t, c, 0, 0)
	require.NoFileExists(t, d.file(snapshotFile))
	require.FileExists(t, d.file("snapshot-of-my-own"))
}

func TestACrashBetweenASnapshotAndTheLogsRemovalIsMended(t *testing.T) {
	d, c := filledDir(t)
	require.NoError(t, c.disk.saveSnapshot(Snapshot{Index: 90, Term: 3}))
	require.NoError(t, os.WriteFile(d.file(logFile+".tmp"), []byte("half"), 0o600))
	c = reopen(t, d)
	requireLog(t, c, 0, 0)
	require.True(t, c.Holds(3, 90))
}

func TestTheLogFileStopsGrowing(t *testing.T) {
	d, c := filledDir(t)
	var sizes []int
	for range 12 {
		appendTo(t, c, 200, 2, 2000)
		first, _ := c.FirstIndex()
		_, last := c.Last()
		takeSnapshot(t, c, 2, last)
		require.NoError(t, c.DeleteRange(first, last-50))
		sizes = append(sizes, len(filesIn(t, d.path)[logFile]))
	}
	require.Equal(t, sizes[3], sizes[11])
	require.Len(t, reopen(t, d).entries, 50)
}

func TestAfterAFailedWriteTheCopyPromisesNothingAndRaftDoesNotPanic(t *testing.T) {
	d, c := filledDir(t)
	d.release()
	require.NoError(t, c.SetUint64([]byte(termKey), 10))
	require.Error(t, c.Err())
	require.Error(t, c.Set([]byte("LastVoteCand"), []byte("b")))
	require.Error(t, c.DeleteRange(40, 42))

	require.NoError(t, d.Keep(c))
	require.NoError(t, c.Err())
	term, err := reopen(t, d).GetUint64([]byte(termKey))
	require.NoError(t, err)
	require.Equal(t, uint64(9), term)
}

func TestADirInUseOrOfAnotherGridIsRefusedUntouched(t *testing.T) {
	d, _ := filledDir(t)
	requireRefused(t, d.path, "shop", accept, "in use by another member")
	d.Close()
	requireRefused(t, d.path, "bank", accept, `belongs to the grid named "shop", not to "bank"`)
	requireRefused(t, d.path, "shop", func(*Copy) error { return errors.New("unreadable state") }, "damaged (unreadable state)")
	require.NotNil(t, reopen(t, d))
}

func TestANewerDirIsRefusedUntouched(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(path, manifestFile), []byte(`{"format":2,"grid":{}}`), 0o600))
	requireRefused(t, path, "shop", accept, "format 2, from a newer release")
}

func TestAPathThatCannotBeADirIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, _, err := OpenDir(file, "shop", accept)
	require.ErrorContains(t, err, "cannot be written")
}

func TestADamagedDirIsRefusedUntouched(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"missing":   nil,
		"empty":     func([]byte) []byte { return nil },
		"cut short": func(b []byte) []byte { return b[:min(len(b)/2, 3*os.Getpagesize())] },
		"garbled":   func(b []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(b)) },
		"zeroed":    func(b []byte) []byte { clear(b[min(len(b)/2, 2*os.Getpagesize()):]); return b },
		"altered": func(b []byte) []byte {
			b = bytes.ReplaceAll(b, bytes.Repeat([]byte{30}, 500), bytes.Repeat([]byte{31}, 500))
			return bytes.ReplaceAll(bytes.ReplaceAll(b, []byte("state"), []byte("stale")), []byte("format"), []byte("formal"))
		},
	}
	d, _ := filledDir(t)
	d.Close()
	for _, file := range []string{manifestFile, logFile, snapshotFile} {
		for name, damage := range damages {
			t.Run(file+" "+name, func(t *testing.T) {
				path := t.TempDir()
				for other, contents := range filesIn(t, d.path) {
					if other == file && damage == nil {
						continue
					} else if other == file {
						contents = damage(contents)
					}
					require.NoError(t, os.WriteFile(filepath.Join(path, other), contents, 0o600))
				}
				requireRefused(t, path, "shop", accept, "is damaged")
			})
		}
	}
}

// Whatever byte of the log's file is wrong, the process lives and no entry comes back changed.
func FuzzDamagedLog(f *testing.F) {
	for offset := range uint32(12) {
		f.Add(offset*4096+offset, byte(0x80))
		f.Add(offset*4096+20+offset, byte(0xff))
	}
	path := filepath.Join(f.TempDir(), logFile)
	whole := seeded()
	appendTo(f, whole, 40, 2, 500)
	require.NoError(f, writeLog(path, whole))
	sound, err := os.ReadFile(path)
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, offset uint32, flip byte) {
		b := bytes.Clone(sound)
		b[int(offset)%len(b)] ^= flip
		path := filepath.Join(t.TempDir(), logFile)
		require.NoError(t, os.WriteFile(path, b, 0o600))
		if _, entries, err := readLog(path); err == nil {
			for _, entry := range entries {
				require.Equal(t, whole.at(entry.Index).Data, entry.Data)
			}
		}
	})
}
