package store

import (
	"bytes"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

var identity = Identity{Group: 7, Born: 1, Seat: "00000000000000aa"}

func seeded() *Copy { return NewSeededCopy(identity, []raft.ServerID{identity.Seat}, []byte("seed")) }

func appendTo(t testing.TB, c *Copy, count int, term uint64, size int) {
	t.Helper()
	_, last := c.Last()
	var entries []*raft.Log
	for index := last + 1; len(entries) < count; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Data: bytes.Repeat([]byte{byte(index)}, size), Extensions: []byte("tag")})
	}
	require.NoError(t, c.StoreLogs(entries))
}

func takeSnapshot(t *testing.T, c *Copy, term, index uint64) {
	t.Helper()
	s, err := c.Create(1, index, term, c.snapshot.Config, 1, nil)
	require.NoError(t, err)
	_, err = s.Write([]byte("state"))
	require.NoError(t, err)
	require.NoError(t, s.Close())
}

func requireLog(t *testing.T, c *Copy, first, last uint64) {
	t.Helper()
	haveFirst, _ := c.FirstIndex()
	haveLast, _ := c.LastIndex()
	require.Equal(t, [2]uint64{first, last}, [2]uint64{haveFirst, haveLast})
}

func TestTheLogLosesEitherEndButTakesNoGap(t *testing.T) {
	c := seeded()
	appendTo(t, c, 8, 2, 1)
	require.NoError(t, c.DeleteRange(0, 4))
	require.NoError(t, c.DeleteRange(9, 10))
	requireLog(t, c, 5, 8)
	require.ErrorIs(t, c.GetLog(4, new(raft.Log)), raft.ErrLogNotFound)
	require.Error(t, c.StoreLog(&raft.Log{Index: 10}))
}

func TestASnapshotIsSeenOnlyWhenCompleteAndNeverGoesBack(t *testing.T) {
	c := seeded()
	_, err := c.Create(1, 9, 2, raft.Configuration{}, 1, nil)
	require.NoError(t, err)
	takeSnapshot(t, c, 2, 7)
	takeSnapshot(t, c, 2, 5)
	list, err := c.List()
	require.NoError(t, err)
	require.Equal(t, uint64(7), list[0].Index)
}

func TestASnapshotStandsInForItsLastEntry(t *testing.T) {
	c := NewCopy(identity)
	takeSnapshot(t, c, 4, 20)
	appendTo(t, c, 1, 5, 1)
	var entry raft.Log
	require.NoError(t, c.GetLog(20, &entry))
	require.Equal(t, uint64(4), entry.Term)
	require.ErrorIs(t, c.GetLog(19, &entry), raft.ErrLogNotFound)
	require.True(t, c.Holds(4, 20))
	require.False(t, c.Holds(6, 21))
}

func TestASnapshotFromAnotherHistoryDropsTheEntriesThatItCovers(t *testing.T) {
	c := seeded()
	appendTo(t, c, 8, 2, 1)
	takeSnapshot(t, c, 2, 5)
	requireLog(t, c, 3, 10)
	takeSnapshot(t, c, 3, 8)
	requireLog(t, c, 9, 10)
}

func FuzzSnapshot(f *testing.F) {
	f.Add(seeded().snapshot.encode())
	f.Add(seal(seeded().snapshot.encode(), 0))
	f.Fuzz(func(t *testing.T, b []byte) {
		if inner, err := unseal(b, 0); err == nil {
			require.Equal(t, b, seal(bytes.Clone(inner), 0))
		}
		if s, err := decodeSnapshot(b); err == nil {
			again, err := decodeSnapshot(s.encode())
			require.NoError(t, err)
			require.Equal(t, s.encode(), again.encode())
		}
	})
}
