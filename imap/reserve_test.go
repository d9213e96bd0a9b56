package imap

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

// removeSeat binds a seat, and runs free as the step of its RemoveVersion that frees the lock.
func (n *node) removeSeat(t *testing.T, free func() error) error {
	t.Helper()
	n.bind(t, seat(5, 1, "ann"))
	entry, err := n.Get(t.Context(), testMap, "7")
	require.NoError(t, err)
	return n.RemoveVersion(t.Context(), testMap, "7", entry.Version, func(Bound) error { return free() })
}

func TestAReservationLastsUntilItsLockIsFree(t *testing.T) {
	for name, meanwhile := range map[string]func(c *cluster, n *node){
		"a long wait": func(*cluster, *node) { time.Sleep(2 * claimLease) },
		"a Clear that has yet to free the lock": func(c *cluster, n *node) {
			require.NoError(c.t, n.Clear(c.t.Context(), testMap, func(context.Context, []Bound) error { return nil }))
		},
		"the primary's crash": func(c *cluster, _ *node) {
			primary, _ := c.holders("7")
			c.crash(primary)
			c.waitSafe()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				n := c.others(c.holders("7"))[0]
				require.NoError(t, n.removeSeat(t, func() error {
					meanwhile(c, n)
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					_, err := n.Put(ctx, testMap, "7", []byte("anna"), Write{KeepTTL: true})
					assert.ErrorIs(t, err, context.DeadlineExceeded)
					return nil
				}))
			})
		})
	}
}

func TestAReservationLapsesWhenItsMemberCrashes(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		n := c.others(c.holders("7"))[0]
		require.ErrorIs(t, n.removeSeat(t, func() error {
			c.crash(n)
			return base.ErrUnknownOutcome
		}), base.ErrUnknownOutcome)
		crashed := time.Now()
		c.running()[0].put(t, "7", "anna", Write{KeepTTL: true})
		assert.InDelta(t, claimLease, time.Since(crashed), float64(250*time.Millisecond))
	})
}
