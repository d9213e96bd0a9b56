package imap

import (
	"context"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/listeners"
)

var seeds = flag.Int("seeds", 2, "how many random runs of each kind")

func eachSeed(t *testing.T, members int, test func(*testing.T, *cluster, *rand.Rand)) {
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			inCluster(t, members, func(t *testing.T, c *cluster) { test(t, c, rand.New(rand.NewPCG(uint64(seed), 0))) })
		})
	}
}

// counter checks that one key is a linearizable counter: every answer lies
// between what had been acknowledged before the call and what had been asked for
// by its end, and no two increments return the same sum.
type counter struct {
	mu             sync.Mutex
	floor, ceiling int64
	sums           map[int64]bool
}

func (k *counter) call(n *node, key string, delta int64) (err, violation error) {
	k.mu.Lock()
	floor := k.floor + delta
	k.ceiling += delta
	k.mu.Unlock()
	var sum int64
	if delta != 0 {
		sum, err = n.Incr(context.Background(), testMap, key, delta, 0, math.MaxInt64, Write{})
	} else {
		var entry Entry
		if entry, err = n.Get(context.Background(), testMap, key); errors.Is(err, base.ErrNotFound) {
			err = nil
		}
		sum, _ = strconv.ParseInt(string(entry.Value), 10, 64)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case errors.Is(err, base.ErrUnknownOutcome):
	case err != nil:
		k.ceiling -= delta
	case sum < floor || sum > k.ceiling || delta != 0 && k.sums[sum]:
		return nil, errors.New(key + " was " + strconv.FormatInt(sum, 10) + " after " + strconv.FormatInt(floor-delta, 10))
	default:
		k.floor, k.sums[sum] = max(k.floor, sum), k.sums[sum] || delta != 0
	}
	return err, nil
}

// load counts on every running member until it is stopped.
type load struct {
	counters [48]counter
	stopped  atomic.Bool
	callers  sync.WaitGroup
	failures atomic.Int64 // of calls by members that went on running
	slowest  atomic.Int64
}

func (c *cluster) startLoad() *load {
	l := &load{}
	for i := range l.counters {
		l.counters[i].sums = map[int64]bool{}
	}
	c.t.Cleanup(func() { l.stopped.Store(true); l.callers.Wait() })
	for caller := range uint64(12) {
		l.callers.Go(func() {
			for dice := rand.New(rand.NewPCG(caller, 1)); !l.stopped.Load(); time.Sleep(time.Duration(dice.IntN(1000)) * time.Microsecond) {
				nodes, i, start := c.running(), dice.IntN(len(l.counters)), time.Now()
				n := nodes[dice.IntN(len(nodes))]
				if n.Ready() != nil {
					continue
				}
				err, violation := l.counters[i].call(n, "n"+strconv.Itoa(i), dice.Int64N(2))
				if violation != nil {
					c.t.Error(violation)
					return
				}
				if slices.Contains(c.running(), n) {
					if l.slowest.Store(max(l.slowest.Load(), int64(time.Since(start)))); err != nil {
						l.failures.Add(1)
						assert.ErrorIs(c.t, err, base.ErrUnknownOutcome)
					}
				}
			}
		})
	}
	return l
}

func (l *load) stop(t *testing.T, c *cluster) {
	l.stopped.Store(true)
	l.callers.Wait()
	var counted int64
	for i := range l.counters {
		err, violation := l.counters[i].call(c.running()[0], "n"+strconv.Itoa(i), 0)
		require.NoError(t, errors.Join(err, violation))
		counted += l.counters[i].floor
	}
	require.Greater(t, counted, int64(len(l.counters)), "the load was too light to show anything")
}

func requireIntact(t *testing.T, c *cluster, want map[string]Entry) {
	t.Helper()
	got := c.running()[0].contents(t)
	for key, entry := range want {
		if !assert.ObjectsAreEqual(entry, got[key]) {
			require.Equal(t, entry, got[key])
		}
	}
	require.Zero(t, c.stats().LostPartitions)
}

func TestGracefulChangesFailNoCallAndKeepKeysLinearizable(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, c *cluster, dice *rand.Rand) {
		c.running()[0].fill(t, 1500, 600, Write{TTL: time.Hour})
		want := c.running()[0].contents(t)
		c.slow(12)
		l := c.startLoad()
		for range 5 {
			// The next change does not wait for the last one's moves.
			switch nodes := c.running(); {
			case len(nodes) < 3 || len(nodes) < 5 && dice.IntN(2) == 0:
				for n := c.add(); n.Ready() != nil; {
					time.Sleep(time.Millisecond)
				}
			default:
				c.leave(nodes[dice.IntN(len(nodes))])
			}
			time.Sleep(time.Duration(dice.IntN(10_000)) * time.Microsecond)
		}
		c.waitSafe()
		l.stop(t, c)
		assert.Zero(t, l.failures.Load())
		requireIntact(t, c, want)
	})
}

func TestOneCrashAtATimeLosesNothingEvenDuringAMove(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, c *cluster, dice *rand.Rand) {
		c.running()[0].fill(t, 1500, 600, Write{TTL: time.Hour})
		want := c.running()[0].contents(t)
		c.slow(12)
		l := c.startLoad()
		for victim := range 3 {
			nodes := c.byAge()
			newcomer := c.add()
			for newcomer.Ready() != nil {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Duration(dice.IntN(12_000)) * time.Microsecond)
			c.crash([]*node{nodes[0], nodes[1], newcomer}[victim]) // the publisher, a sender, the receiver
			c.waitSafe()
		}
		l.stop(t, c)
		assert.Less(t, time.Duration(l.slowest.Load()), 1500*time.Millisecond)
		requireIntact(t, c, want)
		sum := c.stats()
		assert.Equal(t, sum.Entries, sum.BackupEntries)
	})
}

func TestACrashWhileAnotherMemberLeaves(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, c *cluster, dice *rand.Rand) {
		nodes := c.running()
		nodes[0].fill(t, 1500, 600, Write{})
		want := nodes[0].contents(t)
		c.slow(4)
		l := c.startLoad()
		time.Sleep(200 * time.Millisecond)
		var leaving sync.WaitGroup
		leaving.Go(func() { c.leave(nodes[0]) })
		time.Sleep(time.Duration(dice.IntN(12_000)) * time.Microsecond)
		c.crash(nodes[1])
		leaving.Wait()
		c.waitSafe()
		l.stop(t, c)
		requireIntact(t, c, want)
	})
}

func TestBrokenConnectionsNeitherRepeatNorLoseAWrite(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, c *cluster, dice *rand.Rand) {
		c.slow(3)
		l, nodes := c.startLoad(), c.running()
		for range 10 {
			time.Sleep(time.Duration(20_000+dice.IntN(40_000)) * time.Microsecond)
			i := dice.IntN(3)
			c.Network.Reset(nodes[i].host.IP, nodes[(i+1)%3].host.IP)
		}
		c.waitSafe()
		assert.EqualValues(t, partition.Count, c.stats().Moves, "no backup was made anew")
		c.crash(nodes[0])
		c.waitSafe()
		l.stop(t, c)
	})
}

func TestNothingIsAcknowledgedOrReadBeforeTheBackupHasIt(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		primary.put(t, "k", "old", Write{})
		ev := primary.listen(t)
		c.Network.Block(primary.host.IP, backup.host.IP)
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := primary.Put(ctx, testMap, "k", []byte("new"), Write{})
		require.ErrorIs(t, err, base.ErrUnknownOutcome)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err = primary.Get(ctx, testMap, "k")
		require.ErrorIs(t, err, base.ErrUnavailable)
		require.Empty(t, ev.take())

		c.Heal()
		require.Equal(t, "new", primary.value(t, "k"))
		require.Equal(t, []string{"updated k old>new"}, ev.take())
	})
}

func TestGrowingTo25AndShrinkingToOneKeepsEveryEntryAndDeadline(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.running()[0].fill(t, 2000, 10, Write{TTL: time.Hour})
		want := c.running()[0].contents(t)
		for range 22 {
			c.add()
		}
		c.waitSafe()
		for _, n := range c.running() {
			s := n.Stats()
			assert.InDelta(t, 10.5, s.Primaries, 0.5)
			assert.InDelta(t, 10.5, s.Backups, 0.5)
		}
		requireIntact(t, c, want)
		for _, group := range []int{12, 6, 3, 1, 1, 1} {
			var leaving sync.WaitGroup
			for _, n := range c.byAge()[:group] {
				leaving.Go(func() { c.leave(n) })
			}
			leaving.Wait()
			c.waitSafe()
		}
		require.Len(t, c.running(), 1)
		requireIntact(t, c, want)
	})
}

func TestAJoinCopiesOnlyTheNewcomersShare(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		before := c.stats().Moves
		c.add()
		c.waitSafe()
		assert.EqualValues(t, 2*partition.Count/4, c.stats().Moves-before)
	})
}

func TestAllMembersLeaveAtOnceWithoutWaiting(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		start := time.Now()
		var leaving sync.WaitGroup
		for _, n := range c.running() {
			leaving.Go(func() { c.leave(n) })
		}
		leaving.Wait()
		assert.Less(t, time.Since(start), time.Second)
	})
}

func TestLosingBothCopiesIsReported(t *testing.T) {
	var rewrite atomic.Bool
	inCluster(t, 4, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		primary.put(t, "k", "v", Write{})
		require.True(t, rewrite.Swap(false), "a new grid begins empty too")
		c.Network.Kill(backup.host.IP)
		c.crash(primary)
		c.crash(backup)
		c.waitSafe()
		assert.Empty(t, c.running()[0].value(t, "k"))
		assert.Positive(t, c.stats().LostPartitions)
		assert.True(t, rewrite.Load())
	}, func(cfg *Config) {
		cfg.Lost = func(_ context.Context, in func(string) bool) error {
			if in("k") {
				rewrite.Store(true)
			}
			return nil
		}
	})
}

func TestAScanDuringMovesGivesEachKeyOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		nodes := c.running()
		keys := nodes[0].fill(t, 1200, 30_000, Write{}) // several pages to a partition
		var seen []string
		for entry, err := range nodes[0].Scan(t.Context(), testMap, "key") {
			require.NoError(t, err)
			switch seen = append(seen, entry.Key); len(seen) {
			case 100:
				c.leave(nodes[1])
			case 600:
				c.waitSafe()
				c.crash(nodes[2])
			}
		}
		slices.Sort(keys)
		slices.Sort(seen)
		assert.Equal(t, keys, seen)
	})
}

func TestExpiredComesOnTimeDuringALongMove(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		const keys = 1000
		n := c.running()[0]
		require.NoError(t, n.PutAll(t.Context(), "ballast", n.fill(t, keys, 1, Write{}), slices.Repeat([][]byte{make([]byte, 30_000)}, keys), Write{}))
		for i := range keys {
			n.put(t, "key"+strconv.Itoa(i), "v", Write{TTL: time.Duration(1+i) * time.Millisecond})
		}
		var heard, latest atomic.Int64
		_, err := n.hub.Listen(t.Context(), listeners.Query{Map: testMap, Kinds: listeners.AllKinds}, nil, func(_ context.Context, e listeners.Event) error {
			heard.Add(1)
			latest.Store(max(latest.Load(), time.Now().UnixNano()-e.Expires))
			return nil
		})
		require.NoError(t, err)
		for from := range 3 {
			for to := range 3 {
				c.Network.Delay(membertest.IP(from), membertest.IP(to), 2*time.Millisecond)
			}
		}
		c.add()
		c.waitSafe()
		require.Less(t, heard.Load(), int64(keys), "the entries expired throughout the move")
		time.Sleep(time.Second)
		assert.EqualValues(t, keys, heard.Load())
		assert.Less(t, time.Duration(latest.Load()), 50*time.Millisecond)
	})
}

func TestACallerThatIsTheBackupWaitsForOneRoundTrip(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		const hop = 10 * time.Millisecond
		primary, backup := c.holders("k")
		c.Network.Delay(primary.host.IP, backup.host.IP, hop)
		c.Network.Delay(backup.host.IP, primary.host.IP, hop)
		start := time.Now()
		backup.put(t, "k", "v", Write{})
		assert.Equal(t, 2*hop, time.Since(start))
		assert.EqualValues(t, 1, backup.Stats().BackupEntries)

		// Its answer counts only if its copy took the change.
		time.Sleep(2 * hop)
		r := backup.replicas[partition.Of("k")]
		r.mu.Lock()
		r.drop()
		r.mu.Unlock()
		_, err := backup.Put(t.Context(), testMap, "k", nil, Write{})
		require.ErrorIs(t, err, base.ErrUnknownOutcome)
		c.waitSafe()
	})
}

func TestTombstonesAgeThroughMoves(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		stayer := c.byAge()[0]
		stayer.fill(t, 1000, 1, Write{TTL: time.Second})
		require.NoError(t, stayer.Clear(t.Context(), "other", nil))
		tombstones := func() (count int) {
			for _, n := range c.running() {
				n.replicas.each(func(r *replica) { count += r.store.Totals().Tombstones })
			}
			return count
		}
		replaceUntil := func(end time.Time) {
			for time.Now().Before(end) {
				c.leave(c.byAge()[2])
				c.add()
				c.waitSafe()
				time.Sleep(2 * time.Second)
			}
		}
		began := time.Now()
		replaceUntil(began.Add(tombstoneAge / 2))
		assert.GreaterOrEqual(t, tombstones(), 2*1000)
		replaceUntil(began.Add(tombstoneAge + 5*time.Second))
		assert.Zero(t, tombstones())
	})
}
