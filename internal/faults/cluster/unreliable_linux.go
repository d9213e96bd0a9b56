package cluster

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/transport"
)

// unreliable is the real network, with delays and resets made inside the
// member's process: not every kernel has netem or can destroy a socket.
type unreliable struct {
	transport.OS
	mu     sync.Mutex
	self   netip.Addr
	delays map[netip.Addr]time.Duration
	conns  map[*slowConn]bool
}

func newUnreliable() *unreliable {
	return &unreliable{delays: map[netip.Addr]time.Duration{}, conns: map[*slowConn]bool{}}
}

func (u *unreliable) Listen(addr netip.AddrPort) (net.Listener, transport.PacketConn, error) {
	u.self = addr.Addr()
	listener, packets, err := u.OS.Listen(addr)
	return slowListener{listener, u}, packets, err
}

// Dial uses the member's own address, so that peers on loopback can tell who calls.
func (u *unreliable) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: u.self.AsSlice()}}
	return u.track(dialer.DialContext(ctx, "tcp", addr.String()))
}

func (u *unreliable) track(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	c := &slowConn{conn, u, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.conns[c] = true
	return c, nil
}

func (u *unreliable) delay(d delay) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if d.To.IsValid() {
		u.delays[d.To] = d.By
	} else {
		clear(u.delays)
	}
}

func (u *unreliable) reset(peer netip.Addr) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for c := range u.conns {
		if c.peer == peer {
			_ = c.Conn.(*net.TCPConn).SetLinger(0)
			_ = c.Conn.Close()
		}
	}
}

type slowListener struct {
	net.Listener
	network *unreliable
}

func (l slowListener) Accept() (net.Conn, error) { return l.network.track(l.Listener.Accept()) }

type slowConn struct {
	net.Conn
	network *unreliable
	peer    netip.Addr
}

func (c *slowConn) Write(b []byte) (int, error) {
	c.network.mu.Lock()
	d := c.network.delays[c.peer]
	c.network.mu.Unlock()
	time.Sleep(d)
	return c.Conn.Write(b)
}

func (c *slowConn) Close() error {
	c.network.mu.Lock()
	delete(c.network.conns, c)
	c.network.mu.Unlock()
	return c.Conn.Close()
}
