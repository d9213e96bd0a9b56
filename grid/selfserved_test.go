package grid_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/grid/gridtest"
)

// Of five voters, a follower's own copy hears of a commit long after the leader has.
func TestABusyFollowerStopsWaitingForItsOwnCopyWhenVotersAreAdded(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const hop = time.Millisecond
		_, follower, _ := lockRoles(c)
		delayEveryLink(c, hop)
		var calls atomic.Int64
		var stop atomic.Bool
		var caller sync.WaitGroup
		caller.Go(func() {
			for counter := c.Node(follower).Counter("n"); !stop.Load(); calls.Add(1) {
				_, err := counter.Add(t.Context(), 1)
				assert.NoError(t, err)
			}
		})
		c.Add()
		c.Add()
		c.WaitSafe()
		time.Sleep(time.Second)
		calls.Store(0)
		time.Sleep(time.Second)
		stop.Store(true)
		caller.Wait()
		assert.GreaterOrEqual(t, calls.Load(), int64(time.Second/(5*hop)))
	})
}
