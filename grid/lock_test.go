package grid_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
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

func mustLock(t *testing.T, n *grid.Node, name string, opts ...grid.LockOption) *grid.Lease {
	t.Helper()
	lease, err := n.FencedLock(name).TryLock(t.Context(), opts...)
	require.NoError(t, err)
	return lease
}

func lockInfo(t *testing.T, n *grid.Node, name string) grid.LockInfo {
	t.Helper()
	info, err := n.FencedLock(name).Info(t.Context())
	require.NoError(t, err)
	return info
}

// lockOutcome is how and when a wait for a lock ended.
type lockOutcome struct {
	lease *grid.Lease
	err   error
	at    time.Time
}

// startWaiting calls acquire on a goroutine, and returns when that is blocked.
func startWaiting(ctx context.Context, acquire func(context.Context, ...grid.LockOption) (*grid.Lease, error),
	opts ...grid.LockOption,
) <-chan lockOutcome {
	outcome := make(chan lockOutcome, 1)
	go func() {
		lease, err := acquire(ctx, opts...)
		outcome <- lockOutcome{lease, err, time.Now()}
	}()
	synctest.Wait()
	return outcome
}

func granted(t *testing.T, outcome <-chan lockOutcome) lockOutcome {
	t.Helper()
	select {
	case o := <-outcome:
		require.NoError(t, o.err)
		return o
	case <-time.After(2 * time.Minute):
		require.FailNow(t, "the lock was not granted")
		return lockOutcome{}
	}
}

func TestALockHasOneHolderAndGrowingFences(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		var last grid.Fence
		for i := range 4 {
			lease := mustLock(t, c.Node(i), "x")
			assert.Greater(t, lease.Fence(), last)
			last = lease.Fence()
			for j := range 4 {
				_, err := c.Node(j).FencedLock("x").TryLock(t.Context())
				require.ErrorIs(t, err, grid.ErrLocked)
				require.ErrorContains(t, err, `"x"`)
			}
			info := lockInfo(t, c.Node((i+1)%4), "x")
			assert.NotEmpty(t, info.Owner)
			assert.Equal(t, grid.LockInfo{Locked: true, Fence: last, Owner: info.Owner, Holders: 1}, info)

			require.NoError(t, lease.Unlock(t.Context()))
			require.ErrorIs(t, lease.Unlock(t.Context()), grid.ErrNotHeld)
			require.ErrorIs(t, context.Cause(lease.Context()), grid.ErrNotHeld)
		}
		assert.Zero(t, lockInfo(t, c.Node(0), "x"))
	})
}

func TestWaitersAreServedInOrderByTheRelease(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		lease := mustLock(t, c.Node(0), "x")
		var waiters []<-chan lockOutcome
		for i := range 9 {
			waiters = append(waiters, startWaiting(t.Context(), c.Node(i%3).FencedLock("x").Lock))
		}
		time.Sleep(time.Minute)
		assert.Equal(t, 9, lockInfo(t, c.Node(1), "x").Waiters, "the wait for a holder is open-ended")
		require.NoError(t, lease.Context().Err(), "and the lease is renewed")

		for _, waiter := range waiters {
			released := time.Now()
			require.NoError(t, lease.Unlock(t.Context()))
			next := granted(t, waiter)
			assert.Equal(t, released, next.at)
			lease = next.lease
		}
	})
}

func TestAHotLockChangesHandsInEveryRoundAndALoneCallerNeverWaits(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		began := time.Now()
		for i := range 30 {
			require.NoError(t, mustLock(t, c.Node(i%3), "hot").Unlock(t.Context()))
		}
		assert.Zero(t, time.Since(began))

		leader, a, b := lockRoles(c)
		c.Delay(leader, a, 50*time.Microsecond)
		c.Delay(leader, b, 50*time.Microsecond)
		const callers, each = 48, 20
		before := c.Node(leader).Stats().Locks.Batches
		var running sync.WaitGroup
		for caller := range callers {
			running.Go(func() {
				for range each {
					assert.NoError(t, c.Node(caller%3).FencedLock("hot").Do(t.Context(), func(context.Context, grid.Fence) error { return nil }))
				}
			})
		}
		running.Wait()
		assert.Less(t, c.Node(leader).Stats().Locks.Batches-before, uint64(callers*each*5/4))
	})
}

func TestMaxWaitGivesUpAndLeavesTheQueue(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		waiter := (c.Leader() + 1) % 3
		c.Delay(waiter, c.Leader(), time.Millisecond)
		lock := c.Node(waiter).FencedLock("x")
		_, err := lock.Lock(t.Context(), grid.MaxWait(time.Nanosecond))
		require.NoError(t, err, "a free lock is worth its round trip")

		for _, wait := range []time.Duration{-time.Second, 0, time.Nanosecond, 5 * time.Second, time.Minute} {
			began := time.Now()
			_, err = lock.Lock(t.Context(), grid.MaxWait(wait))
			require.ErrorIs(t, err, grid.ErrLocked)
			assert.WithinRange(t, time.Now(), began.Add(wait), began.Add(max(wait, 0)+10*time.Millisecond))
			assert.Zero(t, lockInfo(t, c.Node(c.Leader()), "x").Waiters)
		}
	})
}

func TestACancelledWaitLeavesNoLockThoughItsGrantWasOnItsWay(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		leader, waiter := c.Leader(), (c.Leader()+1)%3
		lease := mustLock(t, c.Node(leader), "x")
		ctx, cancel := context.WithCancel(t.Context())
		outcome := startWaiting(ctx, c.Node(waiter).FencedLock("x").Lock, grid.ExpireAfter(time.Hour))

		c.Delay(leader, waiter, 100*time.Millisecond)
		require.NoError(t, lease.Unlock(t.Context()))
		require.True(t, lockInfo(t, c.Node(leader), "x").Locked)
		cancel()
		require.ErrorIs(t, (<-outcome).err, context.Canceled)
		eventually(t, time.Second, func() bool { return !lockInfo(t, c.Node(leader), "x").Locked })

		// The same for a request that has had no answer at all.
		time.Sleep(time.Second)
		ctx, cancel = context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := c.Node(waiter).FencedLock("y").Lock(ctx, grid.ExpireAfter(time.Hour))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, grid.ErrUnknownOutcome)
		require.True(t, lockInfo(t, c.Node(leader), "y").Locked)
		eventually(t, time.Second, func() bool { return !lockInfo(t, c.Node(leader), "y").Locked })
	})
}

func TestAForgottenLockFreesItselfOrIsUnlockedByItsFence(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		began := time.Now()
		mustLock(t, c.Node(0), "x", grid.ExpireAfter(time.Minute))
		assert.WithinDuration(t, began.Add(time.Minute), lockInfo(t, c.Node(2), "x").Expires, time.Millisecond)
		next := granted(t, startWaiting(t.Context(), c.Node(1).FencedLock("x").Lock))
		assert.WithinRange(t, next.at, began.Add(time.Minute), began.Add(time.Minute+50*time.Millisecond))

		elsewhere := c.Node(2).FencedLock("x")
		require.ErrorIs(t, elsewhere.Unlock(t.Context(), next.lease.Fence()-1), grid.ErrNotHeld)
		require.NoError(t, elsewhere.Unlock(t.Context(), next.lease.Fence()))
		synctest.Wait()
		require.ErrorIs(t, context.Cause(next.lease.Context()), grid.ErrNotHeld, "its holder is told")
		assert.False(t, lockInfo(t, c.Node(0), "x").Locked)
	})
}

func TestUnlockAfterTheLeaseRanOutIsNotHeldEvenWithoutANetwork(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		reached := mustLock(t, c.Node(0), "x", grid.ExpireAfter(time.Second))
		cutOff := mustLock(t, c.Node(0), "y", grid.ExpireAfter(2*time.Second))
		time.Sleep(time.Second)
		require.ErrorIs(t, reached.Unlock(t.Context()), grid.ErrNotHeld)
		require.ErrorIs(t, reached.Extend(t.Context(), time.Hour), grid.ErrNotHeld)

		c.Split([]int{0}, []int{1, 2})
		time.Sleep(time.Second)
		err := cutOff.Unlock(t.Context())
		require.ErrorIs(t, err, grid.ErrNotHeld)
		require.NotErrorIs(t, err, grid.ErrUnknownOutcome)
	})
}

func TestUnlockWorksWithAnEndedContext(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		lease := mustLock(t, c.Node(0), "x")
		require.NoError(t, lease.Unlock(lease.Context()))
		assert.False(t, lockInfo(t, c.Node(1), "x").Locked)
	})
}

func TestExtendSetsTheEndAndTheContextComesFirst(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for i, before := range [][]grid.LockOption{nil, {grid.ExpireAfter(time.Second)}, {grid.ExpireAfter(time.Hour)}} {
			name := strconv.Itoa(i)
			lease := mustLock(t, c.Node(i), name, before...)
			ctx, end := lease.Context(), time.Now().Add(20*time.Second)
			require.NoError(t, lease.Extend(t.Context(), 20*time.Second))
			next := startWaiting(t.Context(), c.Node((i+1)%3).FencedLock(name).Lock)
			<-ctx.Done()
			assert.WithinRange(t, time.Now(), end.Add(-50*time.Millisecond), end.Add(-time.Millisecond))
			assert.WithinRange(t, granted(t, next).at, end, end.Add(50*time.Millisecond))
		}
	})
}

func TestAnOwnerEntersAgainFromAnyMember(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		outer := mustLock(t, c.Node(0), "x", grid.Reentrant("order-7"))
		other := startWaiting(t.Context(), c.Node(2).FencedLock("x").Lock, grid.Reentrant("order-8"))
		inner := mustLock(t, c.Node(1), "x", grid.Reentrant("order-7"))
		assert.Equal(t, outer.Fence(), inner.Fence())
		assert.Equal(t, grid.LockInfo{Locked: true, Fence: outer.Fence(), Owner: "order-7", Holders: 2, Waiters: 1},
			lockInfo(t, c.Node(2), "x"))

		require.NoError(t, inner.Unlock(t.Context()))
		require.ErrorIs(t, inner.Unlock(t.Context()), grid.ErrNotHeld, "a second Unlock does not take the outer lease")
		synctest.Wait()
		assert.Empty(t, other)
		require.NoError(t, outer.Unlock(t.Context()))
		assert.Greater(t, granted(t, other).lease.Fence(), outer.Fence())
	})
}

func TestDoReturnsTheResultAndUnlocksAfterAPanic(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		type key struct{}
		lock, failure := c.Node(0).FencedLock("x"), errors.New("declined")
		err := lock.Do(context.WithValue(t.Context(), key{}, "kept"), func(ctx context.Context, fence grid.Fence) error {
			assert.Equal(t, "kept", ctx.Value(key{}))
			assert.Equal(t, fence, lockInfo(t, c.Node(1), "x").Fence)
			return c.Node(0).FencedLock("nested").Do(ctx, func(context.Context, grid.Fence) error { return failure })
		})
		assert.Equal(t, failure, err)
		assert.PanicsWithValue(t, "bug", func() {
			_ = lock.Do(t.Context(), func(context.Context, grid.Fence) error { panic("bug") })
		})
		assert.False(t, lockInfo(t, c.Node(1), "x").Locked)
	})
}

func TestDoKeepsAReadThenWriteCounterExact(t *testing.T) {
	const rounds = 3
	count := func(t *testing.T, c *gridtest.Cluster, workers int, guarded bool) int {
		key := strconv.Itoa(workers) + strconv.FormatBool(guarded)
		require.NoError(t, grid.MapOf[int](c.Node(0), "counts").Put(t.Context(), key, 0))
		var running sync.WaitGroup
		for w := range workers {
			counts := grid.MapOf[int](c.Node(w%3), "counts")
			increment := func(ctx context.Context, _ grid.Fence) error {
				n, err := counts.Get(ctx, key)
				time.Sleep(time.Millisecond)
				return errors.Join(err, counts.Put(ctx, key, n+1))
			}
			running.Go(func() {
				for range rounds {
					if guarded {
						assert.NoError(t, c.Node(w%3).FencedLock(key).Do(t.Context(), increment))
					} else {
						assert.NoError(t, increment(t.Context(), 0))
					}
				}
			})
		}
		running.Wait()
		n, err := grid.MapOf[int](c.Node(0), "counts").Get(t.Context(), key)
		require.NoError(t, err)
		return n
	}
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for _, workers := range []int{5, 10, 100} {
			assert.Equal(t, workers*rounds, count(t, c, workers, true))
			assert.Less(t, count(t, c, workers, false), workers*rounds, "without the lock, updates are lost")
		}
	})
}

func TestABookingUnderAMultiLockOversellsNeitherRoomNorCoupon(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var rooms, coupons, booked, inside atomic.Int64
		rooms.Store(20)
		coupons.Store(7)
		book := func(context.Context, grid.Fence) error {
			assert.EqualValues(t, 1, inside.Add(1))
			defer inside.Add(-1)
			r, k := rooms.Load(), coupons.Load()
			time.Sleep(50 * time.Millisecond)
			if r > 0 && k > 0 {
				rooms.Store(r - 1)
				coupons.Store(k - 1)
				booked.Add(1)
			}
			return nil
		}
		var guests sync.WaitGroup
		for g := range 60 {
			names := []string{"room:101", "coupon:spring"}
			if g%2 == 0 {
				slices.Reverse(names)
			}
			guests.Go(func() {
				assert.NoError(t, c.Node(g%3).MultiLock(names...).Do(t.Context(), book,
					grid.MaxWait(5*time.Second), grid.ExpireAfter(3*time.Second)))
			})
		}
		guests.Wait()
		assert.Equal(t, []int64{7, 13, 0}, []int64{booked.Load(), rooms.Load(), coupons.Load()})
	})
}

func TestWorkThatOverrunsSeesItsContextEndBeforeTheNextCaller(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		began := time.Now()
		err := c.Node(0).MultiLock("room", "coupon").Do(t.Context(), func(ctx context.Context, _ grid.Fence) error {
			deadline, _ := ctx.Deadline()
			assert.WithinRange(t, deadline, began.Add(2950*time.Millisecond), began.Add(3*time.Second))
			next := startWaiting(t.Context(), c.Node(1).MultiLock("coupon", "room").Lock, grid.MaxWait(5*time.Second))
			<-ctx.Done()
			ended := time.Now()
			require.ErrorIs(t, context.Cause(ctx), grid.ErrNotHeld)
			assert.True(t, granted(t, next).at.After(ended))
			return ctx.Err()
		}, grid.ExpireAfter(3*time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, lockInfo(t, c.Node(2), "room").Locked, "the late unlock leaves the next grant alone")
	})
}

func TestLockNamesUsedOnceLeaveNothingBehind(t *testing.T) {
	heap := func() uint64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const callers, each = 200, 150
		before := heap()
		var running sync.WaitGroup
		for caller := range callers {
			running.Go(func() {
				for i := range each {
					name := strconv.Itoa(caller*each + i)
					assert.NoError(t, c.Node(0).FencedLock(name).Do(t.Context(), func(context.Context, grid.Fence) error { return nil }))
				}
			})
		}
		running.Wait()
		time.Sleep(time.Second)
		for i := range 3 {
			stats := c.Node(i).Stats().Locks
			assert.Zero(t, stats.Locks+stats.Leases+stats.Waiting)
		}
		assert.Less(t, heap(), before+8<<20, "only the Raft log has grown")
	})
}

func TestBadLockCallsNameTheirCause(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		n, ctx := c.Node(0), t.Context()
		failure := func(_ *grid.Lease, err error) error { return err }
		read, err := n.RWLock("rw").RLock(ctx)
		require.NoError(t, err)
		permit, err := n.Semaphore("sem", 3).Acquire(ctx, 1)
		require.NoError(t, err)

		for text, c := range map[string]struct{ err, is error }{
			"1025 bytes":            {failure(n.FencedLock(strings.Repeat("x", 1025)).Lock(ctx)), grid.ErrTooLarge},
			"1001 locks":            {failure(n.MultiLock(make([]string, 1001)...).Lock(ctx)), grid.ErrTooLarge},
			"at least one name":     {failure(n.MultiLock().Lock(ctx)), nil},
			"ExpireAfter(0s)":       {failure(n.FencedLock("x").Lock(ctx, grid.ExpireAfter(0))), nil},
			"needs an owner":        {failure(n.FencedLock("x").Lock(ctx, grid.Reentrant(""))), nil},
			"needs a function":      {n.FencedLock("x").Do(ctx, nil), nil},
			"positive duration":     {read.Extend(ctx, -time.Second), nil},
			"as a read-write lock":  {failure(n.MultiLock("x", "rw").Lock(ctx)), grid.ErrConflict},
			"with 3 permits, not 4": {failure(n.Semaphore("sem", 4).Acquire(ctx, 1)), grid.ErrConflict},
			"has only 3":            {failure(n.Semaphore("sem", 3).Acquire(ctx, 4)), grid.ErrTooLarge},
			"-1 permits asked":      {failure(n.Semaphore("sem", 3).Acquire(ctx, -1)), nil},
			"has 0 permits":         {failure(n.Semaphore("none", 0).Acquire(ctx, 1)), nil},
			"cannot be reentrant":   {failure(n.Semaphore("sem", 3).Acquire(ctx, 1, grid.Reentrant("me"))), nil},
			"needs a read lock":     {failure(n.RWLock("rw").Upgrade(ctx, permit)), grid.ErrNotHeld},
			"call RLock first":      {failure(n.RWLock("rw").Upgrade(ctx, nil)), grid.ErrNotHeld},
		} {
			require.ErrorContains(t, c.err, text)
			if c.is != nil {
				require.ErrorIs(t, c.err, c.is)
			}
		}
		assert.False(t, lockInfo(t, n, "x").Locked)
		require.NoError(t, read.Context().Err())
	})
}

func TestTheLargestLockCallsWork(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var running sync.WaitGroup
		for caller := range 6 {
			names := make([]string, 1000)
			for i := range names {
				names[i] = (strconv.Itoa(caller*1000+i) + strings.Repeat("\xff\x00", 512))[:1024]
			}
			running.Go(func() {
				lease, err := c.Node(caller%3).MultiLock(names...).Lock(t.Context(), grid.ExpireAfter(1<<63-1), grid.MaxWait(1<<63-2))
				if assert.NoError(t, err) {
					assert.NoError(t, lease.Context().Err())
					assert.NoError(t, c.Node(0).MultiLock(names...).Unlock(t.Context(), lease.Fence()))
				}
			})
		}
		running.Wait()
	})
}
