package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Stream is a connection to a peer that has shaken hands.
type Stream struct {
	net.Conn
	raw    net.Conn
	peer   base.MemberID
	ctx    context.Context // ends with the stream
	cancel context.CancelFunc
}

func newStream(owner context.Context, raw net.Conn) *Stream {
	s := &Stream{Conn: raw, raw: raw}
	s.ctx, s.cancel = context.WithCancel(owner)
	context.AfterFunc(s.ctx, func() { _ = raw.Close() })
	return s
}

func (s *Stream) open(conn net.Conn, peer base.MemberID) error {
	s.Conn, s.peer = conn, peer
	return s.raw.SetDeadline(time.Time{})
}

// endWith closes the stream when ctx ends.
func (s *Stream) endWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, s.cancel)
	context.AfterFunc(s.ctx, func() { stop() })
}

// Peer is the member at the other end.
func (s *Stream) Peer() base.MemberID { return s.peer }

// Close skips TLS's closing message, which could block on a silent peer.
func (s *Stream) Close() error {
	s.cancel()
	return nil
}

// DialRaft opens a stream for Raft to that very member.
func (t *Transport) DialRaft(ctx context.Context, id base.MemberID) (net.Conn, error) {
	l := t.links.to(id)
	if l == nil {
		return nil, fmt.Errorf("no link to member %v", id)
	}
	s, _, err := t.dialBeside(ctx, l, forRaft)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// DialGossip opens a stream for memberlist to whoever is at addr.
func (t *Transport) DialGossip(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	s, _, err := t.dial(ctx, addr, forGossip, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// RaftListener accepts the streams that peers open with DialRaft. Each call
// gives a new listener; closing one leaves the port open.
func (t *Transport) RaftListener() net.Listener { return t.raft.listen() }

// GossipListener accepts the streams that peers open with DialGossip.
func (t *Transport) GossipListener() net.Listener { return t.gossip.listen() }

// streamListener hands the incoming streams of one purpose to a library that
// expects a listener of its own.
type streamListener struct {
	streams chan *Stream
	addr    netip.AddrPort
	ctx     context.Context
	cancel  context.CancelFunc
}

func (t *Transport) newStreamListener() *streamListener {
	return &streamListener{streams: make(chan *Stream), addr: t.addr, ctx: t.ctx}
}

func (l *streamListener) listen() *streamListener {
	ctx, cancel := context.WithCancel(l.ctx)
	return &streamListener{streams: l.streams, addr: l.addr, ctx: ctx, cancel: cancel}
}

func (l *streamListener) offer(s *Stream) {
	select {
	case l.streams <- s:
	case <-s.ctx.Done():
	case <-time.After(handshakeTimeout):
		_ = s.Close()
	}
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case s := <-l.streams:
		return s, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Close() error {
	l.cancel()
	return nil
}

func (l *streamListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }
