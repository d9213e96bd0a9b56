package listeners_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestEachGroupSharesTheEventsAmongItsMembers(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		one, two, otherGroup := &recorder{}, &recorder{}, &recorder{}
		one.join(t, c.Node(0), "g")
		two.join(t, c.Node(1), "g")
		otherGroup.join(t, c.Node(2), "other")
		putKeys(t, numbers(c.Node(2)), 3000, 1)

		first, second := one.take(), two.take()
		assert.Greater(t, min(len(first), len(second)), 800, "each handles at least the keys that it owns")
		assert.Equal(t, 3000, len(first)+len(second))
		assert.Len(t, valuesByKey(append(first, second...)), 3000)
		assert.Len(t, otherGroup.take(), 3000)
	})
}

func TestConsumersThatFoundAGroupTogetherGetNoGap(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		c.Delay(0, 1, 30*time.Millisecond)
		c.Delay(1, 2, 7*time.Millisecond)
		r := &recorder{}
		var starts sync.WaitGroup
		for i := range 30 {
			starts.Go(func() { r.join(t, c.Node(i%3), "g") })
			time.Sleep(5 * time.Millisecond)
		}
		starts.Wait()
		putKeys(t, numbers(c.Node(0)), 500, 1)
		assert.Len(t, r.take(), 500)
	})
}

func TestAGroupGoesOnWhereItStopped(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		r, m := &recorder{}, numbers(c.Node(0))
		putKeys(t, m, 300, 1)
		sub := r.join(t, c.Node(0), "g")
		putKeys(t, m, 300, 2)
		require.Len(t, r.take(), 300)
		require.NoError(t, sub.Close())

		putKeys(t, m, 300, 3)
		c.Crash(1)
		c.Add()
		time.Sleep(12 * time.Minute) // longer than events are kept for listeners
		putKeys(t, m, 300, 4)
		r.join(t, c.Node(3), "g")
		got := valuesByKey(r.take())
		require.Len(t, got, 300)
		for key, values := range got {
			require.Equal(t, []int{3, 4}, values, key)
		}
	})
}

func TestAFailedEventComesAgainBeforeTheNextOfItsKey(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m, r := t.Context(), numbers(c.Node(0)), &recorder{}
		var tries atomic.Int64
		var mended atomic.Bool
		_, err := m.Consume(ctx, "g", func(_ context.Context, e grid.Event[int]) error {
			if e.Key != "k7" || e.Value != 2 || mended.Load() {
				r.add(e)
				return nil
			}
			if tries.Add(1)%2 == 0 {
				panic("out of tea")
			}
			return errors.New("out of cake")
		})
		require.NoError(t, err)
		for value := range 3 {
			putKeys(t, m, 100, value+1)
		}
		time.Sleep(20 * time.Second)
		got := valuesByKey(r.take())
		assert.Equal(t, []int{1}, got["k7"])
		assert.Equal(t, []int{1, 2, 3}, got["k8"])
		assert.InDelta(t, 10, tries.Load(), 2, "the pause between tries grows to five seconds")

		mended.Store(true)
		time.Sleep(5 * time.Second)
		assert.Equal(t, []int{2, 3}, valuesByKey(r.take())["k7"])
	})
}

func TestAnotherConsumerTakesOverWhatOneWasHandling(t *testing.T) {
	eachWayToEnd(t, 4, func(t *testing.T, c *gridtest.Cluster, end func(int)) {
		stuck, err := numbers(c.Node(1)).Consume(t.Context(), "g", func(ctx context.Context, _ grid.Event[int]) error {
			<-ctx.Done()
			return ctx.Err()
		})
		require.NoError(t, err)
		putKeys(t, numbers(c.Node(0)), 500, 1)
		settle()
		r := &recorder{}
		r.join(t, c.Node(2), "g")
		before := r.take()
		require.Less(t, len(before), 500)

		end(1)
		<-stuck.Done()
		assert.Len(t, valuesByKey(append(before, r.take()...)), 500)
	})
}
