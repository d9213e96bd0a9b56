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

func TestAWaiterThatCrashedKeepsALockNoLongerThanSessionTTL(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, crashing, other := lockRoles(c)
		first := mustLock(t, c.Node(leader), "x")
		startWaiting(t.Context(), c.Node(crashing).FencedLock("x").Lock, grid.ExpireAfter(time.Hour))
		next := startWaiting(t.Context(), c.Node(other).FencedLock("x").Lock, grid.ExpireAfter(time.Hour))
		c.Crash(crashing)
		crashed := time.Now()
		require.NoError(t, first.Unlock(t.Context()))

		got := granted(t, next)
		assert.WithinRange(t, got.at, crashed, crashed.Add(defaultSessionTTL+expiryBound))
		assert.WithinDuration(t, got.at.Add(time.Hour), lockInfo(t, c.Node(leader), "x").Expires, expiryBound)
		assert.Zero(t, c.Node(other).Stats().Locks.Refusals)
	})
}

func TestAWaitForALongLeaseThatEndsAtAnyMomentLeavesNoLock(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, waiter, _ := lockRoles(c)
		delayEveryLink(c, 10*time.Millisecond)
		grants := 0
		for patience := 5 * time.Millisecond; patience < 100*time.Millisecond; patience += 10 * time.Millisecond {
			first := mustLock(t, c.Node(leader), "x")
			ctx, cancel := context.WithCancel(t.Context())
			waiting := startWaiting(ctx, c.Node(waiter).FencedLock("x").Lock, grid.ExpireAfter(time.Hour))
			time.Sleep(time.Second)
			time.AfterFunc(patience, cancel)
			require.NoError(t, first.Unlock(t.Context()))
			if o := <-waiting; o.err == nil {
				grants++
				require.NoError(t, o.lease.Unlock(t.Context()))
			} else {
				require.ErrorIs(t, o.err, context.Canceled)
				require.NotErrorIs(t, o.err, grid.ErrUnknownOutcome)
			}
			time.Sleep(time.Second)
			require.False(t, isLocked(t, c.Node(leader), "x"), "after %v", patience)
		}
		assert.Positive(t, grants)
	})
}

// The cuts below outlast the group's memory of a session.

func TestAnUnlockByFenceOutlastsALongCut(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, member, other := lockRoles(c)
		fence := mustLock(t, c.Node(member), "x", grid.ExpireAfter(time.Hour)).Fence()
		c.Split([]int{member}, []int{leader, other})
		require.ErrorIs(t, c.Node(member).FencedLock("x").Unlock(t.Context(), fence), grid.ErrUnknownOutcome)
		time.Sleep(6 * time.Minute)
		c.Heal()
		eventually(t, 15*time.Second, func() bool { return !isLocked(t, c.Node(leader), "x") })
	})
}

func TestAnUnlockByFenceLeavesAReentrantLockOnlyOnceThoughItsAnswerIsLostForGood(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, member, other := lockRoles(c)
		mustLock(t, c.Node(member), "x", grid.Reentrant("ann"), grid.ExpireAfter(time.Hour))
		fence := mustLock(t, c.Node(member), "x", grid.Reentrant("ann"), grid.ExpireAfter(time.Hour)).Fence()
		c.Delay(leader, member, 200*time.Millisecond)
		time.AfterFunc(100*time.Millisecond, func() {
			c.Split([]int{member}, []int{leader, other})
			c.ResetConnections(leader, member)
		})
		time.AfterFunc(6*time.Minute, c.Heal)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, c.Node(member).FencedLock("x").Unlock(ctx, fence), grid.ErrUnknownOutcome)
		assert.Equal(t, 1, lockInfo(t, c.Node(member), "x").Holders)
	})
}
