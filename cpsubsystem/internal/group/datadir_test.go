package group

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/membership/membertest"
)

func (c *cluster) bringBack(members []*member) {
	for _, m := range members {
		c.addWith(m.dir)
	}
}

func TestC5DataDirOutlastsACrashOfAllAndNewAddresses(t *testing.T) {
	inCluster(t, 3, true, func(c *cluster) {
		group := c.leader().State().Group
		for _, size := range []int{8, 1 << 20} { // from the log alone, then from a snapshot too
			c.writeMany(6, size)
			all := c.members()
			c.crash(all...)
			c.bringBack(all)
			c.settle()
			c.requireNothingLost()
		}
		require.Equal(c.t, group, c.leader().State().Group)
	})
}

func TestAGridThatStopsAsAWholeResumesWithAnyMajority(t *testing.T) {
	inCluster(t, 3, true, func(c *cluster) {
		c.write(time.Second)
		leader, followers, _ := c.roles()
		for _, m := range c.members() {
			m.Membership.MarkLeaving()
		}
		time.Sleep(10 * time.Millisecond)
		c.stopTogether(leader, followers[0], followers[1])
		c.bringBack(followers)
		c.add()
		c.settle()
		c.requireNothingLost()
	})
}

func TestAGridOfOneKeepsItsDataDir(t *testing.T) {
	inBubble(t, func(c *cluster) {
		dir := c.t.TempDir()
		for i := range 3 {
			m := c.start(c.AddJoining(membertest.IP(i)), dir)
			c.requireNothingLost()
			require.NoError(c.t, c.stop(m))
		}
	})
}

func TestACopiedDataDirNeverVotesBesideItsOriginal(t *testing.T) {
	inCluster(t, 3, true, func(c *cluster) {
		_, followers, _ := c.roles()
		c.crash(followers[0])
		copied := c.t.TempDir()
		require.NoError(c.t, os.CopyFS(copied, os.DirFS(followers[0].dir)))
		c.addWith(followers[0].dir)
		c.settle()

		twin := c.addWith(copied)
		time.Sleep(5 * time.Second)
		require.ErrorContains(c.t, twin.Ready(), "a copy of another live member's")
		require.NotContains(c.t, c.leader().Status().Voters, twin.Transport.Self())
		c.requireNothingLost()
	})
}
