package listeners_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestEveryMemberHearsEveryChange(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), numbers(c.Node(0))
		require.NoError(t, m.Put(ctx, "earlier", 1))
		all := []*recorder{listen(t, m), listen(t, numbers(c.Node(1))), listen(t, numbers(c.Node(2)))}

		require.NoError(t, c.Node(0).Map("other").Put(ctx, "a", 1))
		require.NoError(t, m.Put(ctx, "a", 1))
		require.NoError(t, m.Put(ctx, "a", 2))
		require.ErrorIs(t, m.Put(ctx, "a", 9, grid.IfAbsent()), grid.ErrConflict)
		for range 2 {
			_, err := m.Remove(ctx, "a")
			require.NoError(t, err)
		}
		require.NoError(t, m.PutTTL(ctx, "a", 3, 100*time.Millisecond))
		entry, err := m.Entry(ctx, "a")
		require.NoError(t, err)

		for _, r := range all {
			events := r.take()
			require.Equal(t, []string{"Added a 0>1", "Updated a 1>2", "Removed a 2>0", "Added a 0>3", "Expired a 3>0"}, story(events))
			assert.Equal(t, entry.Version, events[3].Version)
			assert.WithinDuration(t, entry.Expires, events[3].Expires, 0)
			assert.True(t, events[3].Exists)
			assert.False(t, events[4].Exists)
			assert.Zero(t, events[0].Expires)
		}
	})
}

func TestAnEvictionCarriesTheOldValue(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		m := numbers(c.Node(0))
		r := listen(t, m, grid.Kinds(grid.Evicted))
		putKeys(t, m, 2000, 7)
		events := r.take()
		left, err := m.Len(t.Context())
		require.NoError(t, err)
		require.Len(t, events, 2000-left)
		assert.Equal(t, 7, events[0].Old)
	}, func(cfg *grid.Config) { cfg.Maps = map[string]grid.MapConfig{"numbers": {MaxEntries: 500}} })
}

func TestPrefixAndKindsChooseEvents(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		m := numbers(c.Node(0))
		r := listen(t, m, grid.Prefix("k10"), grid.Kinds(grid.Updated), grid.Kinds(grid.Removed))
		putKeys(t, m, 101, 1)
		putKeys(t, m, 101, 2)
		require.NoError(t, m.Clear(t.Context()))
		assert.ElementsMatch(t, []string{"Updated k10 1>2", "Removed k10 2>0", "Updated k100 1>2", "Removed k100 2>0"}, story(r.take()))
	})
}

func TestManyUnreadKeysExpireOnTime(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const keys, ttl = 100_000, 5 * time.Second
		ctx, m := t.Context(), numbers(c.Node(0))
		var expired, wrong atomic.Int64
		_, err := numbers(c.Node(1)).Listen(ctx, func(e grid.Event[int]) {
			expired.Add(1)
			if late := time.Since(e.Expires); late < 0 || late > 50*time.Millisecond || e.Key != fmt.Sprint(e.Old) {
				wrong.Add(1)
			}
		}, grid.Kinds(grid.Expired))
		require.NoError(t, err)
		for batch := range 10 {
			entries := map[string]int{}
			for i := batch; i < keys; i += 10 {
				entries[fmt.Sprint(i)] = i
			}
			require.NoError(t, m.PutAll(ctx, entries, grid.TTLIfNew(ttl)))
			time.Sleep(99 * time.Millisecond)
		}

		for range 600 {
			brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			require.NoError(t, m.Put(brief, "other", 1))
			cancel()
			time.Sleep(10 * time.Millisecond)
		}
		assert.EqualValues(t, keys, expired.Load())
		assert.Zero(t, wrong.Load(), "events that were early, late or without their value")
	})
}

func TestACrowdOfListenersHearsEverythingOnTime(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		const listeners, keys = 250, 100
		var onTime atomic.Int64
		for i := range listeners {
			_, err := numbers(c.Node(i%3)).Listen(t.Context(), func(e grid.Event[int]) {
				if time.Since(e.Expires) <= 50*time.Millisecond {
					onTime.Add(1)
				}
			}, grid.Kinds(grid.Expired))
			require.NoError(t, err)
		}
		for i := range keys {
			require.NoError(t, numbers(c.Node(0)).PutTTL(t.Context(), fmt.Sprint(i), i, time.Duration(100+i)*time.Millisecond))
		}
		settle()
		assert.EqualValues(t, listeners*keys, onTime.Load())
	})
}

func TestASlowListenerHoldsUpNobodyAndGetsAGap(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), grid.MapOf[[]byte](c.Node(0), "blobs")
		var prompt, slow, gaps atomic.Int64
		stuck := make(chan struct{})
		_, err := m.Listen(ctx, func(e grid.Event[[]byte]) {
			if <-stuck; e.Kind == grid.Gap {
				gaps.Add(1)
			} else {
				slow.Add(1)
			}
		})
		require.NoError(t, err)
		_, err = m.Listen(ctx, func(e grid.Event[[]byte]) { prompt.Add(int64(len(e.Value) >> 20)) })
		require.NoError(t, err)
		quiet := &recorder{}
		require.NoError(t, quiet.join(t, c.Node(0), "g").Close())
		putKeys(t, numbers(c.Node(0)), 100, 1)

		for range 50 {
			require.NoError(t, m.Put(ctx, "k", make([]byte, 1<<20)))
			time.Sleep(time.Millisecond)
		}
		assert.EqualValues(t, 50, prompt.Load())
		close(stuck)
		settle()
		assert.EqualValues(t, 1, gaps.Load())

		before := slow.Load()
		require.NoError(t, m.Put(ctx, "k", nil))
		settle()
		assert.Equal(t, before+1, slow.Load())
		quiet.join(t, c.Node(0), "g")
		assert.Len(t, quiet.take(), 100, "the busy map pushed out another's events")
	})
}

func TestAListenerMayCallTheGrid(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), numbers(c.Node(0))
		_, err := m.Listen(ctx, func(e grid.Event[int]) {
			if e.Value < 5 {
				assert.NoError(t, c.Node(0).FencedLock(e.Key).Do(ctx, func(ctx context.Context, _ grid.Fence) error {
					return m.Put(ctx, e.Key, e.Value+1)
				}))
			}
		})
		require.NoError(t, err)
		r := listen(t, m, grid.Prefix("k7"))
		putKeys(t, m, 10, 1)
		settle()
		assert.Equal(t, map[string][]int{"k7": {1, 2, 3, 4, 5}}, valuesByKey(r.take()))
	})
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

func TestAListenerThatPanicsIsLoggedAndGoesOn(t *testing.T) {
	var book logBook
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		r := &recorder{}
		_, err := numbers(c.Node(0)).Listen(t.Context(), func(e grid.Event[int]) {
			r.add(e)
			panic("out of tea")
		})
		require.NoError(t, err)
		putKeys(t, numbers(c.Node(0)), 100, 1)
		assert.Len(t, r.take(), 100)
		assert.Equal(t, 1, book.count("out of tea"))
	}, func(cfg *grid.Config) { cfg.Logger = slog.New(slog.NewTextHandler(&book, nil)) })
}

func TestAValueOfAnotherTypeArrivesWithAnError(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		r := listen(t, numbers(c.Node(0)))
		require.NoError(t, c.Node(0).Map("numbers").Put(t.Context(), "odd", "text"))
		events := r.take()
		require.Len(t, events, 1)
		assert.ErrorContains(t, events[0].Err, `"odd"`)
	})
}

func TestASubscriptionEnds(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		r, m := &recorder{}, numbers(c.Node(0))
		ctx, cancel := context.WithCancel(t.Context())
		byContext, err := m.Listen(ctx, r.add)
		require.NoError(t, err)
		byNode, err := numbers(c.Node(2)).Listen(t.Context(), r.add)
		require.NoError(t, err)
		self := make(chan *grid.Subscription, 1)
		byHandler, err := m.Listen(t.Context(), func(e grid.Event[int]) {
			r.add(e)
			assert.NoError(t, (<-self).Close())
		})
		require.NoError(t, err)
		self <- byHandler

		cancel()
		require.NoError(t, c.Stop(2))
		putKeys(t, m, 100, 1)
		for _, sub := range []*grid.Subscription{byContext, byNode, byHandler} {
			<-sub.Done()
		}
		assert.Len(t, r.take(), 1)
		_, err = numbers(c.Node(2)).Listen(t.Context(), r.add)
		assert.ErrorIs(t, err, grid.ErrClosed)
	})
}

func TestListenGivesUpOnAMemberThatCannotJoin(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		c.Split([]int{0, 1}, []int{2})
		m, start := numbers(c.Restart(2)), time.Now()
		_, err := m.Listen(t.Context(), func(grid.Event[int]) {})
		require.ErrorIs(t, err, grid.ErrUnavailable)
		assert.Equal(t, 15*time.Second, time.Since(start))

		time.AfterFunc(time.Second, c.Heal)
		r := listen(t, m)
		c.WaitSafe()
		putKeys(t, m, 100, 1)
		assert.Len(t, r.take(), 100)
	})
}

func TestRecordingStopsAfterTheLastSubscription(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		journaled := func() int64 {
			return c.Node(0).Stats().Listeners.JournalBytes + c.Node(1).Stats().Listeners.JournalBytes
		}
		sub, err := numbers(c.Node(0)).Listen(t.Context(), func(grid.Event[int]) {})
		require.NoError(t, err)
		time.Sleep(100 * time.Second)
		require.Positive(t, journaled())

		require.NoError(t, sub.Close())
		time.Sleep(90 * time.Second)
		putKeys(t, numbers(c.Node(0)), 100, 1)
		assert.Zero(t, journaled())
	})
}

func TestABadSubscriptionIsRefused(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), numbers(c.Node(0))
		hear, handle := func(grid.Event[int]) {}, func(context.Context, grid.Event[int]) error { return nil }
		failure := func(_ *grid.Subscription, err error) error { return err }
		long := strings.Repeat("x", 1025)

		assert.ErrorContains(t, failure(m.Listen(ctx, nil)), "handler is nil")
		assert.ErrorContains(t, failure(m.Listen(ctx, hear, grid.Kinds())), "one or more kinds")
		assert.ErrorContains(t, failure(m.Listen(ctx, hear, grid.Kinds(42))), "EventKind(42)")
		assert.ErrorContains(t, failure(m.Consume(ctx, "", handle)), "needs a name")
		assert.ErrorContains(t, failure(m.Consume(ctx, "g", handle, grid.Existing())), "Existing is for Listen")
		assert.ErrorIs(t, failure(m.Consume(ctx, long, handle)), grid.ErrTooLarge)
		assert.ErrorIs(t, failure(m.Listen(ctx, hear, grid.Prefix(long))), grid.ErrTooLarge)
	})
}

// replay is the live view that the events build.
func replay(events []grid.Event[int]) map[string]int {
	view := map[string]int{}
	for _, e := range events {
		switch {
		case e.Kind == grid.Gap:
			clear(view)
		case e.Exists:
			view[e.Key] = e.Value
		default:
			delete(view, e.Key)
		}
	}
	return view
}

func TestExistingEntriesJoinUpWithLaterEvents(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		stop := countUp(t, numbers(c.Node(0)))
		settle()
		r := &recorder{}
		_, err := numbers(c.Node(1)).Listen(t.Context(), func(e grid.Event[int]) {
			time.Sleep(time.Millisecond) // writes go on during the scan
			r.add(e)
		}, grid.Existing())
		require.NoError(t, err)
		settle()
		want := stop()

		got := valuesByKey(r.take())
		require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
		for key, values := range got {
			require.Equal(t, want[key][values[0]-1:], values, "%s skipped or repeated a value", key)
		}
	})
}

func TestALiveViewIsRightAfterASplit(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, here, there := t.Context(), numbers(c.Node(0)), numbers(c.Node(2))
		putKeys(t, here, 300, 1)
		views := []*recorder{listen(t, here, grid.Existing()), listen(t, there, grid.Existing())}
		c.Split([]int{0, 1}, []int{2})
		time.Sleep(10 * time.Second)
		putKeys(t, here, 100, 2)
		settle()
		putKeys(t, there, 50, 3)
		for i := 75; i < 150; i++ {
			_, err := there.Remove(ctx, fmt.Sprint("k", i))
			require.NoError(t, err)
		}
		c.Heal()
		c.WaitSafe()

		want := map[string]int{}
		for entry, err := range here.Scan(ctx, "") {
			require.NoError(t, err)
			want[entry.Key] = entry.Value
		}
		require.Len(t, want, 225)
		for _, r := range views {
			assert.Equal(t, want, replay(r.take()))
		}
	})
}
