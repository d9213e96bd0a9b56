package grid_test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// splitAndNotice splits the grid, and waits for as long as noticing that may take.
func splitAndNotice(c *gridtest.Cluster, sides ...[]int) {
	c.Split(sides...)
	time.Sleep(5 * time.Second)
}

func TestAfterASplitEachKeyHasItsLatestWrite(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, want := t.Context(), map[string]int{}
		put := func(member int, prefix string, value int, wins bool) {
			entries := numberedEntries(prefix, 60)
			for key := range entries {
				entries[key] = value
			}
			require.NoError(t, countsOn(c, member).PutAll(ctx, entries))
			if time.Sleep(10 * time.Millisecond); wins {
				maps.Copy(want, entries)
			}
		}
		remove := func(member int, prefix string) {
			for key := range numberedEntries(prefix, 60) {
				require.NoError(t, errorOnly(countsOn(c, member).Remove(ctx, key)))
			}
			time.Sleep(10 * time.Millisecond)
		}
		const small, large = 0, 1
		put(small, "untouched", 1, true)
		put(small, "removed on small", 1, false)
		put(small, "removed on large", 1, false)
		put(small, "removed then put", 1, false)
		splitAndNotice(c, []int{0}, []int{1, 2})

		put(small, "new on small", 2, true)
		put(large, "later on small", 3, false)
		put(small, "later on small", 4, true)
		put(small, "later on large", 5, false)
		put(large, "later on large", 6, true)
		remove(small, "removed on small") // a third of which this side has no copy of
		remove(large, "removed on large")
		remove(large, "removed then put")
		put(small, "removed then put", 7, true)

		c.Heal()
		c.WaitSafe()
		assert.Equal(t, want, scannedValues(t, countsOn(c, small), ""))
		var merged uint64
		for member := range 3 {
			merged += c.Node(member).Stats().Map.Merged
		}
		assert.GreaterOrEqual(t, merged, uint64(120), "the values that lost are counted")
		c.Crash(large)
		assert.Equal(t, want, scannedValues(t, countsOn(c, 2), ""), "the backups have merged too")
	})
}

func TestWhatExpiredOrWasClearedInASplitStaysGoneUnlessExtended(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		ctx, left, right := t.Context(), textsOn(c, 0), textsOn(c, 1)
		require.NoError(t, left.Put(ctx, "shortened", "v"))
		require.NoError(t, left.PutTTL(ctx, "extended", "v", 10*time.Second))
		require.NoError(t, left.PutTTL(ctx, "lapsed", "v", 10*time.Second))
		require.NoError(t, grid.MapOf[int](c.Node(0), "cleared").PutAll(ctx, numberedEntries("k", 100)))
		splitAndNotice(c, []int{0}, []int{1})

		require.NoError(t, left.SetTTL(ctx, "shortened", time.Second))
		require.NoError(t, right.SetTTL(ctx, "extended", time.Hour))
		require.NoError(t, c.Node(1).Map("cleared").Clear(ctx))
		extended := entryAt(t, right, "extended")
		time.Sleep(time.Minute)
		requireAbsent(t, left, "extended")

		c.Heal()
		c.WaitSafe()
		assert.Equal(t, map[string]grid.Entry[string]{"extended": extended}, scannedEntries(t, left, ""))
		assert.Zero(t, lenOfMap(t, c.Node(0).Map("cleared")))
	})
}

func TestGridsThatStartApartBecomeOne(t *testing.T) {
	var addrs []string
	lastTwoKnowOnlyEachOther := func(cfg *grid.Config) {
		if cfg.Expect, addrs = 2, append(addrs, cfg.Addr); len(addrs) > 2 {
			cfg.Join = []string{"127.1.0.3", "127.1.0.4"}
		}
	}
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		ctx, want := t.Context(), map[string]int{}
		for member := range 4 {
			c.Crash(member)
		}
		for side, prefix := range []string{"first", "second"} {
			c.Restart(2 * side)
			require.NoError(t, c.Restart(2*side+1).Ready(ctx))
			entries := numberedEntries(prefix, 100)
			require.NoError(t, countsOn(c, 2*side).PutAll(ctx, entries))
			require.Equal(t, 100, lenOfMap(t, countsOn(c, 2*side)))
			require.NoError(t, errorOnly(c.Node(2*side).FencedLock(prefix).Lock(ctx)))
			maps.Copy(want, entries)
			c.Split([]int{0, 1}, []int{2, 3})
		}

		c.Heal()
		c.WaitSafe()
		require.NoError(t, errorOnly(c.Node(0).FencedLock("one group").Lock(ctx)))
		for member := range 4 {
			assert.Equal(t, want, scannedValues(t, countsOn(c, member), ""))
			assert.ErrorIs(t, errorOnly(c.Node(member).FencedLock("one group").TryLock(ctx)), grid.ErrLocked)
		}
	}, lastTwoKnowOnlyEachOther)
}

func TestLosingBothCopiesIsCountedAndTheRestIsServed(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		entries := numberedEntries("k", 1000)
		require.NoError(t, countsOn(c, 0).PutAll(t.Context(), entries))
		c.Split([]int{0, 1}, []int{2, 3}) // so that nothing is copied between the two crashes
		c.Crash(2)
		c.Crash(3)
		time.Sleep(5 * time.Second)

		left := scannedValues(t, countsOn(c, 0), "")
		assert.Subset(t, entries, left)
		lost := c.Node(0).Stats().Map.LostPartitions + c.Node(1).Stats().Map.LostPartitions
		assert.Positive(t, lost)
		assert.InDelta(t, float64(lost)/256, float64(len(entries)-len(left))/1000, 0.05)
	})
}

func TestClearOnASideWithoutEveryCopyStaysCleared(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		require.NoError(t, countsOn(c, 0).PutAll(t.Context(), numberedEntries("k", 100)))
		splitAndNotice(c, []int{0}, []int{1, 2})
		require.NoError(t, countsOn(c, 0).Clear(t.Context()))
		c.Heal()
		c.WaitSafe()
		assert.Zero(t, lenOfMap(t, countsOn(c, 1)))
	})
}
