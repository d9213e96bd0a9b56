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

func TestAnEntryThatCannotBeWrittenDoesNotUseUpAShutdown(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := seatsOn(c, 0).Take(ctx, "bob", time.Hour, "7")
		require.NoError(t, err)
		began := time.Now()
		require.NoError(t, c.Stop(0))
		assert.Less(t, time.Since(began), 5*time.Second)
	}, func(cfg *grid.Config) { cfg.Maps = map[string]grid.MapConfig{"seats": {MinMembers: 4}} })
}

func TestShutdownWaitsForTheRecordOfAConfirmOrSaysThatItIsLost(t *testing.T) {
	for _, cut := range []time.Duration{6 * time.Second, time.Minute} {
		inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
			leader, payer, other := lockRoles(c)
			hold := takeSeats(t, seatsOn(c, payer), "bob", fiveMinutes, "7")
			require.NoError(t, seatsOn(c, payer).Confirm(t.Context(), "bob", hold.Keys, time.Hour, func(context.Context, grid.Hold) error {
				c.Split([]int{payer}, []int{leader, other})
				return nil
			}))
			defer time.AfterFunc(cut, c.Heal).Stop()
			err := c.Stop(payer)
			if cut == time.Minute {
				require.ErrorContains(t, err, "Confirm")
				return
			}
			require.NoError(t, err)
			holds, err := seatsOn(c, leader).Of(t.Context(), "bob")
			require.NoError(t, err)
			assert.True(t, holds[0].Confirmed)
		})
	}
}
