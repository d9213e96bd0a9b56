package grid_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

// textsOn and countsOn are two handles on the one map that these tests use.
func textsOn(c *gridtest.Cluster, member int) *grid.Map[string] {
	return grid.MapOf[string](c.Node(member), "m")
}

func countsOn(c *gridtest.Cluster, member int) *grid.Map[int] {
	return grid.MapOf[int](c.Node(member), "m")
}

func withMapConfig(config grid.MapConfig) func(*grid.Config) {
	return func(cfg *grid.Config) { cfg.Maps = map[string]grid.MapConfig{"m": config} }
}

func entryAt[V any](t *testing.T, m *grid.Map[V], key string) grid.Entry[V] {
	t.Helper()
	entry, err := m.Entry(t.Context(), key)
	require.NoError(t, err)
	return entry
}

func requireAbsent[V any](t *testing.T, m *grid.Map[V], key string) {
	t.Helper()
	_, err := m.Get(t.Context(), key)
	require.ErrorIs(t, err, grid.ErrNotFound)
}

func lenOfMap[V any](t *testing.T, m *grid.Map[V]) int {
	t.Helper()
	n, err := m.Len(t.Context())
	require.NoError(t, err)
	return n
}

// numberedEntries has the keys prefix0, prefix1 and so on, each with its number.
func numberedEntries(prefix string, n int) map[string]int {
	entries := make(map[string]int, n)
	for i := range n {
		entries[fmt.Sprint(prefix, i)] = i
	}
	return entries
}

// scannedEntries also fails the test if a key comes twice.
func scannedEntries[V any](t *testing.T, m *grid.Map[V], prefix string) map[string]grid.Entry[V] {
	t.Helper()
	entries := map[string]grid.Entry[V]{}
	for entry, err := range m.Scan(t.Context(), prefix) {
		require.NoError(t, err)
		if _, repeated := entries[entry.Key]; repeated {
			t.Fatalf("Scan gave %q twice", entry.Key)
		}
		entries[entry.Key] = entry
	}
	return entries
}

func scannedValues[V any](t *testing.T, m *grid.Map[V], prefix string) map[string]V {
	t.Helper()
	values := map[string]V{}
	for key, entry := range scannedEntries(t, m, prefix) {
		values[key] = entry.Value
	}
	return values
}

func TestEveryMemberSeesTheSameEntries(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx := t.Context()
		for i, key := range []string{"a", "", "\x00\xff", "é /\n", strings.Repeat("k", 1024)} {
			writer, reader, remover := textsOn(c, i%3), textsOn(c, (i+1)%3), textsOn(c, (i+2)%3)
			requireAbsent(t, reader, key)
			require.NoError(t, writer.Put(ctx, key, "one"))
			first := entryAt(t, reader, key)
			assert.Equal(t, grid.Entry[string]{Key: key, Value: "one", Version: first.Version}, first)
			requireAbsent(t, c.Node(0).Map("another"), key)

			require.NoError(t, remover.Put(ctx, key, "two"))
			assert.Greater(t, entryAt(t, reader, key).Version, first.Version)
			assert.Equal(t, "one", first.Value, "a value that was read never changes")

			for _, wasThere := range []bool{true, false} {
				removed, err := remover.Remove(ctx, key)
				require.NoError(t, err)
				assert.Equal(t, wasThere, removed)
			}
			requireAbsent(t, reader, key)
		}
		_, err := textsOn(c, 0).Get(ctx, "missing")
		assert.ErrorContains(t, err, `"missing"`)
	})
}

func TestAnEntryIsNeverReadAfterItsDeadline(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), textsOn(c, 0)
		require.NoError(t, m.PutTTL(ctx, "k", "v", time.Second))
		deadline := time.Now().Add(time.Second)

		time.Sleep(time.Second - time.Millisecond)
		for member := range 3 {
			assert.WithinDuration(t, deadline, entryAt(t, textsOn(c, member), "k").Expires, 0)
		}
		time.Sleep(time.Millisecond)
		for member := range 3 {
			requireAbsent(t, textsOn(c, member), "k")
		}
		values, err := m.GetAll(ctx, "k")
		require.NoError(t, err)
		assert.Empty(t, values)
		assert.Empty(t, scannedValues(t, m, ""))
		assert.Zero(t, lenOfMap(t, m))
		require.ErrorIs(t, m.SetTTL(ctx, "k", time.Hour), grid.ErrNotFound)
		require.NoError(t, m.Put(ctx, "k", "again", grid.IfAbsent()))
	})
}

func TestWhatEachWriteDoesToTheDeadline(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 1)
		one := func(int, bool) (int, error) { return 1, nil }
		const never, old, given = 0, time.Hour, time.Minute
		for name, tc := range map[string]struct {
			write           func(key string) error
			ifThere, ifNone time.Duration
		}{
			"Put":             {func(k string) error { return m.Put(ctx, k, 1) }, never, never},
			"PutTTL":          {func(k string) error { return m.PutTTL(ctx, k, 1, given) }, given, given},
			"Put KeepTTL":     {func(k string) error { return m.Put(ctx, k, 1, grid.KeepTTL()) }, old, never},
			"PutTTL KeepTTL":  {func(k string) error { return m.PutTTL(ctx, k, 1, given, grid.KeepTTL()) }, old, given},
			"Put TTLIfNew":    {func(k string) error { return m.Put(ctx, k, 1, grid.TTLIfNew(given)) }, old, given},
			"PutAll":          {func(k string) error { return m.PutAll(ctx, map[string]int{k: 1}) }, never, never},
			"PutAll TTLIfNew": {func(k string) error { return m.PutAll(ctx, map[string]int{k: 1}, grid.TTLIfNew(given)) }, old, given},
			"Update":          {func(k string) error { return errorOnly(m.Update(ctx, k, one)) }, old, never},
			"Update TTLIfNew": {func(k string) error { return errorOnly(m.Update(ctx, k, one, grid.TTLIfNew(given))) }, old, given},
			"Incr":            {func(k string) error { return errorOnly(m.Incr(ctx, k, 1)) }, old, never},
			"Incr TTLIfNew":   {func(k string) error { return errorOnly(m.Incr(ctx, k, 1, grid.TTLIfNew(given))) }, old, given},
		} {
			require.NoError(t, m.PutTTL(ctx, name+" there", 0, old))
			for key, want := range map[string]time.Duration{name + " there": tc.ifThere, name + " none": tc.ifNone} {
				require.NoError(t, tc.write(key), key)
				entry := entryAt(t, m, key)
				assert.Equal(t, 1, entry.Value, key)
				if want == never {
					assert.Zero(t, entry.Expires, key)
				} else {
					assert.Equal(t, want, time.Until(entry.Expires), key)
				}
			}
		}
	})
}

func errorOnly[V any](_ V, err error) error { return err }

func TestSetTTLMovesTheDeadlineBothWays(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), textsOn(c, 0)
		require.NoError(t, m.PutTTL(ctx, "longer", "v", time.Second))
		require.NoError(t, m.Put(ctx, "shorter", "v"))
		require.NoError(t, m.Put(ctx, "longest", "v"))
		require.NoError(t, textsOn(c, 1).SetTTL(ctx, "longer", time.Hour))
		require.NoError(t, textsOn(c, 2).SetTTL(ctx, "shorter", time.Second))
		require.NoError(t, m.SetTTL(ctx, "longest", 1<<63-1))
		require.NoError(t, m.PutTTL(ctx, "longest too", "v", 1<<63-1))
		time.Sleep(2 * time.Second)
		assert.Equal(t, map[string]string{"longer": "v", "longest": "v", "longest too": "v"}, scannedValues(t, m, ""))
	})
}

func TestConditionalWrites(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), textsOn(c, 0)
		require.ErrorIs(t, m.Put(ctx, "k", "x", grid.IfVersion(1)), grid.ErrConflict)
		require.NoError(t, m.Put(ctx, "k", "a", grid.IfVersion(0), grid.PutOption{}))
		require.ErrorIs(t, m.Put(ctx, "k", "x", grid.IfVersion(0)), grid.ErrConflict)
		require.ErrorIs(t, m.PutTTL(ctx, "k", "x", time.Second, grid.IfAbsent()), grid.ErrConflict)

		first := entryAt(t, m, "k")
		assert.Equal(t, "a", first.Value)
		require.NoError(t, textsOn(c, 1).Put(ctx, "k", "b", grid.IfVersion(first.Version)))
		err := m.Put(ctx, "k", "x", grid.IfVersion(first.Version))
		require.ErrorIs(t, err, grid.ErrConflict)
		assert.ErrorContains(t, err, `"k"`)
		require.ErrorIs(t, m.RemoveVersion(ctx, "k", first.Version), grid.ErrConflict)
		require.ErrorIs(t, m.RemoveVersion(ctx, "k", 0), grid.ErrConflict)

		second := entryAt(t, m, "k")
		assert.Equal(t, "b", second.Value)
		require.NoError(t, textsOn(c, 2).RemoveVersion(ctx, "k", second.Version))
		require.ErrorIs(t, m.RemoveVersion(ctx, "k", second.Version), grid.ErrNotFound)

		require.NoError(t, m.Put(ctx, "k", "b"))
		assert.ErrorIs(t, m.Put(ctx, "k", "x", grid.IfVersion(second.Version)), grid.ErrConflict, "a version is never used again")
	})
}

func TestBadOptionsAreRefusedAndTheOldValueStays(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), countsOn(c, 0)
		require.NoError(t, m.PutTTL(ctx, "k", 7, time.Hour))
		before := entryAt(t, m, "k")
		load := func(context.Context) (int, error) { return 0, nil }
		for _, tc := range []struct {
			err error
			why string
		}{
			{m.PutTTL(ctx, "k", 0, 0), "the TTL is 0s"},
			{m.PutTTL(ctx, "k", 0, -time.Second), "the TTL is -1s"},
			{m.SetTTL(ctx, "k", 0), "the TTL is 0s"},
			{m.Put(ctx, "k", 0, grid.TTLIfNew(0)), "the TTL is 0s"},
			{m.PutAll(ctx, map[string]int{"k": 0}, grid.TTLIfNew(-1)), "the TTL is -1ns"},
			{errorOnly(m.Incr(ctx, "k", 1, grid.TTLIfNew(0))), "the TTL is 0s"},
			{errorOnly(m.GetOrLoad(ctx, "k", 0, load)), "the TTL is 0s"},
			{m.PutTTL(ctx, "k", 0, time.Second, grid.TTLIfNew(time.Minute)), "two TTLs"},
			{m.Put(ctx, "k", 0, grid.IfAbsent(), grid.IfVersion(before.Version)), "never both hold"},
			{m.Put(ctx, "k", 0, grid.IfVersion(1), grid.IfVersion(before.Version)), "never both hold"},
			{m.PutTTL(ctx, "k", 0, time.Second, grid.Releases(nil)), "exactly one lease"},
			{errorOnly(m.Update(ctx, "k", nil)), "is nil"},
			{errorOnly(m.GetOrLoad(ctx, "k", time.Second, nil)), "is nil"},
		} {
			assert.ErrorContains(t, tc.err, tc.why)
		}
		assert.Equal(t, before, entryAt(t, m, "k"))
	})
}

func TestARefusedWriteReleasesItsLease(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		ctx, m := t.Context(), c.Node(0).Map("m")
		keep := func(old any, _ bool) (any, error) { return old, nil }
		for name, write := range map[string]func(grid.PutOption) error{
			"no TTL":     func(o grid.PutOption) error { return m.PutTTL(ctx, "k", 1, 0, o) },
			"bad value":  func(o grid.PutOption) error { return m.PutTTL(ctx, "k", make(chan int), time.Hour, o) },
			"long key":   func(o grid.PutOption) error { return m.PutTTL(ctx, strings.Repeat("k", 1025), 1, time.Hour, o) },
			"bad option": func(o grid.PutOption) error { return m.PutTTL(ctx, "k", 1, time.Hour, grid.TTLIfNew(0), o) },
			"KeepTTL":    func(o grid.PutOption) error { return m.PutTTL(ctx, "k", 1, time.Hour, o, grid.KeepTTL()) },
			"Put":        func(o grid.PutOption) error { return m.Put(ctx, "k", 1, o) },
			"PutAll":     func(o grid.PutOption) error { return m.PutAll(ctx, map[string]any{"k": 1}, o) },
			"Incr":       func(o grid.PutOption) error { return errorOnly(m.Incr(ctx, "k", 1, o)) },
			"Update":     func(o grid.PutOption) error { return errorOnly(m.Update(ctx, "k", keep, o)) },
		} {
			lease, err := c.Node(0).FencedLock(name).Lock(ctx)
			require.NoError(t, err)
			require.Error(t, write(grid.Releases(lease)), name)
			assert.NoError(t, errorOnly(c.Node(0).FencedLock(name).TryLock(ctx)), name)
		}
		assert.Zero(t, lenOfMap(t, m))
	})
}

// everyMapCall makes each call of the map on key, and returns the errors by name.
func everyMapCall(ctx context.Context, m *grid.Map[int], key string) map[string]error {
	errs := map[string]error{
		"Put":           m.Put(ctx, key, 1),
		"PutTTL":        m.PutTTL(ctx, key, 1, time.Hour),
		"PutAll":        m.PutAll(ctx, map[string]int{key: 1}),
		"Get":           errorOnly(m.Get(ctx, key)),
		"GetAll":        errorOnly(m.GetAll(ctx, key)),
		"SetTTL":        m.SetTTL(ctx, key, time.Hour),
		"Incr":          errorOnly(m.Incr(ctx, key, 1)),
		"Update":        errorOnly(m.Update(ctx, key, func(int, bool) (int, error) { return 1, nil })),
		"GetOrLoad":     errorOnly(m.GetOrLoad(ctx, key, time.Hour, func(context.Context) (int, error) { return 1, nil })),
		"RemoveVersion": m.RemoveVersion(ctx, key, 1),
		"Remove":        errorOnly(m.Remove(ctx, key)),
		"Len":           errorOnly(m.Len(ctx)),
		"Clear":         m.Clear(ctx),
		"Scan":          nil,
	}
	for _, err := range m.Scan(ctx, key) {
		errs["Scan"] = err
	}
	return errs
}

func TestKeysAndNamesPastTheLimitAreRefused(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		long := strings.Repeat("x", 1025)
		for call, err := range everyMapCall(t.Context(), grid.MapOf[int](c.Node(0), long), "k") {
			assert.ErrorIs(t, err, grid.ErrTooLarge, call)
		}
		errs := everyMapCall(t.Context(), countsOn(c, 0), long)
		delete(errs, "Len")
		delete(errs, "Clear")
		for call, err := range errs {
			if assert.ErrorIs(t, err, grid.ErrTooLarge, call) {
				assert.Less(t, len(err.Error()), 400, call)
			}
		}
	})
}

func TestMapCallsEndWithTheirContextAndTheirNode(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for member := range 3 {
			for call, err := range everyMapCall(ended, countsOn(c, member), "k") {
				assert.ErrorIs(t, err, context.Canceled, call)
				assert.NotErrorIs(t, err, grid.ErrUnknownOutcome, call)
			}
		}
		requireAbsent(t, countsOn(c, 0), "k")

		require.NoError(t, c.Stop(0))
		for call, err := range everyMapCall(t.Context(), countsOn(c, 0), "k") {
			assert.ErrorIs(t, err, grid.ErrClosed, call)
		}
	})
}
