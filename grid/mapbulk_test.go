package grid_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestBulkCallsCoverEveryMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 0)
		require.NoError(t, m.PutAll(ctx, nil))
		none, err := m.GetAll(ctx)
		require.NoError(t, err)
		assert.Empty(t, none)

		a, b := numberedEntries("a:", 2000), numberedEntries("b\xff", 500)
		require.NoError(t, m.PutAll(ctx, a))
		require.NoError(t, countsOn(c, 1).PutAll(ctx, b))
		require.NoError(t, c.Node(2).Map("m2").Put(ctx, "a:0", "apart"))

		got, err := countsOn(c, 2).GetAll(ctx, append(slices.Collect(maps.Keys(a)), "missing", "a:1")...)
		require.NoError(t, err)
		assert.Equal(t, a, got)
		assert.Equal(t, b, scannedValues(t, m, "b\xff"))
		assert.Len(t, scannedValues(t, m, ""), 2500)
		assert.Equal(t, 2500, lenOfMap(t, m))
		assert.Equal(t, entryAt(t, m, "a:1999"), scannedEntries(t, m, "a:1999")["a:1999"])
		for _, err := range m.Scan(ctx, "") {
			require.NoError(t, err)
			break // an iterator that went on would panic
		}

		require.NoError(t, countsOn(c, 1).Clear(ctx))
		assert.Zero(t, lenOfMap(t, m))
		assert.Equal(t, 1, lenOfMap(t, c.Node(0).Map("m2")))
		c.Crash(1)
		assert.Empty(t, scannedValues(t, m, ""), "the backups were cleared too")
	})
}

func TestGetAllAndPutAllTakeOneRoundTrip(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const oneWay = 10 * time.Millisecond
		for pair := range 9 {
			if from, to := pair/3, pair%3; from != to {
				c.Delay(from, to, oneWay)
			}
		}
		entries, began := numberedEntries("k", 1000), time.Now()
		require.NoError(t, countsOn(c, 0).PutAll(t.Context(), entries))
		assert.LessOrEqual(t, time.Since(began), 6*oneWay, "one trip to the primaries, and two to their backups: one batch is under way at a time")

		began = time.Now()
		require.NoError(t, errorOnly(countsOn(c, 0).GetAll(t.Context(), slices.Collect(maps.Keys(entries))...)))
		assert.LessOrEqual(t, time.Since(began), 2*oneWay)
	})
}

func TestBulkCallsCarryMoreThanOneFrame(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		large, entries := strings.Repeat("x", 1<<20), map[string]string{}
		for key := range numberedEntries("k", 80) {
			entries[key] = large
		}
		require.NoError(t, textsOn(c, 0).PutAll(t.Context(), entries))
		got, err := textsOn(c, 1).GetAll(t.Context(), slices.Collect(maps.Keys(entries))...)
		require.NoError(t, err)
		assert.True(t, maps.Equal(entries, got))
	})
}

func TestBulkErrorsNameTheKeysThatFailed(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m, long := t.Context(), c.Node(0).Map("m"), strings.Repeat("k", 1025)
		require.NoError(t, m.Put(ctx, "taken", "text"))
		err := m.PutAll(ctx, map[string]any{"fine": 1, "taken": 2, "unencodable": 1i, long: 3}, grid.IfAbsent())
		var some *grid.KeysError
		require.ErrorAs(t, err, &some)
		assert.ElementsMatch(t, []string{"taken", "unencodable", long}, slices.Collect(maps.Keys(some.Failed)))
		assert.ErrorIs(t, some.Failed[long], grid.ErrTooLarge)
		assert.ErrorIs(t, err, grid.ErrConflict)
		assert.ErrorContains(t, err, `"taken" "unencodable"`)

		got, err := countsOn(c, 1).GetAll(ctx, "fine", "taken")
		require.ErrorAs(t, err, &some)
		assert.ErrorContains(t, some.Failed["taken"], "a string is stored")
		assert.Equal(t, map[string]int{"fine": 1}, got)

		misfits := map[string]bool{}
		for entry, err := range countsOn(c, 2).Scan(ctx, "") {
			misfits[entry.Key] = err != nil
		}
		assert.Equal(t, map[string]bool{"fine": false, "taken": true}, misfits)

		many := numberedEntries("k", 500)
		require.NoError(t, countsOn(c, 0).PutAll(ctx, many))
		assert.ErrorContains(t, countsOn(c, 0).PutAll(ctx, many, grid.IfAbsent()), "and 490 more")
	})
}

func TestScanGivesEachKeyOnceWhilePartitionsMove(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m, lasting := t.Context(), countsOn(c, 0), numberedEntries("lasting", 3000)
		require.NoError(t, m.PutAll(ctx, lasting))
		changes := map[int]func(){
			300:  func() { c.Add() },
			1000: func() { require.NoError(t, c.Stop(1)) },
			2000: func() { c.Crash(2) },
		}
		seen := map[string]int{}
		for entry, err := range m.Scan(ctx, "") {
			require.NoError(t, err)
			if _, lasts := lasting[entry.Key]; !lasts {
				continue
			}
			if seen[entry.Key]++; seen[entry.Key] > 1 {
				t.Fatalf("Scan gave %q twice", entry.Key)
			}
			require.NoError(t, m.Put(ctx, entry.Key, -1), "a key that is written again still comes once")
			require.NoError(t, m.Put(ctx, fmt.Sprint("passing", len(seen)), 0))
			require.NoError(t, errorOnly(m.Remove(ctx, fmt.Sprint("passing", len(seen)/2))))
			if change := changes[len(seen)]; change != nil {
				change()
				c.WaitSafe()
			}
		}
		assert.Len(t, seen, len(lasting))
	})
}
