package grid_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestEveryTakeOfACrowdThatHasGoneIsShown(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, caller, _ := lockRoles(c)
		seats := seatsOn(c, caller)
		takeSeats(t, seats, "first", time.Hour, "first")
		c.Delay(leader, caller, 100*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		defer cancel()
		const users = 2000
		var crowd sync.WaitGroup
		for i := range users {
			crowd.Go(func() {
				if _, err := seats.Take(ctx, strconv.Itoa(i), time.Hour, strconv.Itoa(i)); err != nil {
					assert.ErrorIs(t, err, grid.ErrUnknownOutcome)
				}
			})
		}
		crowd.Wait()
		time.Sleep(2 * time.Second)
		assert.Equal(t, 1+users, len(holdersShown(t, seatsOn(c, leader))))
	})
}
