package membership

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// LastProbe is how long memberlist's last probe can outlive Close.
const LastProbe = 2 * probeInterval

const probeInterval = time.Second

// gossip runs memberlist, which spreads the word of members that Join does not name.
type gossip struct {
	list   *memberlist.Memberlist
	port   *gossipPort
	hearOf func(base.MemberID, netip.AddrPort)

	mu    sync.Mutex
	alive map[base.MemberID]bool // as memberlist has it
}

func (g *gossip) start(ctx context.Context, t *transport.Transport, log *slog.Logger) error {
	g.port = &gossipPort{
		ctx: ctx, transport: t, packets: make(chan *memberlist.Packet, 64),
	}
	cfg := memberlist.DefaultLANConfig()
	cfg.Name = t.Self().String() // a restart at the same address is a new member
	cfg.Transport, cfg.Events = g.port, g
	cfg.Logger = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	cfg.ProbeInterval, cfg.AwarenessMaxMultiplier = probeInterval, 2
	cfg.DisableTcpPings = true // the call links already test TCP
	cfg.EnableCompression = false
	cfg.PushPullInterval = 15 * time.Second
	var err error
	if g.list, err = memberlist.Create(cfg); err == nil {
		g.port.running.Go(g.port.receivePackets)
	}
	return err
}

// introduce exchanges member lists with a linked member that memberlist does
// not know as alive: by itself it never looks for the other side of a split.
func (g *gossip) introduce(id base.MemberID, addr netip.AddrPort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.alive[id] {
		// Join cannot be cancelled, so it runs off the path that redials.
		g.port.running.Go(func() { _, _ = g.list.Join([]string{addr.String()}) })
	}
}

// NotifyJoin runs under memberlist's lock, as NotifyLeave does, and only takes note.
func (g *gossip) NotifyJoin(node *memberlist.Node) {
	ip, _ := netip.AddrFromSlice(node.Addr)
	if id := g.mark(node, true); id != 0 {
		g.hearOf(id, netip.AddrPortFrom(ip.Unmap(), node.Port))
	}
}

func (g *gossip) NotifyLeave(node *memberlist.Node) { g.mark(node, false) }

func (g *gossip) NotifyUpdate(*memberlist.Node) {}

func (g *gossip) mark(node *memberlist.Node, alive bool) base.MemberID {
	number, _ := strconv.ParseUint(node.Name, 16, 64)
	id := base.MemberID(number)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alive[id] = true; !alive {
		delete(g.alive, id)
	}
	return id
}

// gossipPort is memberlist's transport, over the member's one port.
type gossipPort struct {
	ctx       context.Context
	transport *transport.Transport
	packets   chan *memberlist.Packet
	running   sync.WaitGroup
}

func (p *gossipPort) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	addr := p.transport.Addr()
	return addr.Addr().AsSlice(), int(addr.Port()), nil
}

func (p *gossipPort) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		err = p.transport.SendPacket(to, packet)
	}
	return time.Now(), err
}

func (p *gossipPort) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	return p.transport.DialGossip(ctx, to)
}

func (p *gossipPort) PacketCh() <-chan *memberlist.Packet { return p.packets }

func (p *gossipPort) StreamCh() <-chan net.Conn { return p.transport.GossipStreams() }

// Shutdown has nothing to do: the transport has been closed before.
func (p *gossipPort) Shutdown() error { return nil }

func (p *gossipPort) receivePackets() {
	p.transport.ReceivePackets(func(from netip.AddrPort, packet []byte) {
		select {
		case p.packets <- &memberlist.Packet{Buf: packet, From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
		default: // as a full socket buffer would
		}
	})
}
