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

func delayEveryLink(c *gridtest.Cluster, d time.Duration) {
	for from := range c.Len() {
		for to := range c.Len() {
			c.Delay(from, to, d)
		}
	}
}

func TestAPutThatGivesUpLeavesAnotherLocksEntry(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		bindSeat(t, c.Node(0), "7", time.Hour)
		delayEveryLink(c, 10*time.Millisecond)
		node := c.Node((c.Leader() + 1) % 3)
		for patience := 5 * time.Millisecond; patience < 150*time.Millisecond; patience += 10 * time.Millisecond {
			lease := mustLock(t, node, "other")
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			require.Error(t, node.Map("seats").PutTTL(ctx, "7", "bob", time.Minute, grid.Releases(lease)))
			cancel()
			time.Sleep(time.Second)
			value, err := node.Map("seats").Get(t.Context(), "7")
			require.NoError(t, err, "after %v", patience)
			require.Equal(t, "alice", value)
		}
	})
}

func TestOneFenceOfALockIsReleasedByOneEntry(t *testing.T) {
	for _, second := range []string{"7", "8"} {
		inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
			ctx, seats := t.Context(), c.Node(0).Map("seats")
			outer := mustLock(t, c.Node(0), "seat", grid.Reentrant("ann"))
			require.NoError(t, seats.PutTTL(ctx, "7", "first", time.Hour, grid.Releases(outer)))
			inner := mustLock(t, c.Node(0), "seat", grid.Reentrant("ann"))
			assert.ErrorIs(t, seats.PutTTL(ctx, second, "second", time.Hour, grid.Releases(inner)), grid.ErrLocked)

			removed, err := seats.Remove(ctx, "7")
			require.NoError(t, err)
			assert.True(t, removed)
			assert.False(t, isLocked(t, c.Node(1), "seat"))
			size, err := seats.Len(ctx)
			require.NoError(t, err)
			assert.Zero(t, size)
		})
	}
}

func TestAnEntryTakesALeaseOfAnyMemberButNotOfAnotherGrid(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, seats := t.Context(), c.Node(0).Map("seats")
		other, err := grid.Start(ctx, grid.Config{})
		require.NoError(t, err)
		defer other.Close()

		require.ErrorIs(t, seats.PutTTL(ctx, "7", "bob", time.Hour, grid.Releases(mustLock(t, other, "seat:7"))), grid.ErrNotHeld)
		assert.False(t, isLocked(t, other, "seat:7"), "a put that fails releases its lock")
		_, err = seats.Get(ctx, "7")
		require.ErrorIs(t, err, grid.ErrNotFound)

		lease := mustLock(t, c.Node(1), "seat:7")
		joining := c.Restart(2)
		require.NoError(t, joining.Map("seats").PutTTL(ctx, "7", "bob", time.Hour, grid.Releases(lease)))
	})
}
