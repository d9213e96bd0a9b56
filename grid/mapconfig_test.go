package grid_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestABadMapConfigIsRefusedWithItsField(t *testing.T) {
	for field, config := range map[string]grid.MapConfig{
		"TTL: it is -1s": {TTL: -time.Second}, "TTL: it is 60ns": {TTL: 60}, "MaxIdle": {MaxIdle: -1},
		"MaxEntries": {MaxEntries: -1}, "MinMembers": {MinMembers: -1},
	} {
		_, err := grid.Start(t.Context(), grid.Config{Maps: map[string]grid.MapConfig{"m": config}})
		assert.ErrorContains(t, err, `Config.Maps["m"].`+field)
	}
	_, err := grid.Start(t.Context(), grid.Config{Maps: map[string]grid.MapConfig{strings.Repeat("m", 1025): {}}})
	assert.ErrorIs(t, err, grid.ErrTooLarge)
}

func TestAMapsTTLIsTheDefaultForItsEntries(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 0)
		require.NoError(t, m.Put(ctx, "put", 1))
		require.NoError(t, errorOnly(m.Incr(ctx, "incr", 1)))
		require.NoError(t, m.PutTTL(ctx, "own", 1, time.Hour))
		require.NoError(t, c.Node(0).Map("other").Put(ctx, "k", 1))
		assert.Equal(t, time.Second, time.Until(entryAt(t, m, "put").Expires))
		time.Sleep(time.Second)
		assert.Equal(t, map[string]int{"own": 1}, scannedValues(t, m, ""))
		assert.Zero(t, entryAt(t, c.Node(1).Map("other"), "k").Expires)
	}, withMapConfig(grid.MapConfig{TTL: time.Second}))
}

func TestReadsPutOffMaxIdleButNotTheTTL(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 0)
		require.NoError(t, m.PutAll(ctx, map[string]int{"read": 1, "read in bulk": 1, "unread": 1}))
		require.NoError(t, m.PutTTL(ctx, "timed", 1, 3*time.Second))
		for range 5 {
			time.Sleep(500 * time.Millisecond)
			entryAt(t, m, "read")
			entryAt(t, m, "timed")
			require.NoError(t, errorOnly(m.GetAll(ctx, "read in bulk")))
			scannedValues(t, m, "") // which is no use of an entry
		}
		time.Sleep(500 * time.Millisecond)
		assert.Equal(t, map[string]int{"read": 1, "read in bulk": 1}, scannedValues(t, m, ""))
	}, withMapConfig(grid.MapConfig{MaxIdle: time.Second}))
}

func TestMaxEntriesEvictsTheLeastRecentlyUsed(t *testing.T) {
	for _, limit := range []int{30, 1000} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
				ctx, m := t.Context(), countsOn(c, 0)
				require.NoError(t, m.Put(ctx, "favourite", 0))
				for i := range 3 * limit {
					time.Sleep(time.Millisecond)
					require.NoError(t, m.Put(ctx, fmt.Sprint(i), i))
					entryAt(t, m, "favourite")
					if i == limit/3 {
						require.Equal(t, i+2, lenOfMap(t, m), "well below the limit nothing is evicted")
					}
				}
				time.Sleep(time.Second)
				assert.InEpsilon(t, limit, lenOfMap(t, m), 0.15)
				kept := scannedValues(t, m, "")
				for i := range limit / 5 {
					assert.NotContains(t, kept, fmt.Sprint(i))
					assert.Contains(t, kept, fmt.Sprint(3*limit-1-i))
				}
				c.Crash(1)
				assert.Subset(t, kept, scannedValues(t, m, ""), "the backups evicted the same entries")
			}, withMapConfig(grid.MapConfig{MaxEntries: limit}))
		})
	}
}

func TestMinMembersStopsTheSmallSideOfASplit(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx := t.Context()
		require.NoError(t, countsOn(c, 0).Put(ctx, "k", 7))
		c.Split([]int{0}, []int{1, 2})
		time.Sleep(6 * time.Second)

		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		for call, err := range everyMapCall(bounded, countsOn(c, 0), "k") {
			assert.ErrorIs(t, err, grid.ErrUnavailable, call)
			assert.ErrorContains(t, err, "MinMembers", call)
		}
		require.NoError(t, c.Node(0).Map("other").Put(ctx, "k", 1))
		require.NoError(t, errorOnly(countsOn(c, 1).Incr(ctx, "k", 1)))

		c.Heal()
		c.WaitSafe()
		assert.Equal(t, 8, entryAt(t, countsOn(c, 0), "k").Value)
	}, withMapConfig(grid.MapConfig{MinMembers: 2}))
}

func TestAtMaxBytesOnlyWritesAreRefused(t *testing.T) {
	const maxBytes = 4 << 20
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m, value := t.Context(), textsOn(c, 0), strings.Repeat("x", 4<<10)
		fill := func(prefix string) (stored int) {
			for ; stored < 10_000; stored++ {
				if err := m.PutTTL(ctx, fmt.Sprint(prefix, stored), value, time.Minute); err != nil {
					require.ErrorIs(t, err, grid.ErrFull)
					assert.ErrorContains(t, err, "MaxBytes")
					requireAbsent(t, m, fmt.Sprint(prefix, stored))
					break
				}
			}
			assert.InDelta(t, 0.75, float64(2*stored*len(value))/(3*maxBytes), 0.25, "the share of memory that values got")
			return stored
		}
		stored := fill("a")
		for key := range numberedEntries("more", 2000) {
			if m.PutTTL(ctx, key, value, time.Minute) == nil {
				stored++
			}
		}
		for member := range 3 {
			assert.LessOrEqual(t, c.Node(member).Stats().Map.Bytes, int64(maxBytes*11/10))
		}
		assert.Len(t, scannedValues(t, m, ""), stored)
		require.NoError(t, m.SetTTL(ctx, "a0", time.Second))
		require.NoError(t, m.PutTTL(ctx, "a1", "smaller", time.Second))
		require.NoError(t, errorOnly(m.Remove(ctx, "a2")))

		time.Sleep(time.Minute + time.Second)
		fill("after expiry")
		require.NoError(t, m.Clear(ctx))
		fill("after Clear")
	}, func(cfg *grid.Config) { cfg.MaxBytes = maxBytes })
}
