package grid_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// atOneMoment runs so many callers, spread over the members, and waits for them.
func atOneMoment(c *gridtest.Cluster, callers int, call func(m *grid.Map[int])) {
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() { call(countsOn(c, i%c.Len())) })
	}
	all.Wait()
}

func TestAHundredVotersAtOnceLoseNoVote(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx := t.Context()
		var calls atomic.Int64
		atOneMoment(c, 100, func(m *grid.Map[int]) {
			assert.NoError(t, errorOnly(m.Update(ctx, "update", func(votes int, _ bool) (int, error) {
				calls.Add(1)
				time.Sleep(time.Millisecond) // so that they certainly overlap
				return votes + 1, nil
			})))
		})
		assert.Equal(t, 100, entryAt(t, countsOn(c, 0), "update").Value)
		assert.Less(t, calls.Load(), int64(1500), "without spreading out, they would need 5,050 calls")

		var sums sync.Map
		atOneMoment(c, 100, func(m *grid.Map[int]) {
			sum, err := m.Incr(ctx, "incr", 1)
			assert.NoError(t, err)
			_, repeated := sums.LoadOrStore(sum, true)
			assert.False(t, repeated)
		})
		assert.Equal(t, 100, entryAt(t, countsOn(c, 0), "incr").Value)

		var winners, losers atomic.Int64
		atOneMoment(c, 100, func(m *grid.Map[int]) {
			seen, _ := m.Entry(ctx, "version")
			time.Sleep(time.Millisecond)
			if err := m.Put(ctx, "version", seen.Value+1, grid.IfVersion(seen.Version)); err == nil {
				winners.Add(1)
			} else if assert.ErrorIs(t, err, grid.ErrConflict) {
				losers.Add(1)
			}
		})
		assert.EqualValues(t, winners.Load(), entryAt(t, countsOn(c, 0), "version").Value)
		assert.Positive(t, losers.Load())
	})
}

func TestUpdateWritesOnlyWhatItShould(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 0)
		double := func(n int, found bool) (int, error) {
			if !found {
				return 1, nil
			}
			return 2 * n, nil
		}
		require.ErrorIs(t, errorOnly(m.Update(ctx, "k", double, grid.IfVersion(1))), grid.ErrConflict)
		require.NoError(t, errorOnly(m.Update(ctx, "k", double, grid.IfAbsent())))
		first := entryAt(t, m, "k").Version
		v, err := m.Update(ctx, "k", double, grid.IfVersion(first))
		require.NoError(t, err)
		assert.Equal(t, 2, v)

		require.ErrorIs(t, errorOnly(m.Update(ctx, "k", double, grid.IfAbsent())), grid.ErrConflict)
		require.ErrorIs(t, errorOnly(m.Update(ctx, "k", double, grid.IfVersion(first))), grid.ErrConflict)
		_, err = m.Update(ctx, "k", func(int, bool) (int, error) { return 9, grid.ErrConflict })
		assert.Same(t, grid.ErrConflict, err, "fn's own error is returned, not retried")
		_, err = textsOn(c, 0).Update(ctx, "k", func(string, bool) (string, error) { return "x", nil })
		assert.ErrorContains(t, err, "a number is stored")
		_, err = c.Node(0).Map("m").Update(ctx, "k", func(any, bool) (any, error) { return 1i, nil })
		assert.ErrorContains(t, err, "complex128")
		assert.Equal(t, 2, entryAt(t, m, "k").Value)
	})
}

func TestUpdateSeesAnEntryThatExpiresMeanwhileAsNew(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		m := countsOn(c, 0)
		require.NoError(t, m.PutTTL(t.Context(), "k", 10, time.Second))
		v, err := m.Update(t.Context(), "k", func(n int, _ bool) (int, error) {
			time.Sleep(time.Second)
			return n + 1, nil
		})
		require.NoError(t, err)
		assert.Equal(t, 1, v)
	})
}

func TestAnUpdateThatIsAlwaysOvertakenGivesUp(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		m, began := countsOn(c, 0), time.Now()
		_, err := m.Update(t.Context(), "k", func(int, bool) (int, error) { return 1, m.Put(t.Context(), "k", 2) })
		require.ErrorIs(t, err, grid.ErrConflict)
		assert.InDelta(t, 15, time.Since(began).Seconds(), 0.5)
	})
}

func incrStopsAt[V any](t *testing.T, c *gridtest.Cluster, limit, step int64) {
	t.Helper()
	ctx, m := t.Context(), grid.MapOf[V](c.Node(0), "m")
	require.NoError(t, m.Clear(ctx))
	require.NoError(t, errorOnly(m.Incr(ctx, "k", limit)))
	require.ErrorIs(t, errorOnly(grid.MapOf[V](c.Node(1), "m").Incr(ctx, "k", step)), grid.ErrTooLarge)
	assert.EqualValues(t, limit, entryAt(t, m, "k").Value)
}

func TestIncrNeverStoresWhatCannotBeRead(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		incrStopsAt[any](t, c, math.MaxInt64, 1)
		incrStopsAt[int64](t, c, math.MinInt64, -1)
		incrStopsAt[int8](t, c, -128, -1)
		incrStopsAt[int32](t, c, math.MaxInt32, 1)
		incrStopsAt[uint8](t, c, 255, 1)
		incrStopsAt[uint64](t, c, 0, -1)
		incrStopsAt[float64](t, c, 1<<53, 1)

		ctx := t.Context()
		assert.ErrorContains(t, errorOnly(textsOn(c, 0).Incr(ctx, "text", 1)), "no number")
		require.NoError(t, textsOn(c, 0).Put(ctx, "text", "7"))
		for member := range 2 {
			err := errorOnly(countsOn(c, member).Incr(ctx, "text", 1))
			assert.ErrorContains(t, err, "a string is stored")
			assert.ErrorContains(t, err, `"text"`)
		}
		assert.Equal(t, "7", entryAt(t, textsOn(c, 0), "text").Value)
		assert.ErrorIs(t, errorOnly(countsOn(c, 0).Incr(ctx, "k", 1, grid.IfAbsent())), grid.ErrConflict)
	})
}

// slowLoad counts its calls, and returns v after d or when its context ends.
func slowLoad(calls *atomic.Int64, d time.Duration, v int) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		calls.Add(1)
		select {
		case <-time.After(d):
			return v, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestGetOrLoadLoadsOnceInTheWholeGrid(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var calls atomic.Int64
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		atOneMoment(c, 30, func(m *grid.Map[int]) {
			v, err := m.GetOrLoad(ctx, "k", time.Minute, slowLoad(&calls, 20*time.Second, 7))
			assert.NoError(t, err)
			assert.Equal(t, 7, v)
		})
		assert.EqualValues(t, 1, calls.Load())
		assert.InDelta(t, 20, time.Since(began).Seconds(), 0.1)
		assert.InDelta(t, 60, time.Until(entryAt(t, countsOn(c, 0), "k").Expires).Seconds(), 0.1)
	})
}

func TestAWriteOrRemoveDuringALoadWins(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, other := t.Context(), countsOn(c, 1)
		for key, meanwhile := range map[string]func() error{
			"put":     func() error { return other.Put(ctx, "put", 2) },
			"removed": func() error { return errorOnly(other.Remove(ctx, "removed")) },
		} {
			v, err := countsOn(c, 0).GetOrLoad(ctx, key, time.Minute, func(context.Context) (int, error) { return 1, meanwhile() })
			require.NoError(t, err)
			assert.Equal(t, 1, v)
		}
		assert.Equal(t, map[string]int{"put": 2}, scannedValues(t, other, ""))

		_, err := other.GetOrLoad(ctx, "cleared", time.Minute, func(context.Context) (int, error) { return 1, other.Clear(ctx) })
		require.NoError(t, err)
		requireAbsent(t, other, "cleared")
	})
}

func TestAfterALoadFailsTheNextCallerLoads(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, down := t.Context(), errors.New("the database is down")
		load := func(ctx context.Context, key string, then func() error) error {
			return errorOnly(countsOn(c, 0).GetOrLoad(ctx, key, time.Minute, func(context.Context) (int, error) {
				time.Sleep(time.Second)
				return 0, then()
			}))
		}
		for _, tc := range []struct {
			key   string
			first func(key string)
		}{
			{"error", func(key string) { assert.ErrorIs(t, load(ctx, key, func() error { return down }), down) }},
			{"panic", func(key string) { assert.Panics(t, func() { _ = load(ctx, key, func() error { panic(down) }) }) }},
			{"cancel", func(key string) {
				ctx, cancel := context.WithCancel(ctx)
				assert.ErrorIs(t, load(ctx, key, func() error { cancel(); return ctx.Err() }), context.Canceled)
			}},
			{"crash", func(key string) { _ = load(ctx, key, func() error { c.Crash(0); return down }) }},
		} {
			var first sync.WaitGroup
			first.Go(func() { tc.first(tc.key) })
			synctest.Wait()
			began := time.Now()
			v, err := countsOn(c, 1).GetOrLoad(ctx, tc.key, time.Minute, slowLoad(new(atomic.Int64), 0, 7))
			require.NoError(t, err, tc.key)
			assert.Equal(t, 7, v, tc.key)
			assert.WithinRange(t, time.Now(), began.Add(time.Second), began.Add(2500*time.Millisecond), tc.key)
			first.Wait()
		}
	})
}

func TestALoadedValueIsReturnedThoughItCannotBeStored(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		m := c.Node(0).Map("m")
		for key, v := range map[string]any{"unencodable": 1i, "past MaxBytes": string(make([]byte, 2<<20))} {
			got, err := m.GetOrLoad(t.Context(), key, time.Minute, func(context.Context) (any, error) { return v, nil })
			require.NoError(t, err)
			assert.Equal(t, v, got)
			requireAbsent(t, m, key)
		}
	}, func(cfg *grid.Config) { cfg.MaxBytes, cfg.Logger = 1<<20, slog.New(slog.DiscardHandler) })
}

func TestUpdateAndIncrLeaveAnEntryItsLock(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		ctx, lock := t.Context(), c.Node(0).FencedLock("l")
		lease, err := lock.Lock(ctx)
		require.NoError(t, err)
		require.NoError(t, countsOn(c, 0).PutTTL(ctx, "k", 1, time.Minute, grid.Releases(lease)))
		m := countsOn(c, 1)
		before := entryAt(t, m, "k")
		require.NoError(t, errorOnly(m.Incr(ctx, "k", 2)))
		require.NoError(t, errorOnly(m.Update(ctx, "k", func(n int, _ bool) (int, error) { return 2 * n, nil })))
		require.ErrorIs(t, m.PutAll(ctx, map[string]int{"k": 0}), grid.ErrLocked)

		after := entryAt(t, m, "k")
		assert.Equal(t, grid.Entry[int]{Key: "k", Value: 6, Version: after.Version, Expires: before.Expires, Fence: lease.Fence()}, after)
		require.ErrorIs(t, m.RemoveVersion(ctx, "k", before.Version), grid.ErrConflict)
		require.ErrorIs(t, errorOnly(lock.TryLock(ctx)), grid.ErrLocked)
		require.NoError(t, m.RemoveVersion(ctx, "k", after.Version))
		assert.NoError(t, errorOnly(lock.TryLock(ctx)))
	})
}
