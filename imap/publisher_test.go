package imap

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/partition"
)

// promiseInVain has n heed a claim that its publisher has already given up.
func (n *node) promiseInVain(t *testing.T, publisher *node) partition.Epoch {
	t.Helper()
	epoch := n.member.table.Load().Epoch.Next(publisher.member.self)
	require.Equal(t, epoch, n.coordinator.promise(publisher.member.self, epoch).Promised)
	return epoch
}

func TestAPublishersOwnLateClaimDoesNotCancelItsNextTry(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		time.Sleep(time.Second)
		publisher := c.byAge()[0]
		publisher.member.tableNeeded.Store(true) // as after a failed try
		epoch := publisher.promiseInVain(t, publisher)
		publisher.member.wakeCoordinator.raise()
		time.Sleep(slowestRetry)
		assert.Greater(t, publisher.member.table.Load().Epoch, epoch)
	})
}

func TestAMemberAsksAgainForAFirstTableThatNeverCame(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		time.Sleep(time.Second)
		publisher, newcomer := c.byAge()[0], c.byAge()[2]
		newcomer.promiseInVain(t, publisher)
		newcomer.member.table.Store(nil)
		require.Error(t, newcomer.Ready())
		time.Sleep(stepTimeout + 2*upkeepEvery)
		assert.NoError(t, newcomer.Ready())
	})
}
