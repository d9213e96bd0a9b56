package grid_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

const defaultSessionTTL = 10 * time.Second

// lockRoles returns the leader of three members, and the two others.
func lockRoles(c *gridtest.Cluster) (leader, a, b int) {
	leader = c.Leader()
	return leader, (leader + 1) % 3, (leader + 2) % 3
}

func TestACutOffHoldersContextEndsBeforeTheNextGrant(t *testing.T) {
	for name, offset := range map[string]int{"the leader": 0, "a follower": 1} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
				holder := (c.Leader() + offset) % 3
				others := []int{(holder + 1) % 3, (holder + 2) % 3}
				lease := mustLock(t, c.Node(holder), "x")
				next := startWaiting(t.Context(), c.Node(others[0]).FencedLock("x").Lock)
				time.Sleep(time.Minute)

				c.Split([]int{holder}, others)
				cut := time.Now()
				<-lease.Context().Done()
				ended := time.Now()
				require.ErrorIs(t, context.Cause(lease.Context()), grid.ErrNotHeld)
				assert.WithinRange(t, ended, cut.Add(defaultSessionTTL*7/10), cut.Add(defaultSessionTTL))
				assert.WithinRange(t, granted(t, next).at, ended.Add(time.Millisecond), cut.Add(defaultSessionTTL+time.Second))

				c.Heal()
				require.ErrorIs(t, lease.Unlock(t.Context()), grid.ErrNotHeld)
				require.NoError(t, mustLock(t, c.Node(holder), "y").Context().Err(), "the member goes on")
				assert.True(t, lockInfo(t, c.Node(holder), "x").Locked)
			})
		})
	}
}

func TestADeadMembersRenewedLocksAreFreedAndItsFixedOnesStay(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, _ := lockRoles(c)
		began := time.Now()
		mustLock(t, c.Node(holder), "renewed")
		mustLock(t, c.Node(holder), "fixed", grid.ExpireAfter(30*time.Second))
		c.Crash(holder)
		for i, name := range []string{"renewed", "fixed"} {
			end := began.Add([]time.Duration{3 * time.Second, 30 * time.Second}[i])
			next := granted(t, startWaiting(t.Context(), c.Node(leader).FencedLock(name).Lock))
			assert.WithinRange(t, next.at, end, end.Add(50*time.Millisecond))
		}
	}, func(cfg *grid.Config) { cfg.SessionTTL = 3 * time.Second })
}

func TestAWaiterWhoseSessionLapsedIsNotToldThatItHasTheLock(t *testing.T) {
	// The longer cut outlasts the group's memory of the session.
	for _, cut := range []time.Duration{12 * time.Second, 6 * time.Minute} {
		inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
			leader, waiter, other := lockRoles(c)
			first := mustLock(t, c.Node(leader), "x")
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			lapsing := startWaiting(ctx, c.Node(waiter).FencedLock("x").Lock)
			third := startWaiting(ctx, c.Node(other).FencedLock("x").Lock)

			c.Split([]int{waiter}, []int{leader, other})
			require.NoError(t, first.Unlock(t.Context())) // it grants the lock to a member that cannot hear
			time.Sleep(cut)
			held := granted(t, third).lease
			c.Heal()
			time.Sleep(20 * time.Second)
			require.Empty(t, lapsing)

			require.NoError(t, held.Unlock(t.Context()))
			assert.Greater(t, granted(t, lapsing).lease.Fence(), held.Fence(), "it has queued again")
		})
	}
}

func TestARetriedUnlockLeavesTheNextGrantStanding(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, other := lockRoles(c)
		lease := mustLock(t, c.Node(holder), "x")
		next := startWaiting(t.Context(), c.Node(other).FencedLock("x").Lock)

		c.Delay(leader, holder, 200*time.Millisecond)
		time.AfterFunc(100*time.Millisecond, func() { c.ResetConnections(leader, holder) })
		require.NoError(t, lease.Unlock(t.Context()), "it gets the answer that was lost")
		assert.Positive(t, c.Node(holder).Stats().Locks.Retries)
		assert.Equal(t, granted(t, next).lease.Fence(), lockInfo(t, c.Node(holder), "x").Fence)
	})
}

func TestAReleaseGoesOnUntilItIsCommitted(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, other := lockRoles(c)
		var worked time.Time
		err := c.Node(holder).FencedLock("x").Do(t.Context(), func(context.Context, grid.Fence) error {
			lease := mustLock(t, c.Node(holder), "y", grid.ExpireAfter(time.Hour))
			c.Split([]int{holder}, []int{leader, other})
			require.ErrorIs(t, lease.Unlock(t.Context()), grid.ErrUnknownOutcome)
			worked = time.Now()
			return nil
		}, grid.ExpireAfter(time.Hour))
		assert.WithinDuration(t, worked.Add(time.Second), time.Now(), 100*time.Millisecond, "how long Do waits for its release")
		require.NoError(t, err, "Do returns the result of its work")
		require.True(t, lockInfo(t, c.Node(leader), "x").Locked)

		c.Heal()
		eventually(t, 15*time.Second, func() bool {
			return !lockInfo(t, c.Node(leader), "x").Locked && !lockInfo(t, c.Node(leader), "y").Locked
		})
	})
}

func TestAGrantThatWasLostOnItsWayArrivesAfterAll(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, waiter, other := lockRoles(c)
		lease := mustLock(t, c.Node(other), "x")
		next := startWaiting(t.Context(), c.Node(waiter).FencedLock("x").Lock)
		c.Delay(leader, waiter, 100*time.Millisecond)
		require.NoError(t, lease.Unlock(t.Context()))
		c.ResetConnections(leader, waiter)
		c.Crash(leader)
		crashed := time.Now()
		assert.Less(t, granted(t, next).at.Sub(crashed), 2*time.Second)
	})
}

func TestAnExtensionWithNoAnswerHasAlreadyShortenedTheLease(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, _ := lockRoles(c)
		lease := mustLock(t, c.Node(holder), "x", grid.ExpireAfter(time.Hour))
		next := startWaiting(t.Context(), c.Node(leader).FencedLock("x").Lock)
		c.Block(leader, holder)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, lease.Extend(ctx, 200*time.Millisecond), grid.ErrUnknownOutcome)
		require.NoError(t, lease.Context().Err())
		<-lease.Context().Done()
		ended := time.Now()
		assert.WithinRange(t, granted(t, next).at, ended.Add(time.Microsecond), ended.Add(time.Second))
	})
}

func TestAnElectionDoesNotRestartALease(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, other := lockRoles(c)
		c.SetClock(holder, time.Hour)
		c.SetClock(other, -time.Hour)
		end := time.Now().Add(10 * time.Second)
		lease := mustLock(t, c.Node(holder), "x", grid.ExpireAfter(10*time.Second))
		renewed := mustLock(t, c.Node(holder), "y")
		waiting := startWaiting(t.Context(), c.Node(other).FencedLock("x").Lock)
		time.Sleep(6 * time.Second)
		c.Crash(leader)

		next := granted(t, waiting)
		assert.WithinRange(t, next.at, end, end.Add(50*time.Millisecond))
		assert.Greater(t, next.lease.Fence(), lease.Fence())
		require.NoError(t, renewed.Context().Err())
	})
}

func TestADeposedLeaderExpiresNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, other := lockRoles(c)
		fixed := mustLock(t, c.Node(holder), "fixed", grid.ExpireAfter(8*time.Second))
		renewed := mustLock(t, c.Node(other), "renewed")
		c.Split([]int{leader}, []int{holder, other})
		require.NoError(t, fixed.Extend(t.Context(), time.Hour))
		time.Sleep(30 * time.Second) // by the old leader's log, both have run out
		c.Heal()
		c.WaitSafe()
		for name, lease := range map[string]*grid.Lease{"fixed": fixed, "renewed": renewed} {
			assert.Equal(t, lease.Fence(), lockInfo(t, c.Node(leader), name).Fence)
			require.NoError(t, lease.Context().Err())
		}
	})
}

func TestWithoutAMajorityNothingIsGrantedAndCallsGiveUp(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, alone, other := lockRoles(c)
		mustLock(t, c.Node(leader), "taken")
		waiting := startWaiting(t.Context(), c.Node(alone).FencedLock("taken").Lock)
		c.Split([]int{alone}, []int{leader, other})
		cut := time.Now()
		time.Sleep(6 * time.Second)

		began := time.Now()
		_, err := c.Node(alone).FencedLock("x").Lock(t.Context(), grid.ExpireAfter(time.Hour))
		require.ErrorIs(t, err, grid.ErrUnavailable)
		require.ErrorContains(t, err, "voters")
		assert.WithinDuration(t, began.Add(15*time.Second), time.Now(), 100*time.Millisecond)

		outcome := <-waiting
		require.ErrorIs(t, outcome.err, grid.ErrUnavailable)
		assert.WithinRange(t, outcome.at, cut.Add(15*time.Second), cut.Add(18*time.Second))

		began = time.Now()
		_, err = c.Node(alone).FencedLock("x").Lock(t.Context(), grid.MaxWait(5*time.Second))
		require.ErrorIs(t, err, grid.ErrUnavailable)
		assert.WithinDuration(t, began.Add(5*time.Second), time.Now(), 100*time.Millisecond)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = c.Node(alone).Counter("n").Add(ctx, 1)
		require.ErrorIs(t, err, grid.ErrUnavailable)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		c.Heal()
		n, err := c.Node(alone).Counter("n").Get(t.Context())
		require.NoError(t, err)
		assert.Zero(t, n, "an unavailable call has no effect, later either")
		assert.False(t, lockInfo(t, c.Node(alone), "x").Locked)
	})
}

func TestFencesGrowAcrossARestartOfEveryMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		before := mustLock(t, c.Node(0), "x").Fence()
		for i := range 3 {
			c.Crash(i)
		}
		time.Sleep(time.Second)
		for i := range 3 {
			c.Restart(i)
		}
		assert.Greater(t, mustLock(t, c.Node(0), "x").Fence(), before)
	})
}

func TestLocksSurviveVotersThatComeBackEmpty(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		lease := mustLock(t, c.Node(0), "x", grid.ExpireAfter(time.Hour))
		for i := range 3 {
			c.Restart(i)
			c.WaitSafe()
		}
		assert.Equal(t, lease.Fence(), lockInfo(t, c.Node(0), "x").Fence)
	})
}

func TestRollingRestartsFailNoLockCall(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		end := time.Now().Add(5 * time.Minute)
		_, err := c.Node(0).Holds("seats").Take(t.Context(), "ann", 5*time.Minute, "7")
		require.NoError(t, err)

		var inside, calls atomic.Int64
		work := func(ctx context.Context, _ grid.Fence) error {
			assert.EqualValues(t, 1, inside.Add(1))
			time.Sleep(10 * time.Millisecond)
			inside.Add(-1)
			calls.Add(1)
			return ctx.Err()
		}
		for restart := range 6 {
			leaving := restart % 3
			var stop atomic.Bool
			var workers sync.WaitGroup
			for w := range 4 {
				lock := c.Node((leaving + 1 + w%2) % 3).FencedLock("hot")
				workers.Go(func() {
					for !stop.Load() {
						began := time.Now()
						assert.NoError(t, lock.Do(t.Context(), work))
						assert.Less(t, time.Since(began), 2*time.Second)
					}
				})
			}
			time.Sleep(100 * time.Millisecond)
			assert.NoError(t, c.Stop(leaving))
			c.Restart(leaving)
			c.WaitSafe()
			stop.Store(true)
			workers.Wait()
		}
		assert.Greater(t, calls.Load(), int64(60))

		lease, err := c.Node(1).FencedLock("seats:7").Lock(t.Context())
		require.NoError(t, err)
		assert.WithinRange(t, time.Now(), end, end.Add(50*time.Millisecond))
		require.NoError(t, lease.Unlock(t.Context()))
	})
}

func TestShutdownWaitsForDoAndThenFreesRenewedLocks(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		node := c.Node(0)
		renewed, fixed := mustLock(t, node, "renewed"), mustLock(t, node, "fixed", grid.ExpireAfter(time.Hour))
		mustLock(t, c.Node(1), "taken")
		ownWait := startWaiting(t.Context(), node.FencedLock("taken").Lock)
		next := startWaiting(t.Context(), c.Node(2).FencedLock("renewed").Lock)

		stopped := make(chan error)
		require.NoError(t, node.FencedLock("work").Do(t.Context(), func(ctx context.Context, _ grid.Fence) error {
			go func() { stopped <- c.Stop(0) }()
			require.ErrorIs(t, (<-ownWait).err, grid.ErrClosed)
			_, err := node.FencedLock("new").Lock(ctx)
			require.ErrorIs(t, err, grid.ErrClosed)
			time.Sleep(15 * time.Second)
			assert.Empty(t, next)
			require.NoError(t, renewed.Context().Err())
			return ctx.Err()
		}))
		finished := time.Now()
		assert.WithinDuration(t, finished, granted(t, next).at, 50*time.Millisecond)
		require.ErrorIs(t, context.Cause(renewed.Context()), grid.ErrNotHeld)
		require.ErrorIs(t, context.Cause(fixed.Context()), grid.ErrNotHeld)
		require.NoError(t, <-stopped)

		assert.True(t, lockInfo(t, c.Node(1), "fixed").Locked)
		assert.Zero(t, lockInfo(t, c.Node(1), "taken").Waiters)
		require.ErrorIs(t, fixed.Unlock(t.Context()), grid.ErrClosed)
	})
}

func TestShutdownKeepsOnlyAFixedLeaseThatIsBeingExtended(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, _ := lockRoles(c)
		renewed, fixed := mustLock(t, c.Node(holder), "renewed"), mustLock(t, c.Node(holder), "fixed", grid.ExpireAfter(time.Hour))
		delayEveryLink(c, 10*time.Millisecond)
		var extending sync.WaitGroup
		for _, lease := range []*grid.Lease{renewed, fixed} {
			extending.Go(func() { assert.ErrorIs(t, lease.Extend(t.Context(), time.Hour), grid.ErrNotHeld) })
		}
		synctest.Wait()
		require.NoError(t, c.Stop(holder))
		extending.Wait()

		assert.True(t, lockInfo(t, c.Node(leader), "fixed").Locked)
		assert.False(t, lockInfo(t, c.Node(leader), "renewed").Locked)
	})
}

func TestAShutdownThatRunsOutOfTimeLeavesItsLocksToLapse(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, holder, _ := lockRoles(c)
		began := time.Now()
		err := c.Node(holder).FencedLock("x").Do(t.Context(), func(ctx context.Context, _ grid.Fence) error {
			short, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			require.ErrorIs(t, c.Node(holder).Shutdown(short), context.DeadlineExceeded)
			return context.Cause(ctx)
		})
		require.ErrorIs(t, err, grid.ErrNotHeld)
		next := granted(t, startWaiting(t.Context(), c.Node(leader).FencedLock("x").Lock))
		assert.False(t, next.at.Before(began.Add(defaultSessionTTL)))
	})
}

func TestAnIdleMemberSendsNoCommandsAndWakesUpAgain(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, member, _ := lockRoles(c)
		require.NoError(t, mustLock(t, c.Node(member), "x").Unlock(t.Context()))
		before := c.Node(leader).Stats().Locks.Batches
		time.Sleep(3 * time.Minute)
		assert.Less(t, c.Node(leader).Stats().Locks.Batches-before, uint64(10))
		require.NoError(t, mustLock(t, c.Node(member), "x").Context().Err())
	})
}
