package imap

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func seat(fence base.Fence, renewal uint64, value string) BoundWrite {
	return BoundWrite{Bound: Bound{"7", Binding{"seat:7", fence, renewal}}, Value: []byte(value), TTL: time.Minute}
}

func (n *node) bind(t *testing.T, w BoundWrite) {
	t.Helper()
	require.NoError(t, n.PutBound(t.Context(), testMap, []BoundWrite{w}))
}

func TestBoundWritesGoByRankNotByArrival(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		n, ctx := c.running()[0], t.Context()
		ev := n.listen(t)
		n.bind(t, seat(5, 1, "ann"))
		n.bind(t, seat(5, 1, "repeat"))
		n.bind(t, seat(4, 9, "late"))
		require.NoError(t, n.RemoveBound(ctx, testMap, []Bound{seat(4, 0, "").Bound}))

		stale, foreign := seat(4, 0, ""), seat(6, 0, "")
		stale.Strict, foreign.Strict, foreign.Lock = true, true, "another"
		require.ErrorIs(t, n.PutBound(ctx, testMap, []BoundWrite{stale}), base.ErrConflict)
		require.ErrorIs(t, n.PutBound(ctx, testMap, []BoundWrite{foreign}), base.ErrLocked)
		_, err := n.Put(ctx, testMap, "7", nil, Write{})
		require.ErrorIs(t, err, base.ErrLocked)
		n.put(t, "7", "anna", Write{KeepTTL: true})
		var met *BoundError
		_, err = n.Remove(ctx, testMap, "7")
		require.ErrorAs(t, err, &met)
		assert.Equal(t, seat(5, 1, "").Bound, met.Bound)

		require.NoError(t, n.Clear(ctx, testMap, func(ctx context.Context, bound []Bound) error { return n.RemoveBound(ctx, testMap, bound) }))
		n.bind(t, seat(5, 2, "late"))
		n.put(t, "7", "plain", Write{})
		n.bind(t, seat(5, 3, "late"))
		require.NoError(t, n.RemoveBound(ctx, testMap, []Bound{seat(6, 0, "").Bound}))
		assert.Equal(t, []string{"added 7 >ann", "updated 7 ann>anna", "removed 7 anna>", "added 7 >plain"}, ev.take())
	})
}

func TestADueBoundEntryWaitsForItsLock(t *testing.T) {
	var left atomic.Int64 // negative: no quorum
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		n := c.running()[0]
		n.bind(t, seat(5, 0, "ann"))
		ev := n.listen(t)

		left.Store(int64(10 * time.Second))
		time.Sleep(time.Minute)
		assert.Equal(t, "ann", n.value(t, "7"), "the lock had time left")

		left.Store(-1)
		time.Sleep(15 * time.Second)
		assert.Empty(t, n.value(t, "7"))
		count, err := n.Len(t.Context(), testMap)
		require.NoError(t, err)
		assert.Zero(t, count)
		assert.Empty(t, ev.take(), "Expired says that the lock is free")

		n.bind(t, seat(6, 0, "bob"))
		assert.Equal(t, []string{"expired 7 ann>", "added 7 >bob"}, ev.take())
		time.Sleep(65 * time.Second)
		left.Store(0)
		time.Sleep(dueAgain)
		assert.Equal(t, []string{"expired 7 bob>"}, ev.take())
	}, func(cfg *Config) {
		cfg.Due = func(context.Context, []Binding) ([]time.Duration, error) {
			if time.Sleep(5 * time.Millisecond); left.Load() < 0 {
				return nil, base.ErrUnavailable
			}
			return []time.Duration{time.Duration(left.Load())}, nil
		}
	})
}

func TestALateVerdictLeavesARenewedEntry(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		n := c.running()[0]
		n.bind(t, seat(5, 0, "ann"))
		time.Sleep(time.Minute + 100*time.Millisecond)
		n.bind(t, seat(5, 1, "ann"))
		time.Sleep(time.Second)
		assert.Equal(t, "ann", n.value(t, "7"))
	}, func(cfg *Config) {
		cfg.Due = func(context.Context, []Binding) ([]time.Duration, error) {
			time.Sleep(500 * time.Millisecond)
			return []time.Duration{0}, nil
		}
	})
}

func TestInAMergeABoundEntryBeatsALaterPlainWrite(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		nodes := c.running()
		c.split(nodes[:1], nodes[1:])
		c.waitSafe(nodes[0])
		nodes[0].bind(t, seat(5, 0, "ann"))
		time.Sleep(time.Second)
		nodes[1].put(t, "7", "plain", Write{})
		c.Heal()
		c.waitSafe()
		assert.Equal(t, "ann", nodes[1].value(t, "7"))
	})
}

func TestPlainEntriesExpireOnTimeBehindBoundOnesThatGetNoVerdict(t *testing.T) {
	const bound = 6 * maxDueBatch
	var quorum atomic.Bool
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.leave(c.running()[1])
		c.waitSafe()
		n := c.running()[0]
		writes := make([]BoundWrite, bound)
		for i := range writes {
			writes[i] = seat(5, 0, "ann")
			writes[i].Key = strconv.Itoa(i)
		}
		require.NoError(t, n.PutBound(t.Context(), testMap, writes))
		n.put(t, "plain", "v", Write{TTL: time.Minute + 100*time.Millisecond})
		time.Sleep(time.Minute + 150*time.Millisecond)
		assert.EqualValues(t, 1, n.Stats().Expired)

		time.Sleep(10 * time.Second)
		quorum.Store(true)
		time.Sleep(dueTimeout + dueAgain)
		assert.EqualValues(t, 1+bound, n.Stats().Expired)
	}, func(cfg *Config) {
		cfg.Due = func(ctx context.Context, due []Binding) ([]time.Duration, error) {
			if !quorum.Load() {
				<-ctx.Done()
			}
			return make([]time.Duration, len(due)), ctx.Err()
		}
	})
}
