// Package gridtest runs a grid of real members inside a test, on an in-memory
// network that the test can split and heal.
//
// It works inside testing/synctest, where a five-minute hold expires at once.
package gridtest

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/rig"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/transport/memnet"
)

const (
	settleTimeout  = time.Minute
	settleInterval = 10 * time.Millisecond
)

// Cluster is a grid whose members are numbered from 0, in the order started.
// A number stays with its address after the member has crashed or stopped.
type Cluster struct {
	t         testing.TB
	network   *memnet.Network
	configure []func(*grid.Config)
	expect    int

	mu      sync.Mutex
	members []*member
}

type member struct {
	ip     netip.Addr
	config grid.Config
	skew   atomic.Int64

	// Guarded by the cluster's mutex.
	node  *grid.Node
	crash func()
	live  bool
}

// New starts a grid and waits until it is Safe. Each configure function runs
// once for each member, in order. The members end with the test.
func New(t testing.TB, members int, configure ...func(*grid.Config)) *Cluster {
	t.Helper()
	if members < 1 {
		t.Fatalf("gridtest: a cluster needs a member, not %d", members)
	}
	c := &Cluster{t: t, network: memnet.New(), configure: configure, expect: min(max(members, 2), 3)}
	t.Cleanup(outwaitGossip)
	for range members {
		c.enrol()
	}
	for _, m := range c.members {
		c.start(m)
	}
	if members == 1 {
		c.foundWithPartner()
	}
	c.WaitSafe()
	return c
}

// outwaitGossip lets memberlist's last probe end, since a bubble must not be
// left with a goroutine asleep. Only a bubble's clock is in the year 2000.
func outwaitGossip() {
	if time.Now().Year() < 2020 {
		time.Sleep(membership.LastProbe)
	}
}

// foundWithPartner gives a lone member a grid that others can join later.
func (c *Cluster) foundWithPartner() {
	c.t.Helper()
	partner := &member{ip: netip.AddrFrom4([4]byte{127, 2, 0, 1}), config: c.members[0].config}
	partner.config.Addr, partner.config.DataDir = address(partner.ip), ""
	c.start(partner)
	defer partner.crash()
	c.ready(partner)
	c.ready(c.members[0])
	c.check(partner.node.Close())
}

func address(ip netip.Addr) string { return netip.AddrPortFrom(ip, transport.DefaultPort).String() }

func (c *Cluster) enrol() *member {
	c.mu.Lock()
	i := len(c.members)
	m := &member{ip: netip.AddrFrom4([4]byte{127, 1, byte((i + 1) >> 8), byte(i + 1)})}
	c.members = append(c.members, m)
	c.mu.Unlock()
	m.config = grid.Config{
		Addr: address(m.ip), Expect: c.expect,
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("member", i),
	}
	for _, configure := range c.configure {
		configure(&m.config)
	}
	// After configure, so that the members end before a t.TempDir of theirs is removed.
	c.t.Cleanup(c.crashAll)
	return m
}

// crashAll first cuts the members apart, or the last ones would warn of the loss of the first.
func (c *Cluster) crashAll() {
	sides := make([][]int, c.Len())
	for i := range sides {
		sides[i] = []int{i}
	}
	c.Split(sides...)
	for i := range sides {
		c.Crash(i)
	}
}

func (c *Cluster) start(m *member) {
	c.t.Helper()
	cfg := m.config
	if cfg.Join == nil {
		for i := range c.Len() {
			cfg.Join = append(cfg.Join, address(c.member(i).ip))
		}
	}
	surroundings := &rig.Rig{
		Network: c.network.Host(m.ip),
		Wall:    func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) },
	}
	node, err := grid.Start(rig.With(context.Background(), surroundings), cfg)
	c.check(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	m.node, m.crash, m.live = node, surroundings.Crash, true
}

func (c *Cluster) ready(m *member) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	c.check(m.node.Ready(ctx))
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("gridtest: %v", err)
	}
}

func (c *Cluster) member(i int) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[i]
}

// Len is the number of members started so far, live or not.
func (c *Cluster) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.members)
}

// Node is member i.
func (c *Cluster) Node(i int) *grid.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[i].node
}

// Add starts one more member and waits until it is Ready.
func (c *Cluster) Add() *grid.Node {
	c.t.Helper()
	m := c.enrol()
	c.start(m)
	c.ready(m)
	return m.node
}

// Restart crashes member i if it is live, and starts a new one at its address
// with its Config. It does not wait, since the new one may need others to return.
func (c *Cluster) Restart(i int) *grid.Node {
	c.t.Helper()
	c.Crash(i)
	c.start(c.member(i))
	return c.Node(i)
}

// Stop shuts member i down, as a deploy does, and returns what Close returned.
func (c *Cluster) Stop(i int) error {
	m, node, _ := c.retire(i)
	defer c.network.Kill(m.ip)
	return node.Close()
}

// Crash ends member i as kill -9 would.
func (c *Cluster) Crash(i int) {
	if m, node, crash := c.retire(i); node != nil {
		c.network.Kill(m.ip)
		crash()
	}
}

func (c *Cluster) retire(i int) (*member, *grid.Node, func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[i]
	m.live = false
	return m, m.node, m.crash
}

// WaitSafe waits until the live members all see each other, are Ready, and
// report that the grid is Safe: ready for the next crash.
func (c *Cluster) WaitSafe() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	for err := c.unsafe(ctx); err != nil; err = c.unsafe(ctx) {
		if time.Sleep(settleInterval); ctx.Err() != nil {
			c.t.Fatalf("gridtest: not safe after %v: %v", settleTimeout, err)
		}
	}
}

func (c *Cluster) unsafe(ctx context.Context) error {
	var live []*grid.Node
	c.mu.Lock()
	for _, m := range c.members {
		if m.live {
			live = append(live, m.node)
		}
	}
	c.mu.Unlock()
	for _, node := range live {
		if err := node.Healthy(); err != nil {
			return fmt.Errorf("%s: %w", node.Addr(), err)
		}
		status, err := node.Status(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", node.Addr(), err)
		}
		if !status.Safe || len(status.Members) != len(live) {
			return fmt.Errorf("%s sees %d of %d members: %v", node.Addr(), len(status.Members), len(live), status.Problems)
		}
	}
	return nil
}

// Leader is the number of the member that decides locks, by the word of that
// member itself, or -1 while none says so.
func (c *Cluster) Leader() int {
	for i := range c.Len() {
		if status, err := c.Node(i).Status(context.Background()); err == nil && status.Leader == c.Node(i).Addr() {
			return i
		}
	}
	return -1
}
