package group

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
)

// twoGrids forms two grids of three that know nothing of each other, and has
// the younger grant the higher fences.
func twoGrids(c *cluster) (older, younger []*member) {
	for range 3 {
		older = append(older, c.addJoining(0, 1, 2))
	}
	c.settle(older...)
	time.Sleep(time.Second)
	for range 3 {
		younger = append(younger, c.addJoining(3, 4, 5))
	}
	c.settle(younger...)
	require.NotEqual(c.t, older[0].State().Group, younger[0].State().Group)
	return older, younger
}

func TestC5OfTwoGroupsTheOlderWinsAndRaisesItsFence(t *testing.T) {
	inBubble(t, func(c *cluster) {
		older, younger := twoGrids(c)
		winner := older[0].State().Group
		var lostFence base.Fence
		for range 20 {
			lostFence = c.write(time.Second, younger...).Fence()
		}
		c.written = nil
		c.write(time.Second, older...)
		_, losingLead := leaderAmong(younger)

		c.addJoining(0, 3)
		c.within(10*time.Second, "a loser uses the winner", func() bool {
			s := younger[0].State()
			return s.Group == winner && s.Leader != 0
		})
		_, lead := leaderAmong(older)
		require.GreaterOrEqual(c.t, ledgerOf(lead).Fence(), lostFence)
		require.ErrorIs(c.t, losingLead.Propose(make([]byte, 8)), base.ErrUnavailable)
		c.settle()
		require.Equal(c.t, append(c.written, c.serial+1), c.write(time.Second).read())
	})
}

func TestC5AGroupWithAMajorityBeatsAnOlderOneWithout(t *testing.T) {
	inBubble(t, func(c *cluster) {
		older, younger := twoGrids(c)
		winner := younger[0].State().Group
		var lostFence base.Fence
		for range 20 {
			lostFence = c.write(time.Second, older...).Fence()
		}
		time.Sleep(time.Second)
		c.crash(older[1:]...)
		time.Sleep(5 * time.Second)

		c.addJoining(0, 3)
		c.settle()
		require.Equal(c.t, winner, older[0].State().Group)
		require.Greater(c.t, c.write(time.Second).Fence(), lostFence)
	})
}

// loseMajority leaves one follower, and two newcomers beside it.
func loseMajority(c *cluster) (survivor *member) {
	c.write(time.Second)
	time.Sleep(time.Second) // for the write to reach every voter
	leader, followers, _ := c.roles()
	c.crash(leader, followers[0])
	time.Sleep(3 * time.Second)
	c.add()
	c.add()
	c.requireNoLeaderFor(15 * time.Second)
	return followers[1]
}

func (c *cluster) requireNoLeaderFor(d time.Duration) {
	c.t.Helper()
	time.Sleep(d)
	for _, m := range c.members() {
		require.Zero(c.t, m.State().Leader)
		require.ErrorContains(c.t, m.State().Err, "RecoverLocks")
	}
}

func TestC5ANewGroupFormsOnlyWhenAllOfTheOldAreGone(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		survivor := loseMajority(c)
		c.split([]*member{survivor}, c.except(survivor))
		c.requireNoLeaderFor(30 * time.Second)
		c.Heal()
		c.requireNoLeaderFor(10 * time.Second)

		old := survivor.State().Group
		c.crash(survivor)
		c.settle()
		require.NotEqual(c.t, old, c.leader().State().Group)
		require.Len(c.t, c.write(time.Second).read(), 1)
	})
}

func TestC5NewcomersDoNotReplaceVotersThatTheyNeverSaw(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		all := c.members()
		c.Network.Split([]netip.Addr{all[0].IP, membertest.IP(3)}, []netip.Addr{all[1].IP, all[2].IP})
		time.Sleep(6 * time.Second)
		newcomer := c.add()
		c.within(10*time.Second, "it joins", func() bool { return newcomer.Membership.View().Joined })
		time.Sleep(time.Second)
		c.crash(all[0])
		time.Sleep(30 * time.Second)
		require.Zero(c.t, newcomer.State().Group)
		c.Heal()
		c.settle()
	})
}

func TestC5AGroupOnDiskIsNotReplacedByItself(t *testing.T) {
	inCluster(t, 3, true, func(c *cluster) {
		old := c.members()
		c.crash(loseMajority(c))
		c.requireNoLeaderFor(15 * time.Second)
		c.addWith(old[0].dir)
		c.addWith(old[1].dir)
		c.requireNothingLost()
	})
}
