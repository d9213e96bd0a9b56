package grid_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestAKeyWhoseLockAnotherMapHoldsIsAConflictAndNotTaken(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		_, follower, _ := lockRoles(c)
		ctx, first, second := t.Context(), c.Node(follower).Holds("show:2"), c.Node(follower).Holds("show")
		takeSeats(t, first, "ann", time.Hour, "7")
		takeSeats(t, second, "bob", time.Hour, "2:8")

		_, err := second.Replace(ctx, "ann", time.Hour, "2:8", "2:7")
		require.ErrorIs(t, err, grid.ErrConflict)
		require.ErrorContains(t, err, `"show:2:7"`)
		_, err = first.Take(ctx, "bob", time.Hour, "8")
		require.ErrorIs(t, err, grid.ErrConflict)

		// In a rush, a member's own copy does the refusing.
		delayEveryLink(c, time.Millisecond)
		var users sync.WaitGroup
		for i := range 100 {
			users.Go(func() {
				for range 3 {
					_, err := second.Take(ctx, strconv.Itoa(i), time.Hour, "2:8")
					assert.ErrorIs(t, err, grid.ErrLocked)
				}
				_, err := second.Take(ctx, strconv.Itoa(i), time.Hour, "2:8", "2:7")
				assert.ErrorIs(t, err, grid.ErrConflict)
			})
		}
		users.Wait()

		require.NoError(t, first.Release(ctx, "ann"))
		takeSeats(t, second, "ann", time.Hour, "2:7")
	})
}
