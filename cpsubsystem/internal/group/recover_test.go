package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func TestC5RecoveryIsRefusedWhileThereIsAMajority(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		group := leader.State().Group
		_, err := followers[0].Recover(c.t.Context())
		require.ErrorIs(c.t, err, base.ErrConflict)

		c.split([]*member{leader}, followers)
		time.Sleep(silenceLimit)
		_, err = followers[0].Recover(c.t.Context())
		require.ErrorIs(c.t, err, base.ErrConflict)
		require.Equal(c.t, group, followers[0].State().Group)
	})
}

func TestC5RecoveryStartsFromTheMostAdvancedSurvivor(t *testing.T) {
	inMemoryAndOnDisk(t, 5, func(c *cluster) {
		leader, followers, _ := c.roles()
		behind, ahead := followers[0], followers[1]
		c.Network.Delay(leader.IP, behind.IP, 500*time.Millisecond)
		c.writeMany(10, 8)
		time.Sleep(100 * time.Millisecond)
		old, fence := leader.State().Group, ledgerOf(leader.State().Lead).Fence()
		c.Network.Reset(leader.IP, behind.IP)
		c.crash(leader, followers[2], followers[3])

		recovery, err := behind.Recover(c.t.Context())
		require.NoError(c.t, err)
		require.Equal(c.t, ahead.Transport.Self(), recovery.From)
		require.Equal(c.t, 3, recovery.Missing)
		require.Contains(c.t, recovery.Warning, ahead.IP.String())
		c.settle()
		require.NotEqual(c.t, old, behind.State().Group)
		c.requireNothingLost()
		require.Greater(c.t, c.write(time.Second).Fence(), fence+1_000_000)
	})
}

func TestC5ALeaderThatLostItsFollowersRecovers(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		c.write(time.Second)
		leader, followers, _ := c.roles()
		c.crash(followers...)
		recovery, err := leader.Recover(c.t.Context())
		require.NoError(c.t, err)
		require.Equal(c.t, leader.Transport.Self(), recovery.From)
		c.requireNothingLost()
	})
}

// Raft takes two seconds to depose such a leader, and until then its followers hear from it.
func TestC5ARecoveryAtOnceWaitsForTheCopiesOfALeaderAndItsFollower(t *testing.T) {
	inCluster(t, 5, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.add() // its empty copy is the first to be without a leader
		c.settle()
		c.writeMany(10, 8)
		c.crash(followers[1:]...)
		recovery, err := followers[0].Recover(c.t.Context())
		require.NoError(c.t, err)
		require.Contains(c.t, []base.MemberID{leader.Transport.Self(), followers[0].Transport.Self()}, recovery.From)
		c.settle()
		c.requireNothingLost()
	})
}

func TestC5ANewcomerCanCommandTheRecovery(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		survivor := loseMajority(c)
		recovery, err := c.except(survivor)[0].Recover(c.t.Context())
		require.NoError(c.t, err)
		require.Equal(c.t, survivor.Transport.Self(), recovery.From)
		c.settle()
		c.requireNothingLost()
	})
}

func TestC5RecoveryWithoutACopySaysThatAllIsLost(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		c.add() // not among the founders, where it could be given a copy in place of one that is slow to start
		c.settle()
		c.write(time.Second)
		leader, followers, bystanders := c.roles()
		c.crash(append(followers, leader)...)
		c.requireNoLeaderFor(10 * time.Second)
		recovery, err := bystanders[0].Recover(c.t.Context())
		require.NoError(c.t, err)
		require.Zero(c.t, recovery.From)
		require.Contains(c.t, recovery.Warning, "every lock, hold and counter is lost")
		require.Len(c.t, c.write(time.Second).read(), 1)
	})
}

func TestC5VotersThatWereGivenUpDoNotUndoTheRecovery(t *testing.T) {
	inCluster(t, 3, true, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.crash(followers...)
		_, err := leader.Recover(c.t.Context())
		require.NoError(c.t, err)
		c.write(time.Second)

		// The two come back on their own first, and elect a leader.
		c.crash(leader)
		for _, m := range followers {
			c.addWith(m.dir)
		}
		c.add()
		c.settle()
		c.addWith(leader.dir)
		c.within(10*time.Second, "the recovered group leads", func() bool { return c.members()[0].State().Group == leader.State().Group })
		c.settle()
		c.requireNothingLost()
	})
}
