package imap

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatWasReadInASplitStaysThoughItsPartitionChangesHands(t *testing.T) {
	const maxIdle = 40 * time.Second
	for name, change := range map[string]func(c *cluster, side []*node){
		"a member leaves": func(c *cluster, side []*node) {
			c.leave(side[0])
			c.waitSafe(side[1:]...)
		},
		"two crash in turn": func(c *cluster, side []*node) {
			time.Sleep(upkeepEvery + time.Millisecond)
			for ; len(side) > 1; side = side[1:] {
				c.crash(side[0])
				c.waitSafe(side[1:]...)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 4, func(t *testing.T, c *cluster) {
				nodes := c.running()
				alone, side := nodes[0], nodes[1:]
				keys := alone.fill(t, 600, 1, Write{})
				c.split(nodes[:1], side)
				c.waitSafe(alone)
				c.waitSafe(side...)
				read := keys[:300]
				for range 2 {
					time.Sleep(maxIdle * 3 / 4)
					_, err := side[0].GetAll(t.Context(), testMap, read)
					require.NoError(t, err)
				}
				require.Empty(t, alone.contents(t))

				change(c, side)
				c.Heal()
				c.waitSafe()
				left := alone.contents(t)
				require.Equal(t, len(read), len(left))
				assert.ElementsMatch(t, read, slices.Collect(maps.Keys(left)))
			}, withPolicy(MapConfig{MaxIdle: maxIdle}))
		})
	}
}
