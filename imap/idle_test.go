package imap

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/partition"
)

const (
	longIdle = 200 * time.Second
	// How much longer an entry may last once its partition has changed hands.
	idleLeeway = longIdle/10 + 30*time.Second
)

// replaceUntil replaces the oldest member again and again, and returns at the deadline.
func (c *cluster) replaceUntil(deadline time.Time, end func(*cluster, *node)) {
	const pause = 20 * time.Second
	for ; time.Until(deadline) > pause/2; time.Sleep(min(pause, time.Until(deadline))) {
		end(c, c.byAge()[0])
		c.add()
		c.waitSafe()
	}
	time.Sleep(time.Until(deadline))
}

func (c *cluster) keysLeft() []string {
	return slices.Collect(maps.Keys(c.running()[0].contents(c.t)))
}

func TestEntriesIdleOutThoughTheirPartitionsKeepMoving(t *testing.T) {
	for name, end := range map[string]func(*cluster, *node){"crash": (*cluster).crash, "leave": (*cluster).leave} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				keys, written := c.running()[0].fill(t, 1500, 1, Write{}), time.Now()
				read := keys[:500]
				time.Sleep(longIdle / 2)
				_, err := c.running()[0].GetAll(t.Context(), testMap, read)
				require.NoError(t, err)
				lastRead := time.Now()

				c.replaceUntil(written.Add(longIdle-time.Second), end)
				require.Len(t, c.keysLeft(), len(keys))
				c.replaceUntil(written.Add(longIdle+idleLeeway+time.Second), end)
				require.EqualValues(t, len(read), c.stats().Entries, "the unread ones end, though nobody asks for them")
				c.replaceUntil(lastRead.Add(longIdle-time.Second), end)
				require.ElementsMatch(t, read, c.keysLeft())
				c.replaceUntil(lastRead.Add(longIdle+idleLeeway+time.Second), end)
				assert.Zero(t, c.stats().Bytes)
			}, withPolicy(MapConfig{MaxIdle: longIdle}))
		})
	}
}

// silence crashes a member so that nothing on its way arrives, and the others must time out.
func (c *cluster) silence(n *node) {
	c.split([]*node{n}, c.others(n))
	c.crash(n)
}

func TestAReadJustBeforeItsPrimaryFallsSilentCountsInFull(t *testing.T) {
	for _, pause := range []time.Duration{time.Second, 29 * time.Second, 50 * time.Second, longIdle - time.Second} {
		for _, moveFirst := range []bool{false, true} {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				c.slow(4)
				primary, _ := c.holders("k")
				primary.put(t, "k", "v", Write{})
				// Frequent reads go on for longer than the allowance, which must not be what saves them.
				for i := range max(int(2*idleLeeway/pause), 2) {
					next := time.Now().Add(pause)
					if moveFirst && i == 1 {
						c.add()
						c.waitSafe()
						c.leave(primary)
						c.waitSafe()
						primary, _ = c.holders("k")
					}
					time.Sleep(time.Until(next))
					require.Equal(t, "v", primary.value(t, "k"))
				}
				lastRead := time.Now()
				c.silence(primary)

				time.Sleep(time.Until(lastRead.Add(longIdle - 10*time.Millisecond)))
				assert.Equal(t, []string{"k"}, c.keysLeft(), "%v between reads, move %v", pause, moveFirst)
			}, withPolicy(MapConfig{MaxIdle: longIdle}))
		}
	}
}

func TestReadsKeepAnEntryFromIdlingThroughFailover(t *testing.T) {
	const maxIdle = 2 * time.Second // less than it takes to notice silence
	for name, fail := range map[string]func(c *cluster, primary, backup *node){
		"its primary crashes":      func(c *cluster, primary, _ *node) { c.crash(primary) },
		"its primary falls silent": func(c *cluster, primary, _ *node) { c.silence(primary) },
		"its backup falls silent":  func(c *cluster, _, backup *node) { c.silence(backup) },
		"its read waits behind a write": func(c *cluster, primary, backup *node) {
			c.silence(backup)
			primary.member.wakeUpkeep.raise() // out of step with the pings, so that the stall ends between two looks
			go func() { _, _ = primary.Put(c.t.Context(), "other", "k", nil, Write{TTL: time.Second}) }()
			synctest.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				primary, backup := c.holders("k")
				reader := c.others(primary, backup)[0]
				reader.put(t, "k", "v", Write{})
				for i := range 30 {
					if time.Sleep(maxIdle - 10*time.Millisecond); i == 20 {
						fail(c, primary, backup)
					}
					require.Equal(t, "v", reader.value(t, "k"))
				}
				time.Sleep(maxIdle + 10*time.Millisecond)
				assert.Zero(t, c.stats().Bytes)
			}, withPolicy(MapConfig{MaxIdle: maxIdle}))
		})
	}
}

func TestOnlyAReadAfterALongPauseWaitsForTheBackup(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.slow(2)
		primary, _ := c.holders("k")
		primary.put(t, "k", "v", Write{})
		const longPause = longIdle/10 + 10*time.Second
		for _, pause := range []time.Duration{0, longPause - time.Second, longPause + time.Second, longPause - time.Second} {
			time.Sleep(pause)
			asked := time.Now()
			require.Equal(t, "v", primary.value(t, "k"))
			assert.Equal(t, pause > longPause, time.Since(asked) > 0, "after %v", pause)
		}
	}, withPolicy(MapConfig{MaxIdle: longIdle}))
}

func TestAMergeCountsOnlyTheReadsThatItsSideDidNotKnowOf(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		nodes := c.running()
		keys := nodes[0].fill(t, 600, 1, Write{})
		read := func(keys []string) time.Time {
			_, err := nodes[1].GetAll(t.Context(), testMap, keys)
			require.NoError(t, err)
			return time.Now()
		}
		readAll, readSome := read(keys), time.Time{}
		for i := range 4 {
			time.Sleep(30 * time.Second)
			c.split(nodes[:1], nodes[1:])
			if time.Sleep(8 * time.Second); i == 3 {
				// So close together that the merge takes them for one read.
				_, err := nodes[0].GetAll(t.Context(), testMap, keys[:100])
				require.NoError(t, err)
				time.Sleep(900 * time.Millisecond)
				readSome = read(keys[:200])
			}
			c.Heal()
			c.waitSafe()
		}
		time.Sleep(time.Until(readAll.Add(longIdle + idleLeeway)))
		assert.Equal(t, 200, len(c.keysLeft()))
		time.Sleep(time.Until(readSome.Add(longIdle - time.Millisecond)))
		assert.ElementsMatch(t, keys[:200], c.keysLeft())
	}, withPolicy(MapConfig{MaxIdle: longIdle}))
}

func TestReadsWaitWhileTheyCannotBeShared(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		primary, backup := c.holders("k")
		primary.put(t, "k", "v", Write{})
		var elsewhere []string // on the same stream
		for i := 0; len(elsewhere) < 3; i++ {
			key := strconv.Itoa(i)
			if p, b := c.holders(key); p == primary && b == backup && partition.Of(key) != partition.Of("k") {
				elsewhere = append(elsewhere, key)
			}
		}
		c.silence(backup)
		for _, key := range elsewhere {
			go func() { _, _ = primary.Put(t.Context(), "other", key, make([]byte, maxBacklog*2/5), Write{}) }()
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := primary.Get(ctx, testMap, "k")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "v", primary.value(t, "k"))
	}, withPolicy(MapConfig{MaxIdle: longIdle}))
}

func TestIdleEntriesExpireOnTimeAfterAMove(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		n := c.running()[0]
		for i := range 600 {
			n.put(t, strconv.Itoa(i), "v", Write{})
			time.Sleep(4 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		c.add()
		c.waitSafe()
		for left := 600; left > 0; time.Sleep(time.Second / 2) {
			left = len(c.keysLeft())
			time.Sleep(2 * expiryGrain)
			require.LessOrEqual(t, c.stats().Entries, int64(left), "what a scan no longer shows has been ended")
		}
	}, withPolicy(MapConfig{MaxIdle: longIdle}))
}

func TestAReadOnTheOtherSideDoesNotUndoAnEviction(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		nodes := c.running()
		old := nodes[0].fill(t, 100, 1, Write{})
		_, err := nodes[0].GetAll(t.Context(), testMap, old)
		require.NoError(t, err)
		time.Sleep(time.Second)
		c.split(nodes[:1], nodes[1:])
		c.waitSafe(nodes[0])
		c.waitSafe(nodes[1])
		for i := range 400 {
			nodes[0].put(t, "new"+strconv.Itoa(i), "v", Write{})
		}
		time.Sleep(time.Second)
		require.NotContains(t, nodes[0].contents(t), old[0])
		c.Heal()
		c.waitSafe()
		assert.Empty(t, slices.DeleteFunc(c.keysLeft(), func(key string) bool { return !slices.Contains(old, key) }))
	}, withPolicy(MapConfig{MaxIdle: longIdle, MaxEntries: 400}))
}
