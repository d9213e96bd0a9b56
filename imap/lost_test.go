package imap

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/partition"
)

func keyIn(p int) string {
	for i := 0; ; i++ {
		if key := strconv.Itoa(i); partition.Of(key) == p {
			return key
		}
	}
}

// awaitCopy waits for a copy that matches, and returns its member and partition.
func (c *cluster) awaitCopy(matches func(*replica) bool) (*node, int) {
	for start := time.Now(); ; time.Sleep(200 * time.Microsecond) {
		require.Less(c.t, time.Since(start), 10*time.Second)
		for _, n := range c.running() {
			for p, r := range n.replicas {
				r.mu.Lock()
				found := matches(r)
				if r.mu.Unlock(); found {
					return n, p
				}
			}
		}
	}
}

// Each story leaves a member with an old copy of a partition, which the members of a pair go on without.
var oldCopies = map[string]func(c *cluster) (old *node, p int, pair partition.Pair){
	"a backup that a move has let go": func(c *cluster) (*node, int, partition.Pair) {
		c.slow(5)
		c.add()
		var want partition.Pair
		old, p := c.awaitCopy(func(r *replica) bool {
			if want = r.want; r.role != partition.Follower || want.Has(r.self) {
				return false
			}
			primary := c.byID(want.Primary).replicas[r.number]
			primary.mu.Lock()
			defer primary.mu.Unlock()
			return primary.role == partition.Primary && primary.follower(r.self) == nil
		})
		return old, p, want
	},
	"a stray that is yet to be merged": func(c *cluster) (*node, int, partition.Pair) {
		nodes := c.byAge()
		c.split(nodes[:3], nodes[3:])
		c.waitSafe(nodes[:3]...)
		c.waitSafe(nodes[3])
		c.Heal()
		var pair partition.Pair
		old, p := c.awaitCopy(func(r *replica) bool {
			pair = r.table.Load().Placements[r.number].Pair
			return r.role == partition.Stray && r.store.Totals().Entries > 0 && pair.Backup != 0
		})
		return old, p, pair
	},
	"a member that was left out": func(c *cluster) (*node, int, partition.Pair) {
		nodes := c.byAge()
		pair := partition.Pair{Primary: nodes[1].member.self, Backup: nodes[2].member.self}
		c.split(nodes[1:3], nodes[3:]) // the oldest reaches all, and so misses no table
		time.Sleep(15 * time.Second)
		c.slow(4) // so that nothing is copied between the two crashes
		for p, placement := range nodes[0].member.table.Load().Placements {
			if placement.Pair == pair && nodes[3].value(c.t, keyIn(p)) == "old" {
				return nodes[3], p, pair
			}
		}
		c.t.Fatal("no partition suits the story")
		return nil, 0, pair
	},
}

func TestGoingOnFromAnOldCopyCountsAsALoss(t *testing.T) {
	for name, story := range oldCopies {
		t.Run(name, func(t *testing.T) {
			var told [partition.Count]atomic.Bool
			keys := make([]string, partition.Count)
			for p := range keys {
				keys[p] = keyIn(p)
			}
			inCluster(t, 4, func(t *testing.T, c *cluster) {
				require.NoError(t, c.running()[0].PutAll(t.Context(), testMap, keys, slices.Repeat([][]byte{[]byte("old")}, len(keys)), Write{}))
				old, p, pair := story(c)
				primary, backup := c.byID(pair.Primary), c.byID(pair.Backup)
				primary.put(t, keys[p], "acknowledged", Write{})
				before := old.Stats().LostPartitions
				told[p].Store(false)
				c.crash(primary)
				c.crash(backup)
				time.Sleep(5 * time.Second)
				c.waitSafe()

				require.Equal(t, "old", old.value(t, keys[p]))
				assert.Greater(t, old.Stats().LostPartitions, before)
				assert.True(t, told[p].Load(), "its holds are to be rewritten")
			}, func(cfg *Config) {
				cfg.Lost = func(_ context.Context, in func(string) bool) error {
					for p, key := range keys {
						told[p].CompareAndSwap(false, in(key))
					}
					return nil
				}
			})
		})
	}
}
