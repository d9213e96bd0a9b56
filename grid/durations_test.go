package grid_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestTheLongestDurationOverflowsNoLeaseOrHold(t *testing.T) {
	const forever = time.Duration(math.MaxInt64)
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, node, seats := t.Context(), c.Node(0), seatsOn(c, 0)
		extended := mustLock(t, node, "extended")
		require.NoError(t, extended.Extend(ctx, forever))
		leases := []*grid.Lease{extended, mustLock(t, node, "renewed"), bindSeat(t, node, "bound", forever)}
		bindSeat(t, node, "retimed", time.Second)
		require.NoError(t, node.Map("seats").SetTTL(ctx, "retimed", forever))

		assert.True(t, takeSeats(t, seats, "bob", forever, "taken").Expires.After(time.Now().AddDate(99, 0, 0)))
		takeSeats(t, seats, "bob", time.Second, "extended", "confirmed")
		_, err := seats.Extend(ctx, "bob", forever, "extended")
		require.NoError(t, err)
		require.NoError(t, seats.Confirm(ctx, "bob", []string{"confirmed"}, forever, paid))

		require.NoError(t, node.FencedLock("work").Do(ctx, func(ctx context.Context, _ grid.Fence) error {
			time.Sleep(time.Minute)
			return ctx.Err()
		}, grid.ExpireAfter(forever), grid.MaxWait(forever-1)))
		for _, lease := range leases {
			require.NoError(t, lease.Context().Err())
		}
		size, err := node.Map("seats").Len(ctx)
		require.NoError(t, err)
		assert.Equal(t, 5, size)
		assert.Equal(t, 7, c.Node(c.Leader()).Stats().Locks.Locks)
	}, func(cfg *grid.Config) { cfg.SessionTTL = forever })
}
