package transport

import (
	"context"
	"net"
	"net/netip"
)

// Network is what a member needs of the machine: OS, or a host of memnet.
type Network interface {
	// Listen opens TCP and UDP on one port. Port 0 picks a free one.
	Listen(addr netip.AddrPort) (net.Listener, PacketConn, error)
	Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	// Resolve looks a name up; family is "ip", "ip4" or "ip6".
	Resolve(ctx context.Context, family, host string) ([]netip.Addr, error)
}

// PacketConn is the part of *net.UDPConn that gossip uses.
type PacketConn interface {
	ReadFromUDPAddrPort(b []byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort(b []byte, to netip.AddrPort) (int, error)
	Close() error
}

// OS is the machine's real network.
type OS struct{}

// Listen implements Network.
func (OS) Listen(addr netip.AddrPort) (net.Listener, PacketConn, error) {
	// The port that TCP picks may be taken for UDP, so port 0 gets several tries.
	for triesLeft := 10; ; triesLeft-- {
		tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
		if err != nil {
			return nil, nil, err
		}
		bound := netip.AddrPortFrom(addr.Addr(), endpointOf(tcp.Addr()).Port())
		udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(bound))
		if err == nil {
			return tcp, udp, nil
		}
		_ = tcp.Close()
		if addr.Port() != 0 || triesLeft == 0 {
			return nil, nil, err
		}
	}
}

// Dial implements Network.
func (OS) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}

// Resolve implements Network.
func (OS) Resolve(ctx context.Context, family, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, family, host)
}

func endpointOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
