package grid_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestASemaphoreUsesAllItsPermitsAndNoMore(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var mu sync.Mutex
		var used, most int
		use := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			used += n
			most = max(most, used)
		}
		var workers sync.WaitGroup
		for w := range 60 {
			workers.Go(func() {
				n := []int{1, 1, 1, 1, 1, 1, 1, 2, 3, 5}[w%10]
				lease, err := c.Node(w%3).Semaphore("gateway", 5).Acquire(t.Context(), n)
				if assert.NoError(t, err) {
					use(n)
					time.Sleep(time.Second)
					use(-n)
					assert.NoError(t, lease.Unlock(t.Context()))
				}
			})
		}
		workers.Wait()
		assert.Equal(t, 5, most)
	})
}

func TestPermitsComeBackWhenTheirMemberDies(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		_, err := c.Node(0).Semaphore("gateway", 5).TryAcquire(t.Context(), 4)
		require.NoError(t, err)
		survivor := c.Node(1).Semaphore("gateway", 5)
		_, err = survivor.TryAcquire(t.Context(), 2)
		require.ErrorIs(t, err, grid.ErrLocked)

		c.Crash(0)
		_, err = survivor.Acquire(t.Context(), 5, grid.MaxWait(defaultSessionTTL+time.Second))
		require.NoError(t, err)
		info, err := survivor.Info(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 1, info.Holders)
	})
}
