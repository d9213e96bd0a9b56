package grid_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

const expiryBound = 50 * time.Millisecond

// bindSeat locks "seat:"+key and hands the lock to the entry key of "seats".
func bindSeat(t *testing.T, node *grid.Node, key string, ttl time.Duration) *grid.Lease {
	t.Helper()
	lease, err := node.FencedLock("seat:" + key).Lock(t.Context())
	require.NoError(t, err)
	require.NoError(t, node.Map("seats").PutTTL(t.Context(), key, "alice", ttl, grid.Releases(lease)))
	return lease
}

func TestALockIsFreeOnTimeAndBeforeItsEvent(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		var mu sync.Mutex
		heard := map[string]time.Time{}
		_, err := c.Node(1).Map("seats").Listen(t.Context(), func(e grid.Event[any]) {
			at := time.Now()
			assert.False(t, isLocked(t, c.Node(1), "seat:"+e.Key), "%v came before the lock was free", e.Kind)
			assert.Equal(t, "alice", e.Old)
			mu.Lock()
			defer mu.Unlock()
			heard[e.Key] = at
		}, grid.Kinds(grid.Expired, grid.Removed))
		require.NoError(t, err)

		deadlines := map[string]time.Time{}
		for i := range 60 {
			key, ttl := strconv.Itoa(i), fiveMinutes+time.Duration(i)*173*time.Millisecond
			deadlines[key] = time.Now().Add(ttl)
			bindSeat(t, c.Node(3), key, ttl)
		}
		c.Crash(3) // the locks outlive the member that took them

		for i := range 60 {
			key := strconv.Itoa(i)
			time.Sleep(time.Until(deadlines[key]) - time.Millisecond)
			require.True(t, isLocked(t, c.Node(2), "seat:"+key), "freed early")
			time.Sleep(expiryBound)
			require.False(t, isLocked(t, c.Node(2), "seat:"+key), "freed late")
			mu.Lock()
			assert.WithinRange(t, heard[key], deadlines[key], deadlines[key].Add(expiryBound))
			mu.Unlock()
		}

		bindSeat(t, c.Node(0), "removed", time.Hour)
		removed, err := c.Node(2).Map("seats").Remove(t.Context(), "removed")
		require.NoError(t, err)
		assert.True(t, removed)
		assert.False(t, isLocked(t, c.Node(0), "seat:removed"))
		eventually(t, expiryBound, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return !heard["removed"].IsZero()
		})
	})
}

func TestAListenerOnAnotherMemberUnlocksByTheFenceInTheValue(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		_, err := grid.MapOf[grid.Fence](c.Node(1), "seats").Listen(t.Context(), func(e grid.Event[grid.Fence]) {
			assert.NoError(t, c.Node(1).FencedLock("seat:"+e.Key).Unlock(t.Context(), e.Old))
		}, grid.Kinds(grid.Expired, grid.Removed))
		require.NoError(t, err)

		seats := grid.MapOf[grid.Fence](c.Node(0), "seats")
		for _, key := range []string{"expires", "removed"} {
			lease, err := c.Node(0).FencedLock("seat:" + key).Lock(t.Context())
			require.NoError(t, err)
			require.NoError(t, seats.PutTTL(t.Context(), key, lease.Fence(), time.Minute))
		}
		_, err = seats.Remove(t.Context(), "removed")
		require.NoError(t, err)
		time.Sleep(expiryBound)
		assert.False(t, isLocked(t, c.Node(2), "seat:removed"))
		assert.True(t, isLocked(t, c.Node(2), "seat:expires"))
		time.Sleep(time.Minute)
		assert.False(t, isLocked(t, c.Node(2), "seat:expires"))
	})
}

func TestAStaleExpiryFreesNoLaterGrant(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		// The minority keeps entries whose locks the majority grants anew or extends.
		for i := range 30 {
			takeSeats(t, seatsOn(c, 0), "bob", time.Minute, "regranted"+strconv.Itoa(i), "extended"+strconv.Itoa(i))
		}
		c.Split([]int{0}, []int{1, 2})
		time.Sleep(10 * time.Second)
		want := map[string]string{}
		for i := range 30 {
			regranted, extended := "regranted"+strconv.Itoa(i), "extended"+strconv.Itoa(i)
			require.NoError(t, seatsOn(c, 1).Release(t.Context(), "bob", regranted))
			takeSeats(t, seatsOn(c, 2), "alice", time.Hour, regranted)
			_, err := seatsOn(c, 1).Extend(t.Context(), "bob", time.Hour, extended)
			require.NoError(t, err)
			want[regranted], want[extended] = "alice", "bob"
		}
		time.Sleep(2 * time.Minute)
		assert.Empty(t, holdersShown(t, seatsOn(c, 0)), "without a majority, a due entry reads as absent")
		c.Heal()
		c.WaitSafe()
		time.Sleep(time.Minute)
		assert.Equal(t, want, holdersShown(t, seatsOn(c, 0)))
		for key := range want {
			assert.True(t, isLocked(t, c.Node(0), "seats:"+key), key)
		}
	})
}

func TestABoundEntryAndItsLockGoTogether(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, seats := t.Context(), c.Node(1).Map("seats")
		assertBothGone := func(key string) {
			t.Helper()
			_, err := seats.Get(ctx, key)
			assert.ErrorIs(t, err, grid.ErrNotFound, key)
			assert.False(t, isLocked(t, c.Node(2), "seat:"+key), key)
		}

		lease := bindSeat(t, c.Node(0), "lease", time.Hour)
		require.ErrorIs(t, seats.Put(ctx, "lease", "bob"), grid.ErrLocked)
		require.NoError(t, seats.Put(ctx, "lease", "bob", grid.KeepTTL()))
		require.NoError(t, lease.Unlock(ctx))
		assertBothGone("lease")
		require.NoError(t, seats.Put(ctx, "lease", "plain again"))

		require.NoError(t, c.Node(2).FencedLock("seat:fence").Unlock(ctx, bindSeat(t, c.Node(0), "fence", time.Hour).Fence()))
		assertBothGone("fence")

		bindSeat(t, c.Node(0), "shorter", time.Hour)
		require.NoError(t, seats.SetTTL(ctx, "shorter", time.Minute))
		bindSeat(t, c.Node(0), "longer", time.Minute)
		require.NoError(t, seats.SetTTL(ctx, "longer", time.Hour))
		require.NoError(t, bindSeat(t, c.Node(0), "extended", time.Minute).Extend(ctx, time.Hour))
		time.Sleep(time.Minute + expiryBound)
		assertBothGone("shorter")
		for _, key := range []string{"longer", "extended"} {
			value, err := seats.Get(ctx, key)
			require.NoError(t, err)
			assert.Equal(t, "alice", value)
			assert.True(t, isLocked(t, c.Node(2), "seat:"+key))
		}

		require.NoError(t, seats.Clear(ctx))
		assertBothGone("longer")
		assertBothGone("extended")
	})
}

func TestAFailedPutReleasesItsLockAndKeepsTheOldEntry(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, seats := t.Context(), c.Node(0).Map("seats")
		require.NoError(t, seats.Put(ctx, "plain", "alice"))
		bindSeat(t, c.Node(1), "bound", time.Hour)
		for _, put := range []struct {
			key   string
			value any
			opts  []grid.PutOption
		}{
			{"plain", "bob", []grid.PutOption{grid.IfAbsent()}},
			{"plain", make(chan int), nil},
			{"bound", "bob", nil},
		} {
			lease, err := c.Node(0).FencedLock("other").TryLock(ctx)
			require.NoError(t, err, "the last failure left the lock held")
			require.Error(t, seats.PutTTL(ctx, put.key, put.value, time.Minute, append(put.opts, grid.Releases(lease))...))
			value, err := seats.Get(ctx, put.key)
			require.NoError(t, err)
			assert.Equal(t, "alice", value)
		}
		assert.False(t, isLocked(t, c.Node(2), "other"))
		assert.True(t, isLocked(t, c.Node(2), "seat:bound"))
	})
}

func TestRemovingABoundEntryNeedsAMajority(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for i := range 30 {
			bindSeat(t, c.Node(1), strconv.Itoa(i), time.Hour)
		}
		c.Split([]int{0}, []int{1, 2})
		time.Sleep(10 * time.Second)
		seats := c.Node(0).Map("seats")
		for entry, err := range seats.Scan(t.Context(), "") {
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err = seats.Remove(ctx, entry.Key)
			cancel()
			require.ErrorIs(t, err, grid.ErrUnavailable)
			_, err = seats.Get(t.Context(), entry.Key)
			require.NoError(t, err)
			return
		}
		t.Fatal("the minority has no entry to try")
	})
}

func TestABoundEntryIsNeverEvicted(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		bindSeat(t, c.Node(0), "bound", time.Hour)
		seats := c.Node(1).Map("seats")
		for i := range 3000 {
			require.NoError(t, seats.Put(t.Context(), strconv.Itoa(i), i))
		}
		time.Sleep(fiveMinutes)
		size, err := seats.Len(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 1, size)
		_, err = seats.Get(t.Context(), "bound")
		require.NoError(t, err)
	}, func(cfg *grid.Config) {
		cfg.Maps = map[string]grid.MapConfig{"seats": {MaxEntries: 30, MaxIdle: time.Minute}}
	})
}
