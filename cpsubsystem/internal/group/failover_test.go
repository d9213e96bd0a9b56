package group

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

func TestEveryMemberKnowsTheGroupAndItsLeader(t *testing.T) {
	for members, voters := range map[int]int{3: 3, 4: 3, 5: 5, 7: 5} {
		inCluster(t, members, false, func(c *cluster) {
			leader := c.leader()
			for _, m := range c.members() {
				state := m.State()
				require.Equal(c.t, leader.State().Lead.Group(), state.Group)
				require.Equal(c.t, leader.Transport.Self(), state.Leader)
				require.Equal(c.t, m == leader, state.Lead != nil)
				require.NoError(c.t, state.Err)
				require.Len(c.t, m.Status().Voters, voters)
			}
		})
	}
}

func TestAGridOfOneLeadsAtOnce(t *testing.T) {
	inBubble(t, func(c *cluster) {
		m := c.addJoining()
		c.write(5 * time.Millisecond)
		lead := m.State().Lead
		require.ErrorIs(c.t, lead.Propose(make([]byte, MaxEntry+1)), base.ErrTooLarge)

		require.NoError(c.t, c.stop(m))
		require.ErrorIs(c.t, m.State().Err, base.ErrClosed)
		require.ErrorIs(c.t, m.Ready(), base.ErrClosed)
		require.ErrorIs(c.t, lead.Propose(make([]byte, 8)), base.ErrUnavailable)
	})
}

func TestAMemberThatHasNotJoinedSaysSo(t *testing.T) {
	inBubble(t, func(c *cluster) {
		m := c.add()
		time.Sleep(time.Second)
		require.ErrorIs(c.t, m.Ready(), base.ErrUnavailable)
		require.ErrorContains(c.t, m.State().Err, "has not joined a grid")
		require.NoError(c.t, c.stop(m))
	})
}

func TestC4WritesResumeAfterTheLeaderCrashes(t *testing.T) {
	for _, members := range []int{3, 5} {
		inMemoryAndOnDisk(t, members, func(c *cluster) {
			stop := c.keepWriting(time.Second)
			for range 4 {
				time.Sleep(50 * time.Millisecond)
				c.crash(c.leader())
				c.add()
				c.settle()
			}
			stop()
			c.requireNothingLost()
		})
	}
}

func TestC4WritesResumeAfterTheLeaderFallsSilent(t *testing.T) {
	for _, members := range []int{3, 5} {
		inCluster(t, members, false, func(c *cluster) {
			for range 3 {
				old := c.leader()
				lead := old.State().Lead
				c.split([]*member{old}, c.except(old))
				c.write(2*time.Second, c.except(old)...)
				select {
				case <-lead.Done():
				case <-time.After(2 * time.Second):
					c.t.Fatal("the leader that is cut off has not stepped down")
				}
				c.Heal()
				c.settle()
			}
			c.requireNothingLost()
		})
	}
}

func TestC4VotersWithEqualLogsAndSlowNotesElectALeader(t *testing.T) {
	inCluster(t, 5, false, func(c *cluster) {
		for round := range 25 {
			for i, from := range c.members() {
				for j, to := range c.members() {
					c.Network.Delay(from.IP, to.IP, time.Duration(3+(i+2*j+round)%3*3)*time.Millisecond)
				}
			}
			time.Sleep(500 * time.Millisecond)
			c.crash(c.leader())
			c.write(500 * time.Millisecond)
			c.add()
			c.settle()
		}
	})
}

func TestTheLeaderCrashesWhileItDismissesAVoter(t *testing.T) {
	for crashAfter := time.Duration(0); crashAfter < 500*time.Millisecond; crashAfter += 50 * time.Millisecond {
		inCluster(t, 5, false, func(c *cluster) {
			// Four members keep three voters. Only the one that is to go hears quickly.
			leader, followers, _ := c.roles()
			c.crash(followers[0])
			voters := leader.Status().Voters
			voters = slices.DeleteFunc(voters, func(id base.MemberID) bool {
				return id == leader.Transport.Self() || id == followers[0].Transport.Self()
			})
			for _, m := range followers[1:] {
				if m.Transport.Self() != voters[len(voters)-1] {
					c.Network.Delay(leader.IP, m.IP, 100*time.Millisecond)
				}
			}
			time.Sleep(crashAfter)
			for _, m := range followers[1:] {
				c.Network.Reset(leader.IP, m.IP)
			}
			c.crash(leader)
			c.write(2 * time.Second)
		})
	}
}

func TestTheLeaderCrashesWhileItPromotesALearner(t *testing.T) {
	for crashAfter := time.Duration(0); crashAfter < 900*time.Millisecond; crashAfter += 45 * time.Millisecond {
		inCluster(t, 4, false, func(c *cluster) {
			// The learner hears first, and one voter long after the other.
			leader, followers, _ := c.roles()
			c.Network.Delay(leader.IP, followers[0].IP, 20*time.Millisecond)
			c.Network.Delay(leader.IP, followers[1].IP, 100*time.Millisecond)
			leader.Membership.MarkLeaving()
			for start := time.Now(); time.Since(start) < crashAfter; time.Sleep(10 * time.Millisecond) {
				require.NoError(c.t, leader.State().Lead.Propose(make([]byte, 8)))
			}
			for _, m := range followers {
				c.Network.Reset(leader.IP, m.IP)
			}
			c.crash(leader)
			c.write(2 * time.Second)
		})
	}
}

// Raft may miss the new voter's answer to its promotion, and counts it only at the next entry.
func TestAPromotionIsNotTheLastEntryWhileItWaitsForItsCommit(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.Network.Delay(leader.IP, followers[0].IP, 50*time.Millisecond)
		c.crash(followers[1])
		c.add()
		synctest.Wait()
		r := leader.steward.keeper.replica
		c.within(5*time.Second, "four voters", func() bool {
			voters, _ := seatsOf(r.servers())
			return len(voters) == 4
		})
		synctest.Wait()
		require.Equal(t, r.raft.CommitIndex()+2, r.raft.LastIndex())
	})
}

func TestANewVoterWithAHighTermCostsOneElection(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		group := c.leader().board.situation.Load().self.Lineage

		// As a former voter that stood in vain, behind a split, many times.
		dir := c.t.TempDir()
		d, _, err := store.OpenDir(dir, "", func(*store.Copy) error { return nil })
		require.NoError(c.t, err)
		stale := store.NewCopy(store.Identity{Lineage: group, Seat: newSeat()})
		require.NoError(c.t, stale.SetUint64([]byte("CurrentTerm"), 1000))
		require.NoError(c.t, d.Keep(stale))
		d.Close()

		_, followers, _ := c.roles()
		stop := c.keepWriting(time.Second)
		c.addWith(dir)
		time.Sleep(time.Second)
		require.NoError(c.t, c.stop(followers[0]))
		c.settle()
		stop()
	})
}

func TestSlowLinksAndASilentFollowerCauseNoElection(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		lead := leader.State().Lead
		for _, m := range followers {
			c.Network.Delay(leader.IP, m.IP, 700*time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		c.Heal()
		c.split(followers[:1], c.except(followers[0]))
		time.Sleep(20 * time.Second)
		c.Heal()
		c.settle()
		require.Same(c.t, lead, leader.State().Lead)
	})
}

func TestAReturningFollowerCountsAtOnce(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		_, followers, _ := c.roles()
		c.within(time.Second, "the first election is over in every note", func() bool {
			return len(takeCensus(followers[0].Membership.View().Members).orphans()) == 0
		})
		c.replaceByReturning(followers[1], followers[0])
		c.write(100 * time.Millisecond)
	})
}

// It may still hold another's call for an election, stand in vain, and so return with a later term.
func TestC4AFollowerCutOffRightAfterAnElectionCostsOneMoreAtMost(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		_, followers, _ := c.roles()
		c.replaceByReturning(followers[1], followers[0])
		c.write(2 * time.Second)
	})
}

// replaceByReturning cuts one member off for a minute, and crashes another once that is back.
func (c *cluster) replaceByReturning(crashes, returns *member) {
	c.split([]*member{returns}, c.except(returns))
	time.Sleep(time.Minute)
	c.write(time.Second)
	c.Heal()
	c.settle()
	c.crash(crashes)
}

func TestWritesResumeSoonAfterEveryoneWasCutOff(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		all := c.members()
		c.split(all[:1], all[1:2], all[2:])
		time.Sleep(20 * time.Second)
		c.Heal()
		c.within(5*time.Second, "two have met", func() bool { return len(all[0].Status().Voters) > 1 })
		c.write(time.Second)
	})
}

func TestC5AMinorityCommitsNothingAndSaysWhatIsMissing(t *testing.T) {
	inCluster(t, 4, false, func(c *cluster) {
		leader, followers, bystanders := c.roles()
		minority := []*member{leader, bystanders[0]}
		c.split(minority, followers)
		_, err := c.try(10*time.Second, 8, func() []*member { return minority })
		require.Error(c.t, err)
		for _, m := range minority {
			require.ErrorIs(c.t, m.State().Err, base.ErrUnavailable)
			require.ErrorContains(c.t, m.Ready(), "2 of their 3 voters, and this member reaches 1")
		}
		c.write(time.Second, followers...)
		c.Heal()
		c.settle()
		require.Equal(c.t, append(c.written, c.serial+1), c.write(time.Second).read())
	})
}

func TestC1AFollowerAppliesOnArrivalOnlyWhatItsCopyCommits(t *testing.T) {
	for members, applied := range map[int][]uint64{3: {7}, 5: nil} {
		inCluster(t, members, false, func(c *cluster) {
			time.Sleep(time.Second)
			leader, followers, _ := c.roles()
			c.split([]*member{leader}, followers[1:])
			c.Network.Block(followers[0].IP, leader.IP)
			require.NoError(c.t, leader.State().Lead.Propose(wire.AppendFixed(nil, 7)))
			time.Sleep(10 * time.Millisecond)
			require.Empty(c.t, leader.machine.Load().read())
			require.Equal(c.t, applied, followers[0].machine.Load().read())

			c.crash(leader)
			require.Subset(c.t, c.write(3*time.Second).read(), applied)
		})
	}
}

func TestCompactionKeepsTheLogSmallAndNewcomersCatchUp(t *testing.T) {
	inCluster(t, 3, false, func(c *cluster) {
		leader, followers, _ := c.roles()
		c.split(followers[:1], c.except(followers[0]))
		c.writeMany(1500, 16<<10)
		c.writeMany(3, MaxEntry)
		c.Heal()
		c.settle()
		c.crash(followers[1])
		c.add()
		c.settle()
		c.crash(leader)
		c.requireNothingLost()

		leader.Close()
		kept := leader.steward.keeper.copy
		first, _ := kept.FirstIndex()
		last, _ := kept.LastIndex()
		require.Less(c.t, last-first, uint64(2*snapshotBytes/(16<<10)))
	})
}
