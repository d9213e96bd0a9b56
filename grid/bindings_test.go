package grid_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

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
