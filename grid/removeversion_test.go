package grid_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func heldVersion(t *testing.T, seats *grid.Holds, key string) grid.Version {
	t.Helper()
	entry, err := seats.Map().Entry(t.Context(), key)
	require.NoError(t, err)
	return entry.Version
}

func TestOfRemoveVersionAndAChangeToItsHoldOnlyOneSucceeds(t *testing.T) {
	for name, change := range map[string]func(context.Context, *grid.Holds, string, grid.Version) error{
		"Extend": func(ctx context.Context, seats *grid.Holds, key string, _ grid.Version) error {
			_, err := seats.Extend(ctx, "bob", 2*time.Hour, key)
			return err
		},
		"Confirm": func(ctx context.Context, seats *grid.Holds, key string, _ grid.Version) error {
			return seats.Confirm(ctx, "bob", []string{key}, time.Hour, func(context.Context, grid.Hold) error { return nil })
		},
		"Put": func(ctx context.Context, seats *grid.Holds, key string, v grid.Version) error {
			return seats.Map().Put(ctx, key, grid.Claim{Holder: "Bob"}, grid.KeepTTL(), grid.IfVersion(v))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
				leader, remover, _ := lockRoles(c)
				seats, removals := seatsOn(c, leader), 0
				c.Delay(remover, leader, 10*time.Millisecond)
				const rounds = 40
				for i := range rounds {
					key := strconv.Itoa(i)
					takeSeats(t, seats, "bob", time.Hour, key)
					version, removal := heldVersion(t, seats, key), make(chan error)
					go func() { removal <- seatsOn(c, remover).Map().RemoveVersion(t.Context(), key, version) }()
					time.Sleep(time.Duration(i) * time.Millisecond)
					changeErr, removeErr := change(t.Context(), seats, key, version), <-removal
					require.NotEqual(t, changeErr == nil, removeErr == nil, "after %d ms: %v, and %v", i, changeErr, removeErr)
					require.Equal(t, removeErr != nil, isLocked(t, c.Node(leader), "seats:"+key))
					if removeErr == nil {
						removals++
					}
				}
				assert.NotContains(t, []int{0, rounds}, removals, "one side always won")
			})
		})
	}
}

func TestARemoveVersionThatIsRefusedHoldsUpNoWrite(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		seats := seatsOn(c, 0)
		takeSeats(t, seats, "bob", time.Hour, "7")
		require.NoError(t, seats.Confirm(t.Context(), "bob", []string{"7"}, time.Hour, func(ctx context.Context, _ grid.Hold) error {
			require.ErrorIs(t, seats.Map().RemoveVersion(ctx, "7", heldVersion(t, seats, "7")), grid.ErrLocked)
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return seats.Map().Put(ctx, "7", grid.Claim{Holder: "Bob"}, grid.KeepTTL())
		}))
	})
}
