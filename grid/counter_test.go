package grid_test

import (
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestACounterIsTheSameOnEveryMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, calls := t.Context(), 0
		stock := func() *grid.Counter {
			calls++
			return c.Node(calls % 3).Counter("stock")
		}
		value := func(n int64, err error) int64 {
			require.NoError(t, err)
			return n
		}
		did := func(done bool, err error) bool {
			require.NoError(t, err)
			return done
		}
		failure := func(_ int64, err error) error { return err }

		assert.Zero(t, value(stock().Get(ctx)))
		assert.True(t, did(stock().Init(ctx, 3)))
		assert.EqualValues(t, 2, value(stock().TakeOnce(ctx, "ann", 1)))
		require.ErrorIs(t, failure(stock().Take(ctx, 3)), grid.ErrExhausted)
		assert.Zero(t, value(stock().Take(ctx, 2)))
		assert.EqualValues(t, 2, value(stock().TakeOnce(ctx, "ann", 1)), "a repeat gets the first answer")
		assert.False(t, did(stock().Init(ctx, 3)), "a counter at 0 exists")
		assert.False(t, did(stock().CompareAndSet(ctx, 1, 9)))
		assert.True(t, did(stock().CompareAndSet(ctx, 0, 9)))
		assert.EqualValues(t, -1, value(stock().Add(ctx, -10)))

		require.NoError(t, stock().Set(ctx, math.MaxInt64))
		require.ErrorIs(t, failure(stock().Add(ctx, 1)), grid.ErrTooLarge)
		require.ErrorIs(t, failure(stock().TakeOnce(ctx, "ann", 2)), grid.ErrConflict)
		require.ErrorContains(t, failure(stock().Take(ctx, -1)), "cannot take -1")
		require.ErrorContains(t, failure(stock().TakeOnce(ctx, "", 1)), "needs an id")
		require.ErrorIs(t, failure(c.Node(0).Counter(strings.Repeat("x", 1025)).Get(ctx)), grid.ErrTooLarge)
		assert.EqualValues(t, math.MaxInt64, value(stock().Get(ctx)))

		require.NoError(t, stock().Delete(ctx))
		require.ErrorIs(t, failure(stock().TakeOnce(ctx, "ann", 1)), grid.ErrExhausted)
	})
}

func TestExactlyTheStockIsSoldWhileTheLeaderCrashes(t *testing.T) {
	for _, crashAfter := range []time.Duration{5, 12, 13, 14, 15, 16, 17} {
		inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
			leader, a, b := lockRoles(c)
			require.NoError(t, c.Node(a).Counter("stock").Set(t.Context(), 100))
			for _, other := range []int{a, b} {
				c.Delay(leader, other, time.Millisecond)
				c.Delay(other, leader, time.Millisecond)
			}
			time.AfterFunc(crashAfter*time.Millisecond, func() {
				c.ResetConnections(leader, a) // what it has sent is lost with it
				c.Crash(leader)
			})

			var sold, refused atomic.Int64
			var buyers sync.WaitGroup
			for i := range 300 {
				buyers.Go(func() {
					time.Sleep(time.Duration(i) * 200 * time.Microsecond)
					began := time.Now()
					switch _, err := c.Node([]int{a, b}[i%2]).Counter("stock").Take(t.Context(), 1); {
					case errors.Is(err, grid.ErrExhausted):
						refused.Add(1)
					case assert.NoError(t, err):
						sold.Add(1)
					}
					assert.Less(t, time.Since(began), 2*time.Second)
				})
			}
			buyers.Wait()
			assert.Equal(t, []int64{100, 200}, []int64{sold.Load(), refused.Load()})
		})
	}
}

func TestEachAddCountsOnceThoughConnectionsKeepBreaking(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const callers, each = 20, 100
		leader, member, _ := lockRoles(c)
		c.Delay(leader, member, 3*time.Millisecond)
		c.Delay(member, leader, 3*time.Millisecond)
		var running sync.WaitGroup
		for range callers {
			running.Go(func() {
				for range each {
					_, err := c.Node(member).Counter("n").Add(t.Context(), 1)
					assert.NoError(t, err)
				}
			})
		}
		for i := range 12 {
			time.Sleep(time.Duration(60+i) * time.Millisecond)
			c.ResetConnections(leader, member)
		}
		running.Wait()
		n, err := c.Node(leader).Counter("n").Get(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, callers*each, n)
		assert.Positive(t, c.Node(member).Stats().Locks.Retries)
	})
}
