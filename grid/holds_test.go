package grid_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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

const fiveMinutes = 5 * time.Minute

func seatsOn(c *gridtest.Cluster, member int) *grid.Holds { return c.Node(member).Holds("seats") }

func takeSeats(t *testing.T, seats *grid.Holds, holder string, ttl time.Duration, keys ...string) grid.Hold {
	t.Helper()
	hold, err := seats.Take(t.Context(), holder, ttl, keys...)
	require.NoError(t, err)
	return hold
}

// holdersShown maps each key in the map to its holder, with a "!" if confirmed.
func holdersShown(t *testing.T, seats *grid.Holds) map[string]string {
	t.Helper()
	shown := map[string]string{}
	for entry, err := range seats.Map().Scan(t.Context(), "") {
		require.NoError(t, err)
		if shown[entry.Key] = entry.Value.Holder; entry.Value.Confirmed {
			shown[entry.Key] += "!"
		}
	}
	return shown
}

func isLocked(t *testing.T, node *grid.Node, name string) bool {
	t.Helper()
	info, err := node.FencedLock(name).Info(t.Context())
	assert.NoError(t, err)
	return info.Locked
}

func paid(context.Context, grid.Hold) error { return nil }

func TestAUserHoldsSeveralSeats(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		hold := takeSeats(t, seatsOn(c, 0), "bob", fiveMinutes, "8", "9", "10")
		assert.Equal(t, []string{"8", "9", "10"}, hold.Keys)
		assert.WithinDuration(t, time.Now().Add(fiveMinutes), hold.Expires, time.Millisecond)
		assert.Equal(t, map[string]string{"8": "bob", "9": "bob", "10": "bob"}, holdersShown(t, seatsOn(c, 1)))

		entry, err := seatsOn(c, 2).Map().Entry(t.Context(), "9")
		require.NoError(t, err)
		assert.Equal(t, hold.Fence, entry.Fence)
		assert.True(t, isLocked(t, c.Node(2), "seats:9"))

		second := takeSeats(t, seatsOn(c, 1), "bob", time.Minute, "30")
		of, err := seatsOn(c, 2).Of(t.Context(), "bob")
		require.NoError(t, err)
		require.Len(t, of, 2)
		assert.Equal(t, [][]string{hold.Keys, second.Keys}, [][]string{of[0].Keys, of[1].Keys})
	})
}

func TestATakeGetsAllItsSeatsOrNone(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "alice", fiveMinutes, "9")
		_, err := c.Node(2).FencedLock("seats:11").Lock(t.Context())
		require.NoError(t, err)

		_, err = seatsOn(c, 1).Take(t.Context(), "bob", fiveMinutes, "8", "9", "10", "11")
		require.ErrorIs(t, err, grid.ErrLocked)
		var locked *grid.LockedError
		require.ErrorAs(t, err, &locked)
		assert.Equal(t, []string{"9", "11"}, locked.Keys, "another's hold and a plain lock are both in the way")
		assert.Equal(t, map[string]string{"9": "alice"}, holdersShown(t, seatsOn(c, 2)))
		takeSeats(t, seatsOn(c, 2), "carol", fiveMinutes, "8", "10")
	})
}

func TestARepeatedTakeCountsOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		first := takeSeats(t, seatsOn(c, 0), "bob", fiveMinutes, "8", "9")
		time.Sleep(time.Minute)
		again := takeSeats(t, seatsOn(c, 1), "bob", fiveMinutes, "8", "9")
		assert.Equal(t, first.Fence, again.Fence)
		assert.WithinDuration(t, first.Expires, again.Expires, time.Millisecond)

		wider := takeSeats(t, seatsOn(c, 2), "bob", fiveMinutes, "9", "10")
		assert.Greater(t, wider.Fence, first.Fence)
		time.Sleep(4*time.Minute + time.Second)
		assert.Equal(t, map[string]string{"9": "bob", "10": "bob"}, holdersShown(t, seatsOn(c, 0)))
	})
}

func TestATakeIsShownThoughItsCallerHasGone(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for from := range 3 {
			for to := range 3 {
				c.Delay(from, to, 10*time.Millisecond)
			}
		}
		caller := (c.Leader() + 1) % 3
		want := map[string]string{}
		for patience := 15; patience < 100; patience += 10 {
			key := strconv.Itoa(patience)
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(patience)*time.Millisecond)
			if _, err := seatsOn(c, caller).Take(ctx, "bob", fiveMinutes, key); err != nil {
				require.ErrorIs(t, err, grid.ErrUnknownOutcome)
			}
			cancel()
			want[key] = "bob"
			time.Sleep(time.Second)
		}
		assert.Equal(t, want, holdersShown(t, seatsOn(c, 0)))
	})
}

func TestNoSeatIsHeldTwiceInTheRush(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var mu sync.Mutex
		winners := map[string]string{}
		var crowd sync.WaitGroup
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 1700 {
			first := random.IntN(508)
			crowd.Go(func() {
				user := fmt.Sprint("user", i)
				hold, err := seatsOn(c, i%3).Take(t.Context(), user, fiveMinutes,
					strconv.Itoa(first), strconv.Itoa(first+1), strconv.Itoa(first+2))
				if err != nil {
					assert.ErrorIs(t, err, grid.ErrLocked)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, seat := range hold.Keys {
					assert.NotContains(t, winners, seat)
					winners[seat] = user
				}
			})
		}
		crowd.Wait()
		assert.Greater(t, len(winners), 300)
		assert.Equal(t, winners, holdersShown(t, seatsOn(c, 1)))
	})
}

func TestReplaceChangesTheSelectionOrNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		first := takeSeats(t, seatsOn(c, 0), "bob", fiveMinutes, "1", "2")
		takeSeats(t, seatsOn(c, 0), "alice", time.Hour, "4")
		time.Sleep(time.Minute)

		_, err := seatsOn(c, 1).Replace(t.Context(), "bob", fiveMinutes, "3", "4")
		require.ErrorIs(t, err, grid.ErrLocked)
		assert.Equal(t, map[string]string{"1": "bob", "2": "bob", "4": "alice"}, holdersShown(t, seatsOn(c, 2)))

		changed, err := seatsOn(c, 1).Replace(t.Context(), "bob", fiveMinutes, "2", "3")
		require.NoError(t, err)
		assert.WithinDuration(t, first.Expires, changed.Expires, time.Millisecond)
		assert.Equal(t, map[string]string{"2": "bob", "3": "bob", "4": "alice"}, holdersShown(t, seatsOn(c, 2)))
	})
}

func TestOnlyTheHolderExtendsOrReleases(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "bob", time.Minute, "1", "2", "3")
		_, err := seatsOn(c, 1).Extend(t.Context(), "alice", time.Hour, "1")
		require.ErrorIs(t, err, grid.ErrNotHeld)
		require.ErrorIs(t, seatsOn(c, 1).Release(t.Context(), "alice", "1"), grid.ErrNotHeld)

		_, err = seatsOn(c, 1).Extend(t.Context(), "bob", time.Hour, "1", "2")
		require.NoError(t, err)
		require.NoError(t, seatsOn(c, 2).Release(t.Context(), "bob", "2"))
		time.Sleep(fiveMinutes)
		assert.Equal(t, map[string]string{"1": "bob"}, holdersShown(t, seatsOn(c, 0)))
		assert.True(t, isLocked(t, c.Node(0), "seats:1"), "the old deadline freed a hold that was extended")

		require.NoError(t, seatsOn(c, 2).Release(t.Context(), "bob"))
		assert.Empty(t, holdersShown(t, seatsOn(c, 0)))
	})
}

func TestADoubleClickOnPayCommitsOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "bob", 2*time.Second, "8", "9")
		var commits atomic.Int32
		var clicks sync.WaitGroup
		for member := 1; member <= 2; member++ {
			clicks.Go(func() {
				assert.NoError(t, seatsOn(c, member).Confirm(t.Context(), "bob", []string{"8", "9"}, 2*time.Minute,
					func(ctx context.Context, _ grid.Hold) error {
						commits.Add(1)
						time.Sleep(time.Minute)
						return ctx.Err()
					}))
			})
		}
		time.Sleep(30 * time.Second)
		_, err := seatsOn(c, 0).Take(t.Context(), "alice", time.Minute, "9")
		require.ErrorIs(t, err, grid.ErrLocked, "a hold must not expire while it is paid for")
		err = seatsOn(c, 0).Release(t.Context(), "bob", "9")
		require.ErrorIs(t, err, grid.ErrLocked)
		require.ErrorContains(t, err, "a Confirm is running")
		_, err = seatsOn(c, 0).Extend(t.Context(), "bob", time.Second, "9")
		require.ErrorIs(t, err, grid.ErrLocked)
		_, err = seatsOn(c, 0).Take(t.Context(), "bob", time.Minute, "9", "10")
		require.ErrorIs(t, err, grid.ErrLocked)
		assert.Equal(t, map[string]string{"8": "bob", "9": "bob"}, holdersShown(t, seatsOn(c, 0)))

		clicks.Wait()
		assert.EqualValues(t, 1, commits.Load())
		time.Sleep(2*time.Minute - time.Second)
		assert.Equal(t, map[string]string{"8": "bob!", "9": "bob!"}, holdersShown(t, seatsOn(c, 0)))
		time.Sleep(2 * time.Second)
		assert.Empty(t, holdersShown(t, seatsOn(c, 0)))
	})
}

func TestAFailedPaymentLeavesTheOldDeadline(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		hold := takeSeats(t, seatsOn(c, 0), "bob", time.Minute, "8")
		declined := errors.New("declined")
		err := seatsOn(c, 1).Confirm(t.Context(), "bob", hold.Keys, time.Hour, func(_ context.Context, h grid.Hold) error {
			assert.Equal(t, hold.Fence, h.Fence)
			time.Sleep(10 * time.Second)
			return declined
		})
		require.ErrorIs(t, err, declined)
		time.Sleep(time.Until(hold.Expires) - time.Millisecond)
		assert.Equal(t, map[string]string{"8": "bob"}, holdersShown(t, seatsOn(c, 2)))
		time.Sleep(51 * time.Millisecond)
		assert.Empty(t, holdersShown(t, seatsOn(c, 2)))
		require.ErrorIs(t, seatsOn(c, 1).Confirm(t.Context(), "bob", hold.Keys, time.Hour, paid), grid.ErrNotHeld)
	})
}

func TestConfirmWithNothingToKeepReleases(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		hold := takeSeats(t, seatsOn(c, 0), "bob", time.Minute, "8")
		require.NoError(t, seatsOn(c, 1).Confirm(t.Context(), "bob", hold.Keys, 0, paid))
		assert.Empty(t, holdersShown(t, seatsOn(c, 2)))
		takeSeats(t, seatsOn(c, 2), "alice", time.Minute, "8")
	})
}

func TestCommitEndsWithItsSessionBeforeAnotherRuns(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		hold := takeSeats(t, seatsOn(c, 0), "bob", time.Hour, "8")
		var running atomic.Bool
		var first sync.WaitGroup
		first.Go(func() {
			assert.Error(t, seatsOn(c, 0).Confirm(t.Context(), "bob", hold.Keys, time.Hour, func(ctx context.Context, _ grid.Hold) error {
				running.Store(true)
				defer running.Store(false)
				<-ctx.Done()
				return ctx.Err()
			}))
		})
		synctest.Wait()
		require.True(t, running.Load())
		c.Split([]int{0}, []int{1, 2})
		require.NoError(t, seatsOn(c, 1).Confirm(t.Context(), "bob", hold.Keys, time.Hour, func(context.Context, grid.Hold) error {
			assert.False(t, running.Load())
			return nil
		}))
		c.Heal()
		first.Wait()
		c.WaitSafe()
		assert.Equal(t, map[string]string{"8": "bob!"}, holdersShown(t, seatsOn(c, 0)))
	})
}

func TestConfirmSucceedsThoughItsRecordHasToFollow(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		hold := takeSeats(t, seatsOn(c, 0), "bob", time.Minute, "8")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var ended time.Time
		require.NoError(t, seatsOn(c, 0).Confirm(ctx, "bob", hold.Keys, time.Hour, func(context.Context, grid.Hold) error {
			c.Split([]int{0}, []int{1, 2})
			<-ctx.Done()
			ended = time.Now()
			return nil
		}))
		assert.WithinDuration(t, ended.Add(time.Second), time.Now(), 100*time.Millisecond)
		time.Sleep(20 * time.Second)
		c.Heal()
		time.Sleep(fiveMinutes)
		assert.Equal(t, map[string]string{"8": "bob!"}, holdersShown(t, seatsOn(c, 1)))
	})
}

func TestHoldsAreRewrittenWhenBothCopiesAreLost(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *gridtest.Cluster) {
		want, firstEnds := map[string]string{}, time.Now().Add(fiveMinutes)
		for i := range 200 {
			key := strconv.Itoa(i)
			want[key] = "user" + key
			takeSeats(t, seatsOn(c, 0), want[key], fiveMinutes, key)
		}
		ends := time.Now().Add(fiveMinutes)
		c.Split([]int{0, 1}, []int{2, 3, 4})
		c.Crash(0)
		c.Crash(1)
		c.WaitSafe()
		time.Sleep(2 * time.Second)
		require.NotZero(t, c.Node(2).Stats().Map.LostPartitions+c.Node(3).Stats().Map.LostPartitions+c.Node(4).Stats().Map.LostPartitions)
		assert.Equal(t, want, holdersShown(t, seatsOn(c, 2)))

		time.Sleep(time.Until(firstEnds) - time.Millisecond)
		assert.Equal(t, len(want), c.Node(c.Leader()).Stats().Locks.Locks, "freed early")
		time.Sleep(time.Until(ends) + expiryBound)
		assert.Empty(t, holdersShown(t, seatsOn(c, 3)))
		assert.Zero(t, c.Node(c.Leader()).Stats().Locks.Locks)
	})
}

func TestHoldsAreRewrittenFromDataDirAfterAFullRestart(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "bob", time.Hour, "1", "2")
		require.NoError(t, seatsOn(c, 1).Confirm(t.Context(), "bob", []string{"2"}, time.Hour, paid))
		for i := range 3 {
			c.Crash(i)
		}
		for i := range 3 {
			c.Restart(i)
		}
		c.WaitSafe()
		eventually(t, 2*time.Second, func() bool { return len(holdersShown(t, seatsOn(c, 2))) == 2 })
		assert.Equal(t, map[string]string{"1": "bob", "2": "bob!"}, holdersShown(t, seatsOn(c, 2)))
	}, func(cfg *grid.Config) { cfg.DataDir = t.TempDir() })
}

func TestABadTakeNamesItsCauseAndHoldsNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		seats := seatsOn(c, 0)
		tooMany := make([]string, 1001)
		for i := range tooMany {
			tooMany[i] = strconv.Itoa(i)
		}
		_, err := seats.Take(t.Context(), "bob", time.Minute, tooMany...)
		require.ErrorIs(t, err, grid.ErrTooLarge)
		_, err = seats.Take(t.Context(), "bob", time.Minute, "1", strings.Repeat("k", 1025))
		require.ErrorIs(t, err, grid.ErrTooLarge)
		_, err = seats.Take(t.Context(), "", time.Minute, "1")
		require.ErrorContains(t, err, "holder")
		_, err = seats.Take(t.Context(), "bob", 0, "1")
		require.Error(t, err)
		_, err = seats.Take(t.Context(), "bob", time.Minute)
		require.ErrorContains(t, err, "key")
		assert.Empty(t, holdersShown(t, seats))

		assert.Len(t, takeSeats(t, seats, "bob", time.Minute, tooMany[:1000]...).Keys, 1000)
		assert.Len(t, takeSeats(t, seats, "bob", time.Minute, "twice", "twice").Keys, 1)
	})
}
