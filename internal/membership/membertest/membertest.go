// Package membertest starts transports and memberships on an in-memory
// network, for the engines' own cluster tests in a synctest bubble.
package membertest

import (
	"context"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/transport/memnet"
)

// Cluster makes members. Its fields apply to those added after they are set.
type Cluster struct {
	Network *memnet.Network
	Expect  int // 3 at first
	Logger  *slog.Logger
	Members []*Member

	t testing.TB
}

// Member is a transport and a membership to build an engine on, before Start.
type Member struct {
	IP         netip.Addr
	Transport  *transport.Transport
	Membership *membership.Membership

	cluster *Cluster
}

// New returns an empty cluster, whose members stop when the test ends.
func New(t testing.TB) *Cluster {
	c := &Cluster{Network: memnet.New(), Expect: 3, Logger: slog.New(slog.DiscardHandler), t: t}
	t.Cleanup(func() {
		for _, m := range c.Members {
			m.Membership.Close()
		}
		time.Sleep(membership.LastProbe)
	})
	return c
}

// IP is the address of the member that is added as number i, counting from 0.
func IP(i int) netip.Addr { return netip.AddrFrom4([4]byte{127, 1, byte((i + 1) >> 8), byte(i + 1)}) }

// Add makes a member at the next address. Its Join names the first three
// addresses and every earlier member's.
func (c *Cluster) Add() *Member { return c.AddAt(IP(len(c.Members))) }

// AddAt is Add at a given address, such as a crashed member's.
func (c *Cluster) AddAt(ip netip.Addr) *Member {
	var join []transport.Address
	for i := range max(3, len(c.Members)) {
		join = append(join, transport.Address{Host: IP(i).String(), Port: transport.DefaultPort})
	}
	return c.AddJoining(ip, join...)
}

// AddJoining is AddAt with a given Join. Without one it is a grid of one.
func (c *Cluster) AddJoining(ip netip.Addr, join ...transport.Address) *Member {
	t, err := transport.New(transport.Config{
		Network: c.Network.Host(ip), Listen: netip.AddrPortFrom(ip, transport.DefaultPort),
		Alone: len(join) == 0, Logger: c.Logger,
	})
	require.NoError(c.t, err)
	m := &Member{IP: ip, Transport: t, cluster: c, Membership: membership.New(membership.Config{
		Transport: t, Join: join, Expect: c.Expect, Wall: time.Now, Logger: c.Logger,
	})}
	c.Members = append(c.Members, m)
	return m
}

// Split silences all traffic between members of different sides.
func (c *Cluster) Split(sides ...[]*Member) {
	ips := make([][]netip.Addr, len(sides))
	for i, side := range sides {
		for _, m := range side {
			ips[i] = append(ips[i], m.IP)
		}
	}
	c.Network.Split(ips...)
}

// Heal ends every fault of the network.
func (c *Cluster) Heal() { c.Network.Heal() }

// Start serves the port and looks for the grid.
func (m *Member) Start() { require.NoError(m.cluster.t, m.Membership.Start()) }

// Crash ends the member as kill -9 would. Close its engine afterwards.
func (m *Member) Crash() {
	m.cluster.Network.Kill(m.IP)
	m.Membership.Close()
}

// Stop says goodbye and ends the member. Have its engine leave first.
func (m *Member) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	m.Membership.Leave(ctx)
	m.Membership.Close()
}
