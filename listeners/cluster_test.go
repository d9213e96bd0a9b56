package listeners_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// inCluster runs a test on real members, with synctest's clock.
func inCluster(t *testing.T, members int, test func(*testing.T, *gridtest.Cluster), configure ...func(*grid.Config)) {
	t.Helper()
	silent := func(cfg *grid.Config) { cfg.Logger = slog.New(slog.DiscardHandler) }
	synctest.Test(t, func(t *testing.T) {
		test(t, gridtest.New(t, members, append([]func(*grid.Config){silent}, configure...)...))
	})
}

func numbers(n *grid.Node) *grid.Map[int] { return grid.MapOf[int](n, "numbers") }

// settle lets all that is on its way arrive, so that a test can say what did not.
func settle() { time.Sleep(time.Second) }

func putKeys(t *testing.T, m *grid.Map[int], count, value int) {
	t.Helper()
	entries := map[string]int{}
	for i := range count {
		entries[fmt.Sprint("k", i)] = value
	}
	require.NoError(t, m.PutAll(t.Context(), entries))
}

// A recorder keeps what a handler was given.
type recorder struct {
	mu     sync.Mutex
	events []grid.Event[int]
}

func listen(t *testing.T, m *grid.Map[int], opts ...grid.ListenOption) *recorder {
	t.Helper()
	r := &recorder{}
	_, err := m.Listen(t.Context(), r.add, opts...)
	require.NoError(t, err)
	return r
}

func (r *recorder) join(t *testing.T, n *grid.Node, group string) *grid.Subscription {
	t.Helper()
	sub, err := numbers(n).Consume(t.Context(), group, func(_ context.Context, e grid.Event[int]) error {
		r.add(e)
		return nil
	})
	require.NoError(t, err)
	return sub
}

func (r *recorder) add(e grid.Event[int]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

// take returns the events since it was last called.
func (r *recorder) take() []grid.Event[int] {
	settle()
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.events
	r.events = nil
	return events
}

func story(events []grid.Event[int]) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%v %s %d>%d", e.Kind, e.Key, e.Old, e.Value))
	}
	return lines
}

func isGap(e grid.Event[int]) bool { return e.Kind == grid.Gap }

func valuesByKey(events []grid.Event[int]) map[string][]int {
	values := map[string][]int{}
	for _, e := range events {
		values[e.Key] = append(values[e.Key], e.Value)
	}
	return values
}

func withoutRepeats(byKey map[string][]int) map[string][]int {
	for key, values := range byKey {
		byKey[key] = slices.Compact(slices.Sorted(slices.Values(values)))
	}
	return byKey
}

// countUp increments many keys until stop is called. stop returns each key's
// values from 1 to its last, which are exactly the writes that took effect.
func countUp(t *testing.T, m *grid.Map[int]) (stop func() map[string][]int) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if _, err := m.Incr(t.Context(), fmt.Sprint("k", w, "-", i%40), 1); err != nil && t.Context().Err() == nil {
					assert.ErrorIs(t, err, grid.ErrUnknownOutcome)
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	t.Cleanup(writers.Wait)
	return func() map[string][]int {
		cancel()
		writers.Wait()
		values := map[string][]int{}
		for entry, err := range m.Scan(t.Context(), "") {
			require.NoError(t, err)
			for v := range entry.Value {
				values[entry.Key] = append(values[entry.Key], v+1)
			}
		}
		require.NotEmpty(t, values)
		return values
	}
}

// replaceMembers ends members 1, 2 and 3 in turn, and adds one for each. Slow
// links keep writes, events and copies under way at the moment of each change.
func replaceMembers(c *gridtest.Cluster, end func(i int), added func(*grid.Node)) {
	for i := 1; i <= 3; i++ {
		for from := range c.Len() {
			for to := range c.Len() {
				c.Delay(from, to, time.Duration(1+(from+2*to)%4)*time.Millisecond)
			}
		}
		time.Sleep(203 * time.Millisecond)
		end(i)
		added(c.Add())
		c.WaitSafe()
	}
}

func eachWayToEnd(t *testing.T, members int, test func(t *testing.T, c *gridtest.Cluster, end func(int))) {
	t.Run("crash", func(t *testing.T) {
		inCluster(t, members, func(t *testing.T, c *gridtest.Cluster) { test(t, c, c.Crash) })
	})
	t.Run("shutdown", func(t *testing.T) {
		inCluster(t, members, func(t *testing.T, c *gridtest.Cluster) {
			test(t, c, func(i int) { require.NoError(t, c.Stop(i)) })
		})
	})
}

func TestAListenerGetsEachEventOnceWhileMembersAreReplaced(t *testing.T) {
	eachWayToEnd(t, 4, func(t *testing.T, c *gridtest.Cluster, end func(int)) {
		prompt, slow := listen(t, numbers(c.Node(0))), &recorder{}
		_, err := numbers(c.Node(0)).Listen(t.Context(), func(e grid.Event[int]) {
			time.Sleep(5 * time.Millisecond) // so that it reads from copies what their originals recorded
			slow.add(e)
		})
		require.NoError(t, err)

		stop := countUp(t, numbers(c.Node(0)))
		replaceMembers(c, end, func(*grid.Node) {})
		want := stop()

		assert.Equal(t, want, valuesByKey(prompt.take()))
		for _, values := range want {
			time.Sleep(time.Duration(len(values)) * 5 * time.Millisecond)
		}
		assert.Equal(t, want, valuesByKey(slow.take()))
	})
}

func TestAGroupGetsEachEventWhileItsMembersAreReplaced(t *testing.T) {
	eachWayToEnd(t, 4, func(t *testing.T, c *gridtest.Cluster, end func(int)) {
		group := &recorder{}
		for i := 1; i <= 3; i++ {
			group.join(t, c.Node(i), "g")
		}
		stop := countUp(t, numbers(c.Node(0)))
		replaceMembers(c, end, func(n *grid.Node) { group.join(t, n, "g") })
		want := stop()

		assert.Equal(t, want, withoutRepeats(valuesByKey(group.take())))
	})
}

func TestABrokenConnectionLosesNoEvent(t *testing.T) {
	inCluster(t, 4, func(t *testing.T, c *gridtest.Cluster) {
		listener, group := listen(t, numbers(c.Node(3))), &recorder{}
		group.join(t, c.Node(3), "g")
		c.Delay(0, 3, 100*time.Millisecond)
		stop := countUp(t, numbers(c.Node(1)))
		time.Sleep(250 * time.Millisecond)
		c.ResetConnections(0, 3)
		settle()
		c.WaitSafe()
		want := stop()

		assert.Equal(t, want, valuesByKey(listener.take()))
		assert.Equal(t, want, withoutRepeats(valuesByKey(group.take())))
	})
}

func TestAListenerOutlastsFiveSplits(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		all := []*recorder{listen(t, numbers(c.Node(0))), listen(t, numbers(c.Node(1))), listen(t, numbers(c.Node(2))), {}}
		all[3].join(t, c.Node(1), "g")
		for round := range 5 {
			alone := round % 3
			c.Split([]int{alone}, []int{(alone + 1) % 3, (alone + 2) % 3})
			time.Sleep(10 * time.Second)
			putKeys(t, numbers(c.Node(alone)), 50, -1)
			putKeys(t, numbers(c.Node((alone+1)%3)), 50, -2)
			c.Heal()
			c.WaitSafe()
			for i, r := range all {
				assert.True(t, slices.ContainsFunc(r.take(), isGap), "round %d: subscriber %d missed the other side's events silently", round, i)
			}

			putKeys(t, numbers(c.Node(0)), 500, round)
			for _, r := range all {
				events := r.take()
				require.Len(t, events, 500)
				require.Len(t, valuesByKey(events), 500)
			}
		}
	})
}

func TestEverySideHearsWhatLostAMerge(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		sides := []*recorder{listen(t, numbers(c.Node(0)), grid.Kinds(grid.Merged)), listen(t, numbers(c.Node(2)), grid.Kinds(grid.Merged))}
		c.Split([]int{0, 1}, []int{2})
		time.Sleep(10 * time.Second)
		putKeys(t, numbers(c.Node(0)), 100, 1)
		settle()
		putKeys(t, numbers(c.Node(2)), 100, 2)
		c.Heal()
		c.WaitSafe()

		var want []string
		for i := range 100 {
			want = append(want, fmt.Sprintf("Merged k%d 1>2", i))
		}
		for _, r := range sides {
			assert.ElementsMatch(t, want, story(slices.DeleteFunc(r.take(), isGap)))
		}
	})
}

func TestLosingTwoMembersAtOnceIsAGap(t *testing.T) {
	inCluster(t, 5, func(t *testing.T, c *gridtest.Cluster) {
		listener, group := listen(t, numbers(c.Node(0))), &recorder{}
		group.join(t, c.Node(0), "g")
		absent := &recorder{}
		absent.join(t, c.Node(3), "absent")
		settle()
		c.Split([]int{0, 1, 2}, []int{3, 4}) // or the backups could be restored between the crashes
		c.Crash(3)
		c.Crash(4)
		c.Heal()
		c.WaitSafe()
		assert.True(t, slices.ContainsFunc(listener.take(), isGap))
		assert.True(t, slices.ContainsFunc(group.take(), isGap))
		absent.join(t, c.Node(1), "absent")
		assert.True(t, slices.ContainsFunc(absent.take(), isGap), "a group that had no consumer at the time")

		putKeys(t, numbers(c.Node(1)), 500, 1)
		assert.Len(t, listener.take(), 500)
		assert.Len(t, group.take(), 500)
		assert.Len(t, absent.take(), 500)
	})
}
