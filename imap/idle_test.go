package imap

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestAReadJustBeforeItsPrimaryFallsSilentCountsInFull(t *testing.T) {
	// The backup is told of the first read. The time of day decides whether it is told of the second.
	for _, seconds := range []struct{ start, between int }{
		{0, 0}, {0, 28}, {5, 28}, {10, 28}, {15, 28}, {20, 28}, {25, 28}, {30, 28},
	} {
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			time.Sleep(time.Duration(seconds.start) * time.Second)
			c.slow(3)
			primary, _ := c.holders("k")
			primary.put(t, "k", "v", Write{})
			time.Sleep(longIdle - time.Second)
			require.Equal(t, "v", primary.value(t, "k"))
			time.Sleep(time.Duration(seconds.between) * time.Second)
			require.Equal(t, "v", primary.value(t, "k"))
			lastRead := time.Now()
			c.split([]*node{primary}, c.others(primary))
			c.crash(primary)

			time.Sleep(time.Until(lastRead.Add(longIdle - 10*time.Millisecond)))
			assert.Equal(t, []string{"k"}, c.keysLeft(), "%+v", seconds)
		}, withPolicy(MapConfig{MaxIdle: longIdle}))
	}
}

func TestReadsKeepAnEntryFromIdlingThroughFailover(t *testing.T) {
	const maxIdle = 2 * time.Second
	for _, silent := range []bool{false, true} { // to notice silence takes longer than maxIdle
		inCluster(t, 3, func(t *testing.T, c *cluster) {
			primary, backup := c.holders("k")
			backup.put(t, "k", "v", Write{})
			for i := range 30 {
				if time.Sleep(maxIdle * 3 / 4); i == 18 {
					if silent {
						c.split([]*node{primary}, c.others(primary))
					}
					c.crash(primary)
				}
				require.Equal(t, "v", backup.value(t, "k"))
			}
			time.Sleep(maxIdle + 10*time.Millisecond)
			assert.Zero(t, c.stats().Bytes)
		}, withPolicy(MapConfig{MaxIdle: maxIdle}))
	}
}
