package listeners_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// A deployment keeps member 0, and replaces the other two by turns.
type deployment struct {
	*gridtest.Cluster
	end func(int)
}

// keepReplacing replaces a member after each pause, until it is past the deadline.
func (d deployment) keepReplacing(pause time.Duration, deadline time.Time) {
	for time.Until(deadline) > 0 {
		time.Sleep(min(pause, time.Until(deadline)))
		d.end(d.Len() - 2)
		settle()
		d.Add()
		d.WaitSafe()
	}
}

func (d deployment) journaled() (bytes int64) {
	for _, i := range []int{0, d.Len() - 2, d.Len() - 1} {
		bytes += d.Node(i).Stats().Listeners.JournalBytes
	}
	return bytes
}

func TestEventsAgeThoughTheirPartitionsKeepMoving(t *testing.T) {
	eachWayToEnd(t, 3, func(t *testing.T, c *gridtest.Cluster, end func(int)) {
		d := deployment{c, end}
		listen(t, numbers(d.Node(0)))
		putKeys(t, numbers(d.Node(0)), 5000, 1)
		written := time.Now()

		d.keepReplacing(time.Minute, written.Add(9*time.Minute+50*time.Second))
		assert.Greater(t, d.journaled(), int64(2*5000*30), "both copies of each event are kept for ten minutes")
		d.keepReplacing(time.Minute, written.Add(11*time.Minute))
		assert.Zero(t, d.journaled())
	})
}

func TestAJournalHoldsLittleMoreThanItsLastTenMinutes(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		m := grid.MapOf[string](c.Node(0), "ticker")
		_, err := m.Listen(t.Context(), func(grid.Event[string]) {})
		require.NoError(t, err)
		peakOf := func(minutes int) (peak int64) {
			for range minutes * 6 {
				require.NoError(t, m.Put(t.Context(), "key", "a value of some length"))
				peak = max(peak, c.Node(0).Stats().Listeners.JournalBytes)
				time.Sleep(10 * time.Second)
			}
			return peak
		}
		peakOf(12) // until the Gaps that start the other partitions' streams have gone
		const eventBytes, inTenMinutes = 80, 60
		assert.Less(t, peakOf(60), int64(eventBytes*inTenMinutes*13/10))
	})
}
