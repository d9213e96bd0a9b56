package grid_test

import (
	"bytes"
	"encoding/gob"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

type shoppingCart struct {
	Owner   string `json:"owner"`
	Items   map[string]uint8
	Coupons []string
	Photo   []byte
	Opened  time.Time
	Merged  *shoppingCart
}

func crossesMembers[V any](t *testing.T, c *gridtest.Cluster, v V) {
	t.Helper()
	require.NoError(t, grid.MapOf[V](c.Node(0), "m").Put(t.Context(), "k", v))
	for member := range c.Len() {
		assert.Equal(t, v, entryAt(t, grid.MapOf[V](c.Node(member), "m"), "k").Value)
	}
}

func TestAValueComesBackAsItWentInOrTheCallSaysWhy(t *testing.T) {
	for name, codec := range map[string]grid.Codec{"default": nil, "JSON": grid.JSON()} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
				cart := shoppingCart{
					Owner: "bob", Items: map[string]uint8{"tea": 200}, Coupons: []string{}, Photo: []byte{0, 255},
					Opened: time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), Merged: &shoppingCart{},
				}
				crossesMembers(t, c, cart)
				crossesMembers(t, c, &cart)
				crossesMembers(t, c, (*shoppingCart)(nil))
				crossesMembers(t, c, []byte{})
				crossesMembers(t, c, "")
				crossesMembers[any](t, c, nil)
				crossesMembers[any](t, c, map[string]any{"a": []any{int64(1<<60 + 1), 1.5, "x", nil}})
				crossesMembers(t, c, 300)

				ctx, m := t.Context(), c.Node(1).Map("m")
				cart.Merged = &cart
				for why, v := range map[string]any{
					"cycle": cart, "chan int": make(chan int), "no exported field": struct{ n int }{1}, "8 MiB": make([]byte, 8<<20+1),
				} {
					err := m.Put(ctx, "k", v)
					assert.ErrorContains(t, err, why)
					assert.ErrorContains(t, err, `key "k" of map "m"`)
				}
				assert.ErrorIs(t, m.Put(ctx, "k", cart), grid.ErrTooLarge)
				assert.ErrorContains(t, errorOnly(grid.MapOf[uint8](c.Node(0), "m").Get(ctx, "k")), "300")
				assert.Equal(t, int64(300), entryAt(t, m, "k").Value)
			}, withMapConfig(grid.MapConfig{Codec: codec}))
		})
	}
}

func TestTheLargestValueIsStoredAndMoved(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		largest := bytes.Repeat([]byte{7}, 8<<20-5)
		require.NoError(t, grid.MapOf[[]byte](c.Node(0), "m").Put(t.Context(), "k", largest))
		primary, backup := copiesOfOnlyKey(t, c)
		require.NoError(t, c.Stop(primary))
		c.WaitSafe()
		c.Crash(backup)
		got := entryAt(t, grid.MapOf[[]byte](c.Node(3-primary-backup), "m"), "k").Value
		assert.Equal(t, len(largest), bytes.Count(got, []byte{7}))
	})
}

func TestTheGridSharesNoMemoryWithItsCallers(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		for member := range 2 {
			ctx, m := t.Context(), grid.MapOf[[]byte](c.Node(member), "m")
			given := []byte("abc")
			require.NoError(t, m.Put(ctx, "k", given))
			clear(given)
			clear(entryAt(t, m, "k").Value)
			clear(scannedValues(t, m, "")["k"])

			text := entryAt(t, textsOn(c, member), "k").Value
			require.NoError(t, m.Put(ctx, "k", []byte("xyz")))
			assert.Equal(t, "xyz", entryAt(t, textsOn(c, member), "k").Value)
			assert.Equal(t, "abc", text)
		}
	})
}

type gobCodec struct{}

func (gobCodec) Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(v)
	return out.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, v any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(v)
}

func TestAMapUsesItsOwnCodec(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		crossesMembers(t, c, 1+2i) // which MessagePack refuses
		crossesMembers(t, c, 40)
		for member := range 2 {
			require.NoError(t, errorOnly(countsOn(c, member).Incr(t.Context(), "k", 1)))
		}
		assert.Equal(t, 42, entryAt(t, countsOn(c, 0), "k").Value)
		assert.ErrorIs(t, textsOn(c, 0).Put(t.Context(), "k", string(make([]byte, 8<<20))), grid.ErrTooLarge)
	}, withMapConfig(grid.MapConfig{Codec: gobCodec{}}))
}
