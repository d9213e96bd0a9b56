package memnet

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	backlog       = 1024
	firstFreePort = 32768
)

// Host is one machine on a Network. It implements transport.Network.
type Host struct {
	network *Network
	ip      netip.Addr
	ports   map[uint16]*port
	killed  bool
}

// Listen opens a port for connections and packets.
func (h *Host) Listen(addr netip.AddrPort) (net.Listener, transport.PacketConn, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	number := addr.Port()
	if number == 0 {
		for number = firstFreePort; h.ports[number] != nil; {
			number++
		}
	}
	if h.ports[number] != nil {
		return nil, nil, &net.OpError{Op: "listen", Net: "tcp", Err: syscall.EADDRINUSE}
	}
	p := &port{
		host: h, addr: netip.AddrPortFrom(h.ip, number), closed: make(chan struct{}),
		conns: make(chan *conn, backlog), packets: make(chan packet, backlog),
	}
	h.ports[number] = p
	return p, p, nil
}

// Dial waits while either direction is blocked, and is refused if nothing listens.
func (h *Host) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	for {
		c, healed, err := h.tryDial(addr)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
		}
		if c != nil {
			return c, nil
		}
		select {
		case <-healed:
		case <-ctx.Done():
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: ctx.Err()}
		}
	}
}

func (h *Host) tryDial(addr netip.AddrPort) (*conn, <-chan struct{}, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if h.killed {
		return nil, nil, net.ErrClosed
	}
	if n.blocked[route{h.ip, addr.Addr()}] || n.blocked[route{addr.Addr(), h.ip}] {
		return nil, n.healed, nil
	}
	p := n.portAt(addr)
	if p == nil {
		return nil, nil, syscall.ECONNREFUSED
	}
	if len(p.conns) == backlog {
		return nil, nil, syscall.ETIMEDOUT
	}
	near, far := n.connect(netip.AddrPortFrom(h.ip, 0), addr)
	p.conns <- far
	return near, nil, nil
}

// Resolve looks up a name given to SetName.
func (h *Host) Resolve(_ context.Context, _, host string) ([]netip.Addr, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if ips := h.network.names[host]; len(ips) > 0 {
		return ips, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

func (n *Network) portAt(addr netip.AddrPort) *port {
	if h := n.hosts[addr.Addr()]; h != nil {
		return h.ports[addr.Port()]
	}
	return nil
}

// port is both the listener and the packet connection of one port number.
type port struct {
	host    *Host
	addr    netip.AddrPort
	conns   chan *conn
	packets chan packet
	closed  chan struct{}
}

type packet struct {
	from netip.AddrPort
	data []byte
}

func (p *port) Addr() net.Addr { return net.TCPAddrFromAddrPort(p.addr) }

func (p *port) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *port) ReadFromUDPAddrPort(b []byte) (int, netip.AddrPort, error) {
	select {
	case received := <-p.packets:
		return copy(b, received.data), received.from, nil
	case <-p.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (p *port) WriteToUDPAddrPort(b []byte, to netip.AddrPort) (int, error) {
	n := p.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.host.ports[p.addr.Port()] != p {
		return 0, &net.OpError{Op: "write", Net: "udp", Err: net.ErrClosed}
	}
	if n.tap != nil {
		n.tap(b)
	}
	r := route{p.addr.Addr(), to.Addr()}
	if target := n.portAt(to); target != nil && !n.loses(r) {
		sent := packet{p.addr, bytes.Clone(b)}
		time.AfterFunc(n.delays[r], func() {
			select {
			case target.packets <- sent:
			default:
			}
		})
	}
	return len(b), nil
}

func (p *port) Close() error {
	p.host.network.mu.Lock()
	defer p.host.network.mu.Unlock()
	p.close()
	return nil
}

func (p *port) close() {
	if p.host.ports[p.addr.Port()] != p {
		return
	}
	delete(p.host.ports, p.addr.Port())
	close(p.closed)
	for {
		select {
		case unaccepted := <-p.conns:
			unaccepted.close()
		default:
			return
		}
	}
}
