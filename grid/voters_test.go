package grid_test

import (
	"context"
	"os"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func withDataDirs(t *testing.T) func(*grid.Config) {
	return func(cfg *grid.Config) { cfg.DataDir = t.TempDir() }
}

// fenceOnce takes a lock and gives it back.
func fenceOnce(t *testing.T, node *grid.Node, name string) grid.Fence {
	t.Helper()
	lease, err := node.FencedLock(name).Lock(t.Context())
	require.NoError(t, err)
	require.NoError(t, lease.Unlock(t.Context()))
	return lease.Fence()
}

func TestC5AfterEveryMemberRestartsALockIsFreeAndItsFenceHigher(t *testing.T) {
	for name, gap := range map[string]time.Duration{"together": 0, "one after another": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
				lease, err := c.Node(0).FencedLock("nightly").Lock(t.Context())
				require.NoError(t, err)
				c.Crash(0)
				c.Crash(1)
				time.Sleep(time.Second)
				if gap == 0 {
					c.Crash(2)
				}
				for i := range 3 {
					c.Restart(i)
					time.Sleep(gap)
				}
				require.Greater(t, fenceOnce(t, c.Node(1), "nightly"), lease.Fence())
			})
		})
	}
}

func TestC5AVoterThatComesBackEmptyVotesAgainByItself(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for i := range 6 {
			count, err := c.Node((i+1)%3).Counter("restarts").Add(t.Context(), 1)
			require.NoError(t, err)
			require.EqualValues(t, i+1, count)
			c.Restart(i % 3)
			c.WaitSafe()
		}
		status, err := c.Node(0).Status(t.Context())
		require.NoError(t, err)
		for _, member := range status.Members {
			require.True(t, member.Voter)
		}
	})
}

func TestC5MembersThatStartApartEndInOneGroupWithHigherFences(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *gridtest.Cluster) {
		c.Crash(3)
		c.Crash(4)
		c.WaitSafe()
		_, err := c.Node(0).Counter("kept").Add(t.Context(), 7)
		require.NoError(t, err)

		c.Split([]int{0, 1, 2}, []int{3, 4})
		for _, i := range []int{3, 4} {
			c.SetClock(i, time.Hour)
			c.Restart(i)
		}
		apart := c.Node(3)
		lease, err := apart.FencedLock("door").Lock(t.Context())
		require.NoError(t, err)

		c.Heal()
		c.WaitSafe()
		require.ErrorIs(t, context.Cause(lease.Context()), grid.ErrNotHeld)
		require.Greater(t, fenceOnce(t, apart, "door"), lease.Fence())
		kept, err := apart.Counter("kept").Get(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 7, kept)
	}, lastTwoKnowOnlyEachOther())
}

func lastTwoKnowOnlyEachOther() func(*grid.Config) {
	var addrs []string
	return func(cfg *grid.Config) {
		if addrs = append(addrs, cfg.Addr); len(addrs) > 3 {
			cfg.Expect, cfg.Join = 2, addrs[3:]
		}
	}
}

func TestC4AllMembersShutDownAtOnceWithoutWaiting(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *gridtest.Cluster) {
		for i := range c.Len() {
			_, err := c.Node(i).FencedLock(strconv.Itoa(i)).Lock(t.Context())
			require.NoError(t, err)
		}
		start := time.Now()
		var stopping sync.WaitGroup
		for i := range c.Len() {
			stopping.Go(func() { assert.NoError(t, c.Stop(i)) })
		}
		stopping.Wait()
		require.Less(t, time.Since(start), time.Second)
	})
}

func TestC5OnlyRecoverLocksReplacesALostMajority(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, survivor := t.Context(), c.Node(0)
		_, err := survivor.RecoverLocks(ctx)
		require.ErrorIs(t, err, grid.ErrConflict)

		hold, err := survivor.Holds("seats").Take(ctx, "bob", time.Hour, "7")
		require.NoError(t, err)
		lease, err := survivor.FencedLock("door").Lock(ctx)
		require.NoError(t, err)
		time.Sleep(time.Second)
		c.Crash(1)
		c.Crash(2)
		c.Restart(1)
		c.Restart(2)
		time.Sleep(5 * time.Second)
		_, err = c.Node(1).FencedLock("other").TryLock(ctx)
		require.ErrorIs(t, err, grid.ErrUnavailable)
		require.ErrorContains(t, err, "2 of their 3 voters, and this member reaches 1")

		recovery, err := c.Node(1).RecoverLocks(ctx)
		require.NoError(t, err)
		require.Equal(t, 2, recovery.Missing)
		require.Contains(t, recovery.Warning, survivor.Addr())
		c.WaitSafe()
		_, err = c.Node(2).Holds("seats").Take(ctx, "eve", time.Hour, "7")
		require.ErrorIs(t, err, grid.ErrLocked)
		require.Error(t, lease.Context().Err())
		require.Greater(t, fenceOnce(t, c.Node(2), "door"), max(lease.Fence(), hold.Fence))
	})
}

func TestC5DataDirKeepsLocksHoldsAndCountersThroughACrashOfAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := gridtest.New(t, 3, withDataDirs(t))
		stockUp(t, c.Node(1), "")
		for i := range 3 {
			c.Crash(i)
		}
		for i := range 3 {
			c.Restart(i)
		}
		requireStocked(t, c.Node(2), "")
	})
}

// stockUp makes one of each thing that lasts, under names that start with prefix.
func stockUp(t *testing.T, node *grid.Node, prefix string) {
	t.Helper()
	ctx := t.Context()
	_, err := node.Counter(prefix+"stock").Init(ctx, 100)
	require.NoError(t, err)
	_, err = node.Counter(prefix+"stock").TakeOnce(ctx, "order 1", 3)
	require.NoError(t, err)
	_, err = node.FencedLock(prefix+"door").Lock(ctx, grid.ExpireAfter(time.Hour), grid.Reentrant("ann"))
	require.NoError(t, err)
	_, err = node.RWLock(prefix+"page").RLock(ctx, grid.ExpireAfter(time.Hour))
	require.NoError(t, err)
	_, err = node.Semaphore(prefix+"pool", 3).Acquire(ctx, 2, grid.ExpireAfter(time.Hour))
	require.NoError(t, err)
	seats := node.Holds(prefix + "seats")
	_, err = seats.Take(ctx, "bob", time.Hour, "7", "8")
	require.NoError(t, err)
	_, err = seats.Take(ctx, "cy", time.Minute, "9")
	require.NoError(t, err)
	require.NoError(t, seats.Confirm(ctx, "cy", []string{"9"}, time.Hour, func(context.Context, grid.Hold) error { return nil }))
}

func requireStocked(t *testing.T, node *grid.Node, prefix string) {
	t.Helper()
	ctx := t.Context()
	_, err := node.Counter(prefix+"stock").TakeOnce(ctx, "order 1", 3)
	require.NoError(t, err)
	left, err := node.Counter(prefix + "stock").Get(ctx)
	require.NoError(t, err)
	require.EqualValues(t, 97, left)
	door, err := node.FencedLock(prefix + "door").Info(ctx)
	require.NoError(t, err)
	require.Equal(t, "ann", door.Owner)
	_, err = node.RWLock(prefix + "page").TryLock(ctx)
	require.ErrorIs(t, err, grid.ErrLocked)
	_, err = node.Semaphore(prefix+"pool", 3).TryAcquire(ctx, 2)
	require.ErrorIs(t, err, grid.ErrLocked)

	seats := node.Holds(prefix + "seats")
	holds, err := seats.Of(ctx, "bob")
	require.NoError(t, err)
	require.Len(t, holds, 1)
	require.Equal(t, []string{"7", "8"}, holds[0].Keys)
	eventually(t, 10*time.Second, func() bool {
		claim, err := seats.Map().Get(ctx, "9")
		return err == nil && claim == grid.Claim{Holder: "cy", Confirmed: true}
	})
}

// The directory was written by a grid of one. It ran stockUp with "early ", then
// enough for a snapshot, then stockUp with "late ". Never make it anew: every
// release has to open it as it is.
func TestADataDirOfFormat1Opens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
		node, err := grid.Start(t.Context(), grid.Config{DataDir: dir})
		require.NoError(t, err)
		defer node.Close()
		requireStocked(t, node, "early ")
		requireStocked(t, node, "late ")

		_, err = grid.Start(t.Context(), grid.Config{DataDir: dir})
		require.ErrorContains(t, err, "in use by another member")
	})
}
