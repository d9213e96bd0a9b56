package gridtest

import (
	"net/netip"
	"time"
)

// Split silences all traffic between members of different sides. A member that
// is on no side still reaches all.
func (c *Cluster) Split(sides ...[]int) {
	ips := make([][]netip.Addr, len(sides))
	for i, side := range sides {
		for _, member := range side {
			ips[i] = append(ips[i], c.member(member).ip)
		}
	}
	c.network.Split(ips...)
}

// Block silences one direction between two members.
func (c *Cluster) Block(from, to int) { c.network.Block(c.member(from).ip, c.member(to).ip) }

// Delay makes traffic in one direction take d.
func (c *Cluster) Delay(from, to int, d time.Duration) {
	c.network.Delay(c.member(from).ip, c.member(to).ip, d)
}

// DropPackets loses that share, from 0 to 1, of gossip's packets.
func (c *Cluster) DropPackets(share float64) { c.network.DropPackets(share) }

// ResetConnections breaks the connections between two members, once, and loses
// what was on its way.
func (c *Cluster) ResetConnections(a, b int) { c.network.Reset(c.member(a).ip, c.member(b).ip) }

// Heal ends every split, block, delay and loss of packets.
func (c *Cluster) Heal() { c.network.Heal() }

// SetClock puts member i's wall clock off by offset, from now on.
func (c *Cluster) SetClock(i int, offset time.Duration) { c.member(i).skew.Store(int64(offset)) }
