package imap

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func (n *node) remove(t *testing.T, key string) {
	t.Helper()
	_, err := n.Remove(t.Context(), testMap, key)
	require.NoError(t, err)
}

func TestSidesOfASplitServeAndMerge(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		left, right := c.holders("both")
		left.put(t, "removed", "v", Write{})
		left.put(t, "expired", "v", Write{})
		left.put(t, "extended", "v", Write{TTL: 20 * time.Second})
		c.split([]*node{left}, []*node{right})
		c.waitSafe(left)
		c.waitSafe(right)
		ev := left.listen(t)

		left.put(t, "both", "early", Write{})
		right.put(t, "unseen", "v", Write{})
		time.Sleep(time.Millisecond)
		right.put(t, "both", "late", Write{})
		right.put(t, "only", "v", Write{})
		left.remove(t, "unseen")
		right.remove(t, "removed")
		require.NoError(t, left.SetTTL(t.Context(), testMap, "expired", time.Second))
		require.NoError(t, right.SetTTL(t.Context(), testMap, "extended", time.Hour))
		time.Sleep(2 * tombstoneAge)
		ev.take()

		c.Heal()
		c.waitSafe()
		assert.Contains(t, ev.take(), "merged both early>late")
		c.crash(left) // the backups have the merge too
		values := map[string]string{}
		for key, entry := range right.contents(t) {
			values[key] = string(entry.Value)
		}
		assert.Equal(t, map[string]string{"both": "late", "only": "v", "extended": "v"}, values)

		time.Sleep(tombstoneAge + time.Second)
		assert.Zero(t, c.stats().Tombstones, "nobody is left who could return")
	})
}

func TestRandomSplitsEndWithEachKeysLatestWrite(t *testing.T) {
	eachSeed(t, 5, func(t *testing.T, c *cluster, dice *rand.Rand) {
		c.slow(5)
		nodes, want := c.running(), map[string]string{}
		write := func(count int) {
			for range count {
				n, key, value := nodes[dice.IntN(len(nodes))], strconv.Itoa(dice.IntN(200)), strconv.Itoa(dice.Int())
				if time.Sleep(time.Millisecond); dice.IntN(4) == 0 {
					n.remove(t, key)
					delete(want, key)
				} else {
					n.put(t, key, value, Write{})
					want[key] = value
				}
			}
		}
		for range 2 {
			write(100)
			dice.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
			cut := 1 + dice.IntN(2)
			sides := [][]*node{nodes[:cut], nodes[cut:3], nodes[3:]}
			c.split(sides...)
			for _, side := range sides {
				c.waitSafe(side...)
			}
			write(150)
			c.Heal()
			c.slow(5)
			c.waitSafe()
			got := map[string]string{}
			for key, entry := range nodes[0].contents(t) {
				got[key] = string(entry.Value)
			}
			require.Equal(t, want, got)
		}
	})
}

func TestWhenOneLinkStaysDownBothEndsServeAndMerge(t *testing.T) {
	for _, ends := range [][2]int{{0, 1}, {0, 2}, {1, 2}} {
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			nodes := c.byAge()
			older, younger := nodes[ends[0]], nodes[ends[1]]
			c.Network.Block(older.host.IP, younger.host.IP)
			time.Sleep(15 * time.Second)
			assert.Len(t, older.member.table.Load().Members, 2)
			assert.Len(t, younger.member.table.Load().Members, 1)
			epoch := older.member.table.Load().Epoch
			time.Sleep(10 * time.Second)
			assert.Equal(t, epoch, older.member.table.Load().Epoch, "the table is at rest")
			status, err := nodes[3-ends[0]-ends[1]].Status(t.Context())
			require.NoError(t, err)
			assert.False(t, status.Safe)
			older.fill(t, 300, 1, Write{})
			younger.put(t, "apart", "v", Write{})

			c.Heal()
			c.waitSafe()
			assert.Len(t, younger.contents(t), 301)
		})
	}
}

func TestMinMembersRefusesTheSmallSide(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		alone, _ := c.holders("k")
		others := c.others(alone)
		c.split([]*node{alone}, others)
		_, err := alone.Put(t.Context(), testMap, "k", []byte("unconfirmed"), Write{})
		require.ErrorIs(t, err, base.ErrUnknownOutcome, "it began before the split was noticed")
		c.waitSafe(alone)
		_, err = alone.Get(t.Context(), testMap, "k")
		require.ErrorIs(t, err, base.ErrUnavailable)
		require.ErrorContains(t, err, "MinMembers")
		_, err = alone.Put(t.Context(), "other", "k", nil, Write{})
		require.NoError(t, err)
		others[0].put(t, "k", "v", Write{})
		c.Heal()
		c.waitSafe()
		assert.Equal(t, "v", alone.value(t, "k"))
	}, withPolicy(MapConfig{MinMembers: 2}))
}

// A jump of the clock is what a member sees of a pause.
func TestAfterAPauseAMemberChecksItsTableBeforeItAnswers(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		primary.put(t, "k", "v", Write{})
		c.split([]*node{primary}, []*node{backup})
		require.Equal(t, "v", primary.value(t, "k"))
		primary.clock.Add(int64(time.Minute))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := primary.Get(ctx, testMap, "k")
		require.ErrorIs(t, err, base.ErrUnavailable)
		c.Heal()
		require.Equal(t, "v", primary.value(t, "k"))
	})
}

func TestCallsOfAMemberThatNeverJoinsGiveUp(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		nodes := c.running()
		for _, n := range nodes {
			c.crash(n)
		}
		lonely, start := c.add(), time.Now()
		_, err := lonely.GetAll(t.Context(), testMap, make([]string, 3*batchWindow))
		require.ErrorIs(t, err, base.ErrUnavailable)
		require.ErrorContains(t, err, "has not joined")
		assert.InDelta(t, base.Patience, time.Since(start), float64(100*time.Millisecond))

		var waiting sync.WaitGroup
		waiting.Go(func() { _, err = lonely.Put(t.Context(), testMap, "k", nil, Write{}) })
		time.Sleep(time.Second)
		lonely.Close()
		waiting.Wait()
		require.ErrorIs(t, err, base.ErrClosed)
	})
}

func TestAWriteOnASideWithASlowClockAndNoCopyBeatsWhatCameBefore(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		third := c.others(primary, backup)[0]
		third.clock.Store(-int64(time.Hour))
		primary.put(t, "k", "before", Write{})
		time.Sleep(time.Second)
		primary.fill(t, 30, 1, Write{})
		c.split([]*node{primary, backup}, []*node{third})
		c.waitSafe(third)
		third.put(t, "k", "after", Write{})
		c.Heal()
		c.waitSafe()
		assert.Equal(t, "after", primary.value(t, "k"))
	})
}

func TestABusyMapDoesNotCrowdOutAnothersTombstones(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		nodes := c.running()
		nodes[0].put(t, "k", "v", Write{})
		c.split(nodes[:1], nodes[1:])
		c.waitSafe(nodes[0])
		nodes[0].remove(t, "k")
		for i := range 6000 {
			_, err := nodes[0].Remove(t.Context(), "busy", fmt.Sprintf("%01000d", i))
			require.NoError(t, err)
		}
		time.Sleep(2 * upkeepEvery)
		assert.Less(t, nodes[0].Stats().Tombstones, int64(minTombstoneBytes/1000))
		c.Heal()
		c.waitSafe()
		assert.Empty(t, nodes[1].value(t, "k"))
	}, func(cfg *Config) { cfg.MaxBytes = 1 << 20 })
}

func TestAClearOnEitherSideRemovesWhatCameBeforeItOnBoth(t *testing.T) {
	for _, clearing := range []int{0, 1} {
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			nodes := c.running()
			c.split(nodes[:1], nodes[1:])
			c.waitSafe(nodes[0])
			c.waitSafe(nodes[1:]...)
			nodes[1-clearing].fill(t, 600, 1, Write{})
			time.Sleep(time.Second)
			require.NoError(t, nodes[clearing].Clear(t.Context(), testMap, nil))
			time.Sleep(time.Second)
			nodes[0].put(t, "key1", "later", Write{})
			nodes[1].put(t, "key2", "later", Write{})
			c.Heal()
			c.waitSafe()
			assert.ElementsMatch(t, []string{"key1", "key2"}, slices.Collect(maps.Keys(nodes[2].contents(t))))
			time.Sleep(tombstoneAge + time.Second)
			assert.Zero(t, c.stats().Tombstones)
		})
	}
}

func TestAnEntryIdlesOutOfASplitGridOnlyIfNeitherSideReadsIt(t *testing.T) {
	const maxIdle, keys = 20 * time.Second, 300
	for name, reading := range map[string]int{"read on the small side": 0, "read on the large side": 1} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				nodes := c.running()
				reader := nodes[reading]
				nodes[0].fill(t, keys, 1, Write{})
				time.Sleep(maxIdle / 2)
				c.split(nodes[:1], nodes[1:])
				c.waitSafe(nodes[0])
				c.waitSafe(nodes[1:]...)
				read := slices.Collect(maps.Keys(reader.contents(t)))
				read = read[:len(read)/2]
				for range 25 {
					_, err := reader.GetAll(t.Context(), testMap, read)
					require.NoError(t, err)
					time.Sleep(time.Second)
				}
				c.Heal()
				for len(reader.member.table.Load().Members) < len(nodes) {
					time.Sleep(time.Millisecond)
				}
				c.add() // so that partitions are to change hands before they are merged
				c.waitSafe()
				left := nodes[2].contents(t)
				require.Len(t, left, len(read))
				assert.ElementsMatch(t, read, slices.Collect(maps.Keys(left)))
			}, withPolicy(MapConfig{MaxIdle: maxIdle}))
		})
	}
}

func TestAnUnreadCopyDoesNotBringBackAnEntryThatIdledOut(t *testing.T) {
	const maxIdle = 20 * time.Second
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		nodes := c.running()
		keys := nodes[0].fill(t, 300, 1, Write{})
		_, err := nodes[0].GetAll(t.Context(), testMap, keys)
		require.NoError(t, err)
		time.Sleep(maxIdle / 2)
		c.split(nodes[:1], nodes[1:])
		time.Sleep(maxIdle/2 + time.Second)
		require.NotEmpty(t, nodes[0].contents(t), "the backups that it promoted allow for reads that they were not told of")
		c.Heal()
		c.waitSafe()
		assert.Empty(t, nodes[0].contents(t))
	}, withPolicy(MapConfig{MaxIdle: maxIdle}))
}

func TestAKeyThatOnceReleasedALockStillGetsItsLatestWrite(t *testing.T) {
	for _, latest := range []string{"after", ""} {
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			primary, backup := c.holders("k")
			third := c.others(primary, backup)[0]
			grant := Bound{"k", Binding{Lock: "lock", Fence: 7}}
			require.NoError(t, primary.RemoveBound(t.Context(), testMap, []Bound{grant}))
			primary.put(t, "k", "before", Write{})
			c.split([]*node{primary, backup}, []*node{third})
			c.waitSafe(third)
			if latest == "" {
				third.remove(t, "k")
			} else {
				third.put(t, "k", latest, Write{})
			}
			c.Heal()
			c.waitSafe()
			assert.Equal(t, latest, primary.value(t, "k"))

			require.NoError(t, primary.PutBound(t.Context(), testMap, []BoundWrite{{Bound: grant, Value: []byte("late"), TTL: time.Hour}}))
			assert.Equal(t, latest, primary.value(t, "k"), "the grant that ended is still barred")
		})
	}
}
