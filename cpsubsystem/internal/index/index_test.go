package index

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

type item struct {
	key  uint64
	link Link[item]
}

func TestATableAgreesWithAMapAndShrinks(t *testing.T) {
	hash := func(key uint64) uint64 { return key / 3 } // so that keys collide
	var table Table[item]
	find := func(key uint64) *item {
		for l := table.First(hash(key)); l != nil; l = l.Next() {
			if l.Item.key == key {
				return l.Item
			}
		}
		return nil
	}

	random, model := rand.New(rand.NewPCG(1, 1)), map[uint64]*item{}
	for range 50_000 {
		key := random.Uint64N(10_000)
		it := model[key]
		require.Same(t, it, find(key))
		if it == nil {
			model[key] = &item{key: key}
			table.Add(&model[key].link, model[key], hash(key))
		} else {
			table.Remove(&it.link)
			delete(model, key)
		}
	}
	require.Len(t, table.Items(), len(model))
	for _, it := range table.Items() {
		require.Same(t, model[it.key], it)
		table.Remove(&it.link)
	}
	require.Zero(t, table.Len())
	require.Len(t, table.buckets, minBuckets)
}
