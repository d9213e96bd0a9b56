package grid_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestReadersShareAndDoNotStarveAWriter(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		lock := func(i int) *grid.RWLock { return c.Node(i).RWLock("catalogue") }
		first := granted(t, startWaiting(t.Context(), lock(0).RLock)).lease
		second := granted(t, startWaiting(t.Context(), lock(1).TryRLock)).lease
		_, err := lock(2).TryLock(t.Context())
		require.ErrorIs(t, err, grid.ErrLocked)

		writer := startWaiting(t.Context(), lock(2).Lock)
		lateReader := startWaiting(t.Context(), lock(0).RLock)
		_, err = lock(1).TryRLock(t.Context())
		require.ErrorIs(t, err, grid.ErrLocked)
		info, err := lock(0).Info(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{2, 2}, []int{info.Holders, info.Waiters})

		require.NoError(t, first.Unlock(t.Context()))
		require.NoError(t, second.Unlock(t.Context()))
		written := granted(t, writer).lease
		synctest.Wait()
		assert.Empty(t, lateReader)
		require.NoError(t, written.Unlock(t.Context()))
		granted(t, lateReader)
	})
}

func TestOfTwoUpgradesOneIsADeadlockAtOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		a, b := c.Node(0).RWLock("x"), c.Node(1).RWLock("x")
		readA := granted(t, startWaiting(t.Context(), a.RLock)).lease
		readB := granted(t, startWaiting(t.Context(), b.RLock)).lease
		writer := startWaiting(t.Context(), c.Node(2).RWLock("x").Lock)

		_, err := a.Upgrade(t.Context(), readA, grid.MaxWait(time.Second))
		require.ErrorIs(t, err, grid.ErrLocked)
		require.NoError(t, readA.Context().Err(), "a failed upgrade leaves the read lock")

		upgrade := startWaiting(t.Context(), func(ctx context.Context, opts ...grid.LockOption) (*grid.Lease, error) {
			return a.Upgrade(ctx, readA, opts...)
		})
		began := time.Now()
		_, err = b.Upgrade(t.Context(), readB)
		require.ErrorIs(t, err, grid.ErrDeadlock)
		assert.Zero(t, time.Since(began))

		require.NoError(t, readB.Unlock(t.Context()))
		write := granted(t, upgrade).lease
		assert.Greater(t, write.Fence(), readB.Fence())
		assert.Empty(t, writer)
		require.NoError(t, write.Unlock(t.Context()))
		granted(t, writer)
		_, err = a.Upgrade(t.Context(), readA)
		require.ErrorIs(t, err, grid.ErrNotHeld)
	})
}
