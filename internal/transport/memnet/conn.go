package memnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// A writer waits while this much is unread, as with a socket's buffers.
const window = 1 << 20

// pipe is one direction of a connection.
type pipe struct {
	route    route
	changed  sync.Cond
	segments []segment
	unread   int
	broken   bool // by Reset
	deserted bool // its reader has closed
}

type segment struct {
	data    []byte // nil ends the stream
	arrives time.Time
	held    bool // sent into a block
}

func (p *pipe) release() {
	for i := range p.segments {
		p.segments[i].held = false
	}
	p.changed.Broadcast()
}

func (p *pipe) reset() {
	p.broken, p.segments = true, nil
	p.changed.Broadcast()
}

// wait returns at the next change, or at the earliest of the times that are set.
func (p *pipe) wait(times ...time.Time) {
	for _, at := range times {
		if !at.IsZero() {
			defer time.AfterFunc(time.Until(at), p.wake).Stop()
		}
	}
	p.changed.Wait()
}

func (p *pipe) wake() {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.changed.Broadcast()
}

type conn struct {
	network         *Network
	local, remote   netip.AddrPort
	in, out         *pipe
	readBy, writeBy time.Time
	closed          bool
}

func (n *Network) connect(from, to netip.AddrPort) (near, far *conn) {
	there := &pipe{route: route{from.Addr(), to.Addr()}, changed: sync.Cond{L: &n.mu}}
	back := &pipe{route: route{to.Addr(), from.Addr()}, changed: sync.Cond{L: &n.mu}}
	near = &conn{network: n, local: from, remote: to, in: back, out: there}
	far = &conn{network: n, local: to, remote: from, in: there, out: back}
	n.conns[near], n.conns[far] = true, true
	return near, far
}

func (c *conn) failure(op string, p *pipe, deadline time.Time) error {
	var err error
	switch {
	case c.closed:
		err = net.ErrClosed
	case p.broken:
		err = syscall.ECONNRESET
	case !deadline.IsZero() && !time.Now().Before(deadline):
		err = os.ErrDeadlineExceeded
	default:
		return nil
	}
	return &net.OpError{Op: op, Net: "tcp", Err: err}
}

func (c *conn) Read(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.failure("read", c.in, c.readBy); err != nil {
			return 0, err
		}
		if len(c.in.segments) == 0 || c.in.segments[0].held {
			c.in.wait(c.readBy)
			continue
		}
		first := &c.in.segments[0]
		if time.Now().Before(first.arrives) {
			c.in.wait(c.readBy, first.arrives)
			continue
		}
		if first.data == nil {
			return 0, io.EOF
		}
		n := copy(b, first.data)
		if first.data = first.data[n:]; len(first.data) == 0 {
			*first, c.in.segments = segment{}, c.in.segments[1:]
		}
		c.in.unread -= n
		c.in.changed.Broadcast()
		return n, nil
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.failure("write", c.out, c.writeBy); err != nil {
			return 0, err
		}
		if c.out.deserted || len(b) == 0 {
			return len(b), nil
		}
		if c.out.unread < window {
			break
		}
		c.out.wait(c.writeBy)
	}
	if c.network.tap != nil {
		c.network.tap(b)
	}
	c.push(bytes.Clone(b))
	return len(b), nil
}

func (c *conn) push(data []byte) {
	n, p := c.network, c.out
	p.segments = append(p.segments, segment{data, time.Now().Add(n.delays[p.route]), n.blocked[p.route]})
	p.unread += len(data)
	p.changed.Broadcast()
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	if c.closed {
		return
	}
	c.closed, c.in.deserted, c.in.segments = true, true, nil
	delete(c.network.conns, c)
	c.in.changed.Broadcast()
	c.push(nil)
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.readBy, c.in, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writeBy, c.out, t) }

func (c *conn) setDeadline(deadline *time.Time, p *pipe, t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	*deadline = t
	p.changed.Broadcast()
	return nil
}
