package imap

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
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

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
)

func TestConditionsDeadlinesAndTheirEvents(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		n, ctx, start := c.running()[0], t.Context(), time.Now()
		ev := c.running()[1].listen(t)
		first, err := n.Put(ctx, testMap, "k", []byte("1"), Write{IfAbsent: true, TTL: time.Minute})
		require.NoError(t, err)
		for _, w := range []Write{{IfAbsent: true}, {IfVersion: first + 1}} {
			_, err = n.Put(ctx, testMap, "k", nil, w)
			require.ErrorIs(t, err, base.ErrConflict)
		}
		n.put(t, "k", "2", Write{IfVersion: first, KeepTTL: true, TTL: time.Hour})
		err = n.RemoveVersion(ctx, testMap, "k", first, nil)
		require.ErrorIs(t, err, base.ErrConflict)
		_, err = n.Incr(ctx, testMap, "k", 9, 0, 10, Write{})
		require.ErrorIs(t, err, base.ErrTooLarge)
		sum, err := n.Incr(ctx, testMap, "k", 1, 0, 10, Write{})
		require.NoError(t, err)
		assert.EqualValues(t, 3, sum)
		assert.Equal(t, []string{"added k >1", "updated k 1>2", "updated k 2>3"}, ev.take())

		time.Sleep(time.Until(start.Add(time.Minute - 1)))
		assert.Equal(t, "3", n.value(t, "k"))
		time.Sleep(time.Nanosecond)
		assert.Empty(t, n.value(t, "k"))
		assert.Equal(t, []string{"expired k 3>"}, ev.take())
		require.ErrorIs(t, n.SetTTL(ctx, testMap, "k", time.Second), base.ErrNotFound)

		n.put(t, "long", "v", Write{TTL: forever})
		assert.Equal(t, "v", n.value(t, "long"), "the longest TTL does not overflow")
	})
}

func TestExpiryNeedsNoReadAndOutlastsThePrimary(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		nodes, start := c.running(), time.Now()
		nodes[0].fill(t, 3000, 1, Write{TTL: 10 * time.Second})
		ev := nodes[0].listen(t)
		c.crash(nodes[1])
		time.Sleep(time.Until(start.Add(10*time.Second - 30*time.Millisecond)))
		require.Empty(t, ev.take())
		time.Sleep(30 * time.Millisecond)
		assert.Len(t, ev.take(), 3000)
		assert.Zero(t, c.stats().Bytes)
	})
}

func TestLimits(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		backup.listen(t)
		largest, longest := bytes.Repeat([]byte{1}, base.MaxValueBytes), strings.Repeat("\xff", base.MaxNameBytes)
		for range 2 {
			_, err := backup.Put(t.Context(), testMap, "k", largest, Write{})
			require.NoError(t, err)
		}
		_, err := backup.Put(t.Context(), longest, longest, nil, Write{})
		require.NoError(t, err)
		_, err = backup.Put(t.Context(), testMap, "k", append(largest, 1), Write{})
		require.ErrorIs(t, err, base.ErrTooLarge)
		_, err = backup.Get(t.Context(), testMap, longest+"x")
		require.ErrorIs(t, err, base.ErrTooLarge)
		_, err = backup.Len(t.Context(), longest+"x")
		require.ErrorIs(t, err, base.ErrTooLarge)
		c.crash(primary)
		assert.True(t, bytes.Equal(largest, backup.contents(t)["k"].Value))
		status, err := backup.Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, longest, status.Maps[1].Name)
	})
}

func TestAtMaxBytesOnlyGrowthIsRefused(t *testing.T) {
	const maxBytes = 1 << 20
	var members int
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		roomy, small := c.running()[0], c.running()[1]
		var err error
		value := make([]byte, 4000)
		for i := 0; err == nil || i < 2000; i++ {
			_, err = roomy.Put(t.Context(), testMap, strconv.Itoa(i), value, Write{})
		}
		require.ErrorIs(t, err, base.ErrFull)
		assert.InDelta(t, maxBytes, small.Stats().Bytes, maxBytes/7, "backups fill a member no further")
		roomy.put(t, "0", "shorter", Write{})
		assert.Equal(t, "shorter", small.value(t, "0"))
		require.NoError(t, roomy.Clear(t.Context(), testMap, nil))
		roomy.fill(t, 100, 4000, Write{})
	}, func(cfg *Config) {
		if members++; members == 2 {
			cfg.MaxBytes = maxBytes
		}
	})
}

func TestTheLeastRecentlyUsedAreEvicted(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		n := c.running()[0]
		n.put(t, "favourite", "v", Write{})
		for i := range 600 {
			n.put(t, strconv.Itoa(i), "v", Write{})
			require.Equal(t, "v", n.value(t, "favourite"))
		}
		time.Sleep(10 * time.Millisecond)
		left := n.contents(t)
		assert.InDelta(t, 90, len(left), 3)
		assert.Contains(t, left, "favourite")
		assert.Contains(t, left, "599")
		for i := range 400 {
			assert.NotContains(t, left, strconv.Itoa(i))
		}
		assert.EqualValues(t, len(left), c.stats().BackupEntries)
	}, withPolicy(MapConfig{MaxEntries: 90}))
}

func TestOneLoadAtATimeEvenThroughFailover(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		primary, _ := c.holders("k")
		var loads atomic.Int32
		var callers sync.WaitGroup
		for i := range 12 {
			if n := c.running()[i%3]; n != primary {
				callers.Go(func() {
					value, err := n.GetOrLoad(t.Context(), testMap, "k", 0, func(context.Context) ([]byte, error) {
						loads.Add(1)
						time.Sleep(claimLease + 2*time.Second)
						return []byte("v"), nil
					})
					assert.NoError(t, err)
					assert.Equal(t, "v", string(value))
				})
			}
		}
		time.Sleep(time.Second)
		c.crash(primary)
		callers.Wait()
		assert.EqualValues(t, 1, loads.Load())
	})
}

func TestAChangeDuringALoadWins(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		loader, other := c.running()[0], c.running()[1]
		for key, change := range map[string]func(){
			"removed": func() { other.remove(t, "removed") },
			"cleared": func() { require.NoError(t, other.Clear(t.Context(), testMap, nil)) },
			"brief":   func() { other.put(t, "brief", "v", Write{TTL: time.Second}) },
		} {
			value, err := loader.GetOrLoad(t.Context(), testMap, key, 0, func(context.Context) ([]byte, error) {
				change()
				time.Sleep(tombstoneAge + 2*time.Second)
				return []byte("stale"), nil
			})
			require.NoError(t, err)
			assert.Equal(t, "stale", string(value))
			assert.Empty(t, other.value(t, key), key)
		}
	})
}

func TestAFailedLoadLetsTheNextOneStart(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		first, next := c.running()[0], c.running()[1]
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for i, fail := range []func(){func() {}, func() { panic("in the loader") }, cancel, func() { c.crash(first) }} {
			key, start := strconv.Itoa(i), time.Now()
			func() {
				defer func() { _ = recover() }()
				_, _ = first.GetOrLoad([]context.Context{ctx, t.Context()}[i/3], testMap, key, 0, func(context.Context) ([]byte, error) {
					fail()
					return nil, errors.New("no luck")
				})
			}()
			_, err := next.GetOrLoad(t.Context(), testMap, key, 0, func(context.Context) ([]byte, error) { return []byte("v"), nil })
			require.NoError(t, err)
			assert.Equal(t, "v", next.value(t, key))
			assert.Less(t, time.Since(start), time.Second, "failure %d", i)
		}
	})
}

func TestABatchThatMeetsAFailoverIsSentAgainTogether(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		nodes := c.running()
		keys := nodes[0].fill(t, batchWindow, 1, Write{})
		c.slow(3)
		c.crash(nodes[1])
		start := time.Now()
		entries, err := nodes[0].GetAll(t.Context(), testMap, keys)
		require.NoError(t, err)
		assert.Len(t, entries, len(keys))
		assert.Less(t, time.Since(start), 100*time.Millisecond)
	})
}

func TestABatchThatIsGettingThroughDoesNotGiveUp(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		c.Network.Delay(primary.host.IP, backup.host.IP, 2*time.Second)
		start := time.Now()
		var callers sync.WaitGroup
		for range maxBacklog/windowBytes + 1 { // the last finds the backup's stream full
			callers.Go(func() { assert.NoError(t, putCopies(t, primary, windowBytes/batchBytes, batchBytes)) })
			synctest.Wait()
		}
		callers.Wait()
		assert.Greater(t, time.Since(start), 2*base.Patience)
	})
}

func TestALargeBatchStaysWithinWhatTheBackupTakes(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		c.Network.Delay(primary.host.IP, backup.host.IP, time.Millisecond)
		var caller sync.WaitGroup
		caller.Go(func() { assert.NoError(t, putCopies(t, primary, 2*maxBacklog/batchBytes, batchBytes)) })
		synctest.Wait()
		assert.False(t, primary.member.streams.to(backup.member.self).congested())
		caller.Wait()
	})
}

func putCopies(t *testing.T, n *node, count, size int) error {
	t.Helper()
	return n.PutAll(t.Context(), testMap, slices.Repeat([]string{"k"}, count), slices.Repeat([][]byte{make([]byte, size)}, count), Write{})
}

func TestACallGivesUpOnAnOwnerThatStaysBusy(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("key0")
		primary.replicas[partition.Of("key0")].lead(func(r *replica) { r.pausing = true })
		// In every window, among keys that succeed.
		keys := slices.Repeat([]string{"key0", "key1"}, batchWindow)
		start := time.Now()
		_, err := backup.GetAll(t.Context(), testMap, keys)
		require.ErrorIs(t, err, base.ErrUnavailable)
		assert.InDelta(t, base.Patience, time.Since(start), float64(100*time.Millisecond))
	})
}

func TestAGridOfOneIsSafeAtOnce(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		start := time.Now()
		c.crash(c.running()[0])
		c.waitSafe()
		assert.Less(t, time.Since(start), 200*time.Millisecond)
	})
}

func TestAMemberWithOtherLimitsIsWarnedOfOnce(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		c.configure = append(c.configure, withPolicy(MapConfig{TTL: time.Minute}))
		c.add()
		c.waitSafe()
	}, func(cfg *Config) { cfg.Logger = logger })
	assert.Equal(t, 1, strings.Count(log.String(), "\n"))
	assert.Contains(t, log.String(), "Config.Maps differs")
}
