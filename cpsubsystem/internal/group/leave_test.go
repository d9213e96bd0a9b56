package group

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *cluster) stopTogether(members ...*member) {
	var stopping sync.WaitGroup
	for _, m := range members {
		stopping.Go(func() { assert.NoError(c.t, c.stop(m)) })
	}
	stopping.Wait()
}

func TestC4RollingRestartsNeverPauseWrites(t *testing.T) {
	for _, members := range []int{3, 5} {
		inMemoryAndOnDisk(t, members, func(c *cluster) {
			stop := c.keepWriting(100 * time.Millisecond)
			for _, m := range c.members() {
				require.NoError(c.t, c.stop(m))
				c.addWith(m.dir)
				c.settle()
			}
			// The other way round: the new member first, and no wait for the old one's turn.
			for _, m := range c.members() {
				newcomer := c.add()
				c.within(5*time.Second, "ready", func() bool { return newcomer.Ready() == nil })
				require.NoError(c.t, c.stop(m))
			}
			stop()
			c.settle()
			c.requireNothingLost()
		})
	}
}

// Its call would make the other voters stand against its successor.
func TestALeaderThatHandsOverCallsForNoElection(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, deposed := c.leader(), make(chan note, 1)
		synctest.Wait()
		leader.steward.keeper.replica.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
			if o.Data == raft.Follower {
				time.Sleep(4 * busyStep) // as a disk would, between the loss of the lead and the vote
				deposed <- leader.board.situation.Load().self.note
			}
			return false
		}))
		require.NoError(c.t, c.stop(leader))
		assert.Nil(c.t, (<-deposed).Orphan)
	})
}

func TestAnotherMemberCrashesAtEachStepOfAHandOver(t *testing.T) {
	const hop = 10 * time.Millisecond
	for victim := range 3 { // one of them is the successor
		for crashAfter := hop / 2; crashAfter < 40*hop; crashAfter += 2 * hop {
			inCluster(t, 4, false, func(c *cluster) {
				c.write(time.Second)
				leader := c.leader()
				others := c.except(leader)
				for _, from := range c.members() {
					for _, to := range c.except(from) {
						c.Network.Delay(from.IP, to.IP, hop)
					}
				}
				var stopping sync.WaitGroup
				stopping.Go(func() { assert.NoError(c.t, c.stop(leader)) })
				time.Sleep(crashAfter)
				c.crash(others[victim])
				c.write(2 * time.Second)
				stopping.Wait()
				c.write(2 * time.Second)
				c.requireNothingLost()
			})
		}
	}
}

func TestDownToOneAndUpAgain(t *testing.T) {
	inMemoryAndOnDisk(t, 6, func(c *cluster) {
		group := c.leader().State().Group
		stop := c.keepWriting(100 * time.Millisecond)
		for range 5 {
			require.NoError(c.t, c.stop(c.leader()))
			c.settle()
		}
		for range 4 {
			c.add()
			c.settle()
		}
		stop()
		require.Equal(c.t, group, c.leader().State().Group)
		c.requireNothingLost()
	})
}

func TestAllVotersLeaveAtOnceAndTheOthersGoOn(t *testing.T) {
	inMemoryAndOnDisk(t, 4, func(c *cluster) {
		c.write(time.Second)
		leader, followers, _ := c.roles()
		c.stopTogether(append(followers, leader)...)
		c.settle()
		c.requireNothingLost()
	})
}

func TestAllLeaveAtOnceWithoutWaiting(t *testing.T) {
	for _, members := range []int{3, 7} {
		inMemoryAndOnDisk(t, members, func(c *cluster) {
			start := time.Now()
			c.stopTogether(c.members()...)
			require.Less(c.t, time.Since(start), 500*time.Millisecond)
		})
	}
}

func TestWithoutALeaderAVoterWaitsOnlyIfSomebodyNeedsItsVote(t *testing.T) {
	resigned := func(s seat) peer {
		p := peer{leaving: true}
		p.Group, p.Seat, p.Resigned = 1, s, true
		return p
	}
	finishing, newcomer := resigned("c"), resigned("d")
	finishing.Resigned = false
	newcomer.Resigned, newcomer.leaving = false, false
	for name, test := range map[string]struct {
		others census
		leaves bool
	}{
		"all have resigned":      {census{resigned("b")}, true},
		"a voter has yet to end": {census{resigned("b"), finishing}, false},
		"a member stays":         {census{resigned("b"), newcomer}, false},
	} {
		self, now := resigned("a"), time.Now()
		s := situation{self: self, census: append(test.others, self), voters: []seat{"a", "b", "c"}, leaderless: now}
		leaves, err := s.mayLeave(now)
		require.NoError(t, err, name)
		assert.Equal(t, test.leaves, leaves, name)
	}
}

func TestTheGroupServesTheLastMemberToFinish(t *testing.T) {
	inMemoryAndOnDisk(t, 3, func(c *cluster) {
		leader, followers, _ := c.roles()
		followers[0].Membership.MarkLeaving()
		c.stopTogether(leader, followers[1])
		c.write(100 * time.Millisecond)
		require.NoError(c.t, c.stop(followers[0]))
	})
}

func TestALeavingMemberFirstDropsADeadVoter(t *testing.T) {
	for name, kill := range map[string]func(*cluster, *member){
		"crashed": func(c *cluster, m *member) { c.crash(m) },
		"silent":  func(c *cluster, m *member) { c.split([]*member{m}, c.except(m)) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, false, func(c *cluster) {
				leader, followers, _ := c.roles()
				kill(c, followers[0])
				require.NoError(c.t, c.stop(followers[1]))
				c.write(100*time.Millisecond, leader)
			})
		})
	}
}

func TestLeavingWithoutAMajorityDoesNotHang(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.crash(followers...)
		start := time.Now()
		require.NoError(c.t, c.stop(leader))
		require.Less(c.t, time.Since(start), 3*time.Second)
	})
}

func TestADeadVoterStaysUntilItIsReplaced(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.crash(followers[0])
		time.Sleep(10 * time.Second)
		status := leader.Status()
		require.False(c.t, status.Safe)
		require.Equal(c.t, 3, status.Seats)
		require.Len(c.t, status.Voters, 2)
		require.NoError(c.t, leader.Ready())

		newcomer := c.add()
		c.within(5*time.Second, "ready", func() bool { return newcomer.Ready() == nil })
		require.Contains(c.t, newcomer.Status().Voters, newcomer.Transport.Self())
	})
}

func TestFiveVotersShrinkToThreeAndSurviveAThirdCrash(t *testing.T) {
	inCluster(t, 5, false, func(c *cluster) {
		c.write(time.Second)
		leader, followers, _ := c.roles()
		c.crash(leader, followers[0])
		c.settle()
		c.crash(c.leader())
		c.requireNothingLost()
	})
}
