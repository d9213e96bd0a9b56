package grid_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// A waiter for a lease longer than SessionTTL is granted a renewed one, which it then fixes.

func TestDoHasTheDeadlineOfALongLeaseThatItWaitedFor(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, waiter, other := lockRoles(c)
		delayEveryLink(c, 10*time.Millisecond)
		mustLock(t, c.Node(leader), "x", grid.ExpireAfter(time.Second))
		err := c.Node(waiter).FencedLock("x").Do(t.Context(), func(ctx context.Context, _ grid.Fence) error {
			deadline, _ := ctx.Deadline()
			assert.WithinDuration(t, time.Now().Add(time.Minute), deadline, 200*time.Millisecond)
			c.Split([]int{waiter}, []int{leader, other})
			next := startWaiting(t.Context(), c.Node(leader).FencedLock("x").Lock)
			<-ctx.Done()
			assert.WithinDuration(t, deadline, time.Now(), 0)
			assert.Greater(t, granted(t, next).at, deadline)
			c.Heal()
			return ctx.Err()
		}, grid.ExpireAfter(time.Minute))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestAShutdownAtAnyMomentOfAWaitForALongLeaseLeavesNoLock(t *testing.T) {
	refusals := 0
	const rounds = 10
	for i := range rounds {
		inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
			leader, waiter, _ := lockRoles(c)
			delayEveryLink(c, 10*time.Millisecond)
			first := mustLock(t, c.Node(leader), "x")
			waiting := startWaiting(t.Context(), c.Node(waiter).FencedLock("x").Lock, grid.ExpireAfter(time.Hour))
			time.Sleep(time.Second)
			go func() { assert.NoError(t, first.Unlock(t.Context())) }()
			time.Sleep(time.Duration(5+10*i) * time.Millisecond)
			require.NoError(t, c.Stop(waiter))
			err := (<-waiting).err
			if err != nil {
				require.ErrorIs(t, err, grid.ErrClosed)
				refusals++
			}
			assert.Equal(t, err == nil, isLocked(t, c.Node(leader), "x"), "round %d", i)
		})
	}
	assert.NotContains(t, []int{0, rounds}, refusals, "one side always won")
}

func TestAnUpgradeToALongLeaseKeepsItsReadLockUntilItSucceeds(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, waiter, _ := lockRoles(c)
		ctx, lock := t.Context(), c.Node(waiter).RWLock("x")
		_, err := c.Node(leader).RWLock("x").RLock(ctx, grid.ExpireAfter(5*time.Second))
		require.NoError(t, err)
		read, err := lock.RLock(ctx)
		require.NoError(t, err)

		began := time.Now()
		_, err = lock.Upgrade(ctx, read, grid.ExpireAfter(time.Hour), grid.MaxWait(time.Second))
		require.ErrorIs(t, err, grid.ErrLocked)
		assert.WithinDuration(t, began.Add(time.Second), time.Now(), expiryBound)
		require.NoError(t, read.Context().Err())

		write, err := lock.Upgrade(ctx, read, grid.ExpireAfter(time.Hour))
		require.NoError(t, err)
		info, err := lock.Info(ctx)
		require.NoError(t, err)
		assert.Equal(t, 1, info.Holders)
		assert.Equal(t, write.Fence(), info.Fence)
		assert.WithinDuration(t, time.Now().Add(time.Hour), info.Expires, expiryBound)
	})
}

func TestWaitersOfOneOwnerShareAFenceAndHaveTheirOwnLongLeases(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, a, b := lockRoles(c)
		mustLock(t, c.Node(leader), "x", grid.ExpireAfter(time.Second))
		first := startWaiting(t.Context(), c.Node(a).FencedLock("x").Lock, grid.Reentrant("ann"), grid.ExpireAfter(time.Hour))
		second := startWaiting(t.Context(), c.Node(b).FencedLock("x").Lock, grid.Reentrant("ann"), grid.ExpireAfter(time.Minute))
		longer, shorter := granted(t, first).lease, granted(t, second).lease
		require.Equal(t, longer.Fence(), shorter.Fence())

		time.Sleep(time.Minute)
		require.Error(t, shorter.Context().Err())
		require.NoError(t, longer.Context().Err())
		time.Sleep(expiryBound)
		require.NoError(t, longer.Unlock(t.Context()))
		assert.False(t, isLocked(t, c.Node(leader), "x"))
	})
}
