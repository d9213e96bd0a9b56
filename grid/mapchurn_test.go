package grid_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// copiesOfOnlyKey finds the members that hold a grid's one entry.
func copiesOfOnlyKey(t *testing.T, c *gridtest.Cluster) (primary, backup int) {
	t.Helper()
	primary, backup = -1, -1
	for member := range c.Len() {
		if stats := c.Node(member).Stats().Map; stats.Entries > 0 {
			primary = member
		} else if stats.BackupEntries > 0 {
			backup = member
		}
	}
	require.True(t, primary >= 0 && backup >= 0, "primary %d, backup %d", primary, backup)
	return primary, backup
}

// timedEntries writes n entries, each with a deadline of its own, and returns them as stored.
func timedEntries(t *testing.T, m *grid.Map[int], n int, ttl time.Duration) map[string]grid.Entry[int] {
	t.Helper()
	for key, i := range numberedEntries("k", n) {
		require.NoError(t, m.PutTTL(t.Context(), key, i, ttl+time.Duration(i)*time.Microsecond))
	}
	entries := scannedEntries(t, m, "")
	require.Len(t, entries, n)
	return entries
}

func TestEntriesKeepTheirDeadlinesWhenEveryMemberIsReplaced(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		want := timedEntries(t, countsOn(c, 0), 500, time.Minute)
		for member := range 3 {
			time.Sleep(time.Second)
			if member == 1 {
				c.Crash(member)
			} else {
				require.NoError(t, c.Stop(member))
			}
			c.Add()
			c.WaitSafe()
		}
		assert.Equal(t, want, scannedEntries(t, countsOn(c, 5), ""))
		time.Sleep(time.Until(want["k499"].Expires))
		assert.Empty(t, scannedEntries(t, countsOn(c, 4), ""))
	})
}

func TestAGridGrowsToTwentyFiveAndShrinksToOne(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		want := timedEntries(t, countsOn(c, 0), 1000, time.Hour)
		for c.Len() < 25 {
			c.Add()
		}
		c.WaitSafe()
		assert.Equal(t, want, scannedEntries(t, countsOn(c, 24), ""))
		for member := range 25 {
			stats := c.Node(member).Stats().Map
			assert.Contains(t, []int{10, 11}, stats.Primaries)
			assert.Contains(t, []int{10, 11}, stats.Backups)
		}
		for member := range 24 {
			require.NoError(t, c.Stop(member))
		}
		assert.Equal(t, want, scannedEntries(t, countsOn(c, 24), ""))
	})
}

func TestARestartedBackupIsRestoredBeforeTheGridIsSafe(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		require.NoError(t, textsOn(c, 0).Put(t.Context(), "k", "v"))
		_, backup := copiesOfOnlyKey(t, c)
		c.Restart(backup)
		c.WaitSafe()
		primary, _ := copiesOfOnlyKey(t, c)
		c.Crash(primary)
		assert.Equal(t, "v", entryAt(t, textsOn(c, (primary+1)%3), "k").Value)
	})
}

func TestAPutIfAbsentThroughAnyMemberExpiresOnTime(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for member := range 3 {
			m := textsOn(c, member)
			require.NoError(t, m.PutTTL(t.Context(), "k", "v", time.Second, grid.IfAbsent()))
			time.Sleep(time.Second - time.Millisecond)
			entryAt(t, m, "k")
			time.Sleep(time.Millisecond)
			requireAbsent(t, m, "k")
		}
	})
}

func TestAKeyThatIsReadOutlivesItsPrimaryAndThenIdlesOut(t *testing.T) {
	const maxIdle = 2 * time.Second
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		require.NoError(t, textsOn(c, 0).Put(t.Context(), "k", "v"))
		primary, backup := copiesOfOnlyKey(t, c)
		for i := range 12 {
			if time.Sleep(maxIdle / 2); i == 6 {
				c.Crash(primary)
			}
			entryAt(t, textsOn(c, backup), "k")
		}
		time.Sleep(maxIdle + 50*time.Millisecond)
		for _, member := range []int{backup, 3 - primary - backup} {
			stats := c.Node(member).Stats().Map
			assert.Zero(t, stats.Entries+stats.BackupEntries)
		}
	}, withMapConfig(grid.MapConfig{MaxIdle: maxIdle}))
}

// keepCalling has several callers on each of members repeat call, until stop is called.
func keepCalling(c *gridtest.Cluster, members []int, call func(m *grid.Map[int], random *rand.Rand)) (stop func()) {
	var callers sync.WaitGroup
	var stopped atomic.Bool
	for i := range 3 * len(members) {
		m, random := countsOn(c, members[i%len(members)]), rand.New(rand.NewPCG(1, uint64(i)))
		callers.Go(func() {
			for !stopped.Load() {
				call(m, random)
				time.Sleep(time.Duration(random.IntN(10)+1) * time.Millisecond)
			}
		})
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

// slowLinks makes traffic take time, so that changes overlap with calls under way.
func slowLinks(c *gridtest.Cluster) {
	for from := range c.Len() {
		for to := range c.Len() {
			if from != to {
				c.Delay(from, to, time.Duration(1+(from+2*to)%3)*time.Millisecond)
			}
		}
	}
}

func TestNoAcknowledgedWriteIsLostAsEachMemberCrashes(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		var acknowledged sync.Map
		var written atomic.Int64
		for victim := range 3 {
			slowLinks(c)
			stop := keepCalling(c, []int{victim, victim + 1, victim + 2}, func(m *grid.Map[int], _ *rand.Rand) {
				key, began := fmt.Sprint(written.Add(1)), time.Now()
				if err := m.Put(t.Context(), key, 1); err == nil {
					acknowledged.Store(key, true)
				} else if !errors.Is(err, grid.ErrClosed) {
					assert.ErrorIs(t, err, grid.ErrUnknownOutcome)
				}
				assert.Less(t, time.Since(began), 1500*time.Millisecond)
			})
			t.Cleanup(stop)
			time.Sleep(400 * time.Millisecond)
			c.Crash(victim)
			c.Add()
			c.WaitSafe()
			stop()
		}
		stored, count := scannedValues(t, countsOn(c, 5), ""), 0
		for key := range acknowledged.Range {
			_, found := stored[key.(string)]
			require.True(t, found, "key %s is lost", key)
			count++
		}
		assert.Greater(t, count, 500)
	})
}

// registerCall is a call on one key, whose value is 0 while it has no entry.
type registerCall struct {
	kind    string
	operand int
}

type registerResult struct {
	value   int
	unknown bool
}

var mapRegister = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, output any) (bool, any) {
		value, call, result := state.(int), input.(registerCall), output.(registerResult)
		switch call.kind {
		case "put":
			return true, call.operand
		case "incr":
			return result.unknown || result.value == value+1, value + 1
		case "remove":
			return result.unknown || (result.value == 1) == (value != 0), 0
		default:
			return result.value == value, value
		}
	},
}

func (call registerCall) run(ctx context.Context, m *grid.Map[int], key string) (int, error) {
	switch call.kind {
	case "put":
		return 0, m.Put(ctx, key, call.operand)
	case "incr":
		sum, err := m.Incr(ctx, key, 1)
		return int(sum), err
	case "remove":
		removed, err := m.Remove(ctx, key)
		return map[bool]int{true: 1}[removed], err
	}
	v, err := m.Get(ctx, key)
	if errors.Is(err, grid.ErrNotFound) {
		return 0, nil
	}
	return v, err
}

func TestEveryKeyIsLinearizableThroughJoinsLeavesAndACrash(t *testing.T) {
	histories := map[string][]porcupine.Operation{}
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		var mu sync.Mutex
		var clock atomic.Int64
		var crashed atomic.Bool
		slowLinks(c)
		stop := keepCalling(c, []int{2, 3}, func(m *grid.Map[int], random *rand.Rand) {
			key, began := fmt.Sprint(random.IntN(12)), clock.Add(1)
			call := registerCall{[]string{"get", "get", "put", "incr", "remove"}[random.IntN(5)], int(began) * 100}
			value, err := call.run(t.Context(), m, key)
			op := porcupine.Operation{Input: call, Call: began, Output: registerResult{value, err != nil}, Return: clock.Add(1)}
			if err != nil {
				assert.True(t, crashed.Load() && call.kind != "get" && errors.Is(err, grid.ErrUnknownOutcome), "%s: %v", call.kind, err)
				op.Return = math.MaxInt64
			}
			mu.Lock()
			defer mu.Unlock()
			histories[key] = append(histories[key], op)
		})
		defer stop()
		for _, change := range []func(){
			func() { c.Add() },
			func() { require.NoError(t, c.Stop(0)) },
			func() { c.Add() },
			func() { require.NoError(t, c.Stop(4)) },
			func() { crashed.Store(true); c.Crash(1) },
		} {
			time.Sleep(300 * time.Millisecond)
			change()
			slowLinks(c)
			c.WaitSafe()
		}
		time.Sleep(300 * time.Millisecond)
	})
	require.Len(t, histories, 12)
	for key, history := range histories {
		assert.True(t, porcupine.CheckOperations(mapRegister, history), "key %s, %d calls", key, len(history))
	}
}

func TestRoutingAndExpiryDoNotWaitOnFormerMembers(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *gridtest.Cluster) {
		require.NoError(t, c.Stop(0))
		c.Split([]int{0, 1}, []int{2, 3, 4}) // one has left and one fell silent; both addresses swallow packets
		c.Crash(1)
		c.WaitSafe()

		m, began := countsOn(c, 2), time.Now()
		timedEntries(t, m, 500, time.Second)
		assert.Zero(t, time.Since(began))
		time.Sleep(time.Second + 50*time.Millisecond)
		var expired uint64
		for member := 2; member < 5; member++ {
			expired += c.Node(member).Stats().Map.Expired
		}
		assert.EqualValues(t, 500, expired)
	})
}
