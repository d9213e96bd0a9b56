// Package memnet is an in-memory network whose faults a test controls. It
// blocks only on sync.Cond, channels and timers, so it works in a synctest
// bubble. One mutex guards all of a Network.
package memnet

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

// Network connects hosts, which are told apart by IP address.
type Network struct {
	mu      sync.Mutex
	hosts   map[netip.Addr]*Host
	names   map[string][]netip.Addr
	blocked map[route]bool
	delays  map[route]time.Duration
	loss    float64
	healed  chan struct{} // closed, and replaced, when a route opens
	conns   map[*conn]bool
	tap     func([]byte)
}

type route struct{ from, to netip.Addr }

// New returns a network with no faults.
func New() *Network {
	return &Network{
		hosts: map[netip.Addr]*Host{}, names: map[string][]netip.Addr{}, conns: map[*conn]bool{},
		blocked: map[route]bool{}, delays: map[route]time.Duration{}, healed: make(chan struct{}),
	}
}

// Host returns the host at ip, which is a new one after Kill.
func (n *Network) Host(ip netip.Addr) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[ip] == nil {
		n.hosts[ip] = &Host{network: n, ip: ip, ports: map[uint16]*port{}}
	}
	return n.hosts[ip]
}

// SetName makes a DNS name resolve to ips.
func (n *Network) SetName(name string, ips ...netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name] = ips
}

// Block silences one direction. Packets are lost; what is written to a
// connection arrives after Heal, as TCP would resend it.
func (n *Network) Block(from, to netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocked[route{from, to}] = true
}

// Split blocks all traffic between hosts of different sides.
func (n *Network) Split(sides ...[]netip.Addr) {
	for i, side := range sides {
		for _, other := range sides[:i] {
			for _, a := range side {
				for _, b := range other {
					n.Block(a, b)
					n.Block(b, a)
				}
			}
		}
	}
}

// Heal ends every block, delay and loss of packets.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.blocked)
	clear(n.delays)
	n.loss = 0
	n.resume()
}

func (n *Network) resume() {
	close(n.healed)
	n.healed = make(chan struct{})
	for c := range n.conns {
		if !n.blocked[c.in.route] {
			c.in.release()
		}
	}
}

// Delay makes what is sent in one direction take d to arrive.
func (n *Network) Delay(from, to netip.Addr, d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delays[route{from, to}] = d
}

// DropPackets loses that share, from 0 to 1, of all UDP packets.
func (n *Network) DropPackets(share float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loss = share
}

func (n *Network) loses(r route) bool { return n.blocked[r] || rand.Float64() < n.loss }

// Tap shows see all that is sent from now on. It runs under the network's lock.
func (n *Network) Tap(see func([]byte)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tap = see
}

// Reset breaks every connection between two hosts and loses what was on its way.
func (n *Network) Reset(a, b netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.in.route == (route{a, b}) || c.in.route == (route{b, a}) {
			c.in.reset()
		}
	}
}

// Kill does what the kernel does for a killed process: its ports refuse, its
// connections close, and it sends nothing more.
func (n *Network) Kill(ip netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	h := n.hosts[ip]
	if h == nil {
		return
	}
	delete(n.hosts, ip)
	h.killed = true
	for _, p := range h.ports {
		p.close()
	}
	for c := range n.conns {
		if c.local.Addr() == ip {
			c.close()
		}
	}
}
