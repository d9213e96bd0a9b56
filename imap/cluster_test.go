package imap

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/listeners"
)

const testMap = "m"

// node is a member with its engine.
type node struct {
	*Engine
	host  *membertest.Member
	clock atomic.Int64 // how far its wall clock is ahead
}

type cluster struct {
	*membertest.Cluster
	t         *testing.T
	configure []func(*Config)

	mu    sync.Mutex
	nodes []*node // the running ones, oldest first after the founders
}

// inCluster runs test in a bubble, on a grid that is Safe.
func inCluster(t *testing.T, members int, test func(*testing.T, *cluster), configure ...func(*Config)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{Cluster: membertest.New(t), t: t, configure: configure}
		c.Expect = min(members, 3)
		t.Cleanup(func() {
			for _, n := range c.running() {
				n.Close()
			}
		})
		for range members {
			c.add()
		}
		c.waitSafe()
		test(t, c)
	})
}

func addDecimal(old []byte, found bool, delta int64) (value []byte, sum int64, err error) {
	if found {
		sum, err = strconv.ParseInt(string(old), 10, 64)
	}
	return strconv.AppendInt(nil, sum+delta, 10), sum + delta, err
}

func withPolicy(policy MapConfig) func(*Config) {
	return func(cfg *Config) { cfg.Maps = map[string]MapConfig{testMap: policy} }
}

func (c *cluster) add() *node {
	n := &node{host: c.Add()}
	cfg := Config{
		Transport: n.host.Transport, Members: n.host.Membership, Logger: slog.New(slog.DiscardHandler),
		Wall:     func() time.Time { return time.Now().Add(time.Duration(n.clock.Load())) },
		MaxBytes: 1 << 30, Add: addDecimal,
		Due: func(_ context.Context, due []Binding) ([]time.Duration, error) {
			return make([]time.Duration, len(due)), nil
		},
		Lost: func(context.Context, func(string) bool) error { return nil },
	}
	for _, configure := range c.configure {
		configure(&cfg)
	}
	var err error
	n.Engine, err = New(cfg)
	require.NoError(c.t, err)
	n.host.Start()
	n.Start()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) running() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

func (c *cluster) others(than ...*node) []*node {
	return slices.DeleteFunc(c.running(), func(n *node) bool { return slices.Contains(than, n) })
}

func (c *cluster) forget(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
}

func (c *cluster) crash(n *node) {
	c.forget(n)
	n.host.Crash()
	n.Close()
}

func (c *cluster) leave(n *node) {
	c.forget(n)
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	n.host.Membership.MarkLeaving()
	if err := n.Leave(ctx); err != nil {
		c.t.Error(err)
	}
	n.host.Stop()
	n.Close()
}

func (c *cluster) byID(id base.MemberID) *node {
	nodes := c.running()
	return nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.member.self == id })]
}

// byAge lists the members of a Safe grid, the publisher first.
func (c *cluster) byAge() (nodes []*node) {
	for _, id := range c.running()[0].member.table.Load().Members {
		nodes = append(nodes, c.byID(id))
	}
	return nodes
}

func (c *cluster) holders(key string) (primary, backup *node) {
	placement := c.running()[0].member.table.Load().Placements[partition.Of(key)]
	return c.byID(placement.Primary), c.byID(placement.Backup)
}

func (c *cluster) split(sides ...[]*node) {
	hosts := make([][]*membertest.Member, len(sides))
	for i, side := range sides {
		for _, n := range side {
			hosts[i] = append(hosts[i], n.host)
		}
	}
	c.Split(hosts...)
}

// slow delays all traffic, also of members yet to be added, so that moves take time.
func (c *cluster) slow(hosts int) {
	const d = 300 * time.Microsecond
	for from := range hosts {
		for to := range hosts {
			c.Network.Delay(membertest.IP(from), membertest.IP(to), d+d*time.Duration((7*from+to)%5)/4)
		}
	}
}

// waitSafe waits until these members, or else all, form one Safe side.
func (c *cluster) waitSafe(side ...*node) {
	c.t.Helper()
	if side == nil {
		side = c.running()
	}
	var status Status
	for start := time.Now(); !status.Safe || len(status.Members) != len(side); time.Sleep(50 * time.Millisecond) {
		require.Less(c.t, time.Since(start), 30*time.Second, "%d of %d members: %s", len(status.Members), len(side), status.Reason)
		status, _ = side[0].Status(c.t.Context())
	}
}

func (c *cluster) stats() (sum Stats) {
	for _, n := range c.running() {
		s := n.Stats()
		sum.Entries, sum.BackupEntries, sum.Tombstones = sum.Entries+s.Entries, sum.BackupEntries+s.BackupEntries, sum.Tombstones+s.Tombstones
		sum.LostPartitions, sum.Moves, sum.Bytes = sum.LostPartitions+s.LostPartitions, sum.Moves+s.Moves, sum.Bytes+s.Bytes
	}
	return sum
}

func (n *node) put(t *testing.T, key, value string, w Write) {
	t.Helper()
	_, err := n.Put(t.Context(), testMap, key, []byte(value), w)
	require.NoError(t, err)
}

// value is "" for a key that is absent.
func (n *node) value(t *testing.T, key string) string {
	t.Helper()
	entry, err := n.Get(t.Context(), testMap, key)
	if err != nil {
		require.ErrorIs(t, err, base.ErrNotFound)
	}
	return string(entry.Value)
}

func (n *node) fill(t *testing.T, count, size int, w Write) (keys []string) {
	t.Helper()
	var values [][]byte
	for i := range count {
		keys, values = append(keys, "key"+strconv.Itoa(i)), append(values, fmt.Appendf(nil, "%0*d", size, i))
	}
	require.NoError(t, n.PutAll(t.Context(), testMap, keys, values, w))
	return keys
}

func (n *node) contents(t *testing.T) map[string]Entry {
	t.Helper()
	entries := map[string]Entry{}
	for entry, err := range n.Scan(t.Context(), testMap, "") {
		if _, twice := entries[entry.Key]; twice || err != nil {
			require.Fail(t, "the scan failed or repeated a key", "%q: %v", entry.Key, err)
		}
		entries[entry.Key] = entry
	}
	return entries
}

// events collects what a listener hears.
type events struct {
	mu    sync.Mutex
	heard []listeners.Event
}

func (n *node) listen(t *testing.T) *events {
	ev := &events{}
	_, err := n.hub.Listen(t.Context(), listeners.Query{Map: testMap, Kinds: listeners.AllKinds}, nil, func(_ context.Context, e listeners.Event) error {
		ev.mu.Lock()
		defer ev.mu.Unlock()
		e.Value, e.Old = slices.Clone(e.Value), slices.Clone(e.Old)
		ev.heard = append(ev.heard, e)
		return nil
	})
	require.NoError(t, err)
	return ev
}

// take returns, after time for delivery, the events since the last take but for gaps.
func (ev *events) take() (told []string) {
	time.Sleep(20 * time.Millisecond)
	ev.mu.Lock()
	defer ev.mu.Unlock()
	kinds := []string{1: "added", "updated", "removed", "expired", "evicted", "merged"}
	for _, e := range ev.heard {
		if e.Kind != listeners.Gap {
			told = append(told, fmt.Sprintf("%s %s %s>%s", kinds[e.Kind], e.Key, e.Old, e.Value))
		}
	}
	ev.heard = nil
	return told
}
