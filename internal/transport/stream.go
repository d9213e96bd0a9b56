package transport

import (
	"context"
	"net"
	"time"
)

// stream is a connection to a peer that has shaken hands.
type stream struct {
	net.Conn
	raw    net.Conn
	socket *socket         // raw, if that is the system's
	ctx    context.Context // ends with the stream
	cancel context.CancelFunc
}

func newStream(owner context.Context, raw net.Conn) *stream {
	s := &stream{Conn: raw, raw: raw, socket: newSocket(raw)}
	if s.socket != nil {
		s.raw = s.socket
	}
	s.ctx, s.cancel = context.WithCancel(owner)
	context.AfterFunc(s.ctx, func() { _ = raw.Close() })
	return s
}

func (s *stream) open(conn net.Conn) error {
	s.Conn = conn
	return s.raw.SetDeadline(time.Time{})
}

// endWith closes the stream when ctx ends.
func (s *stream) endWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, s.cancel)
	context.AfterFunc(s.ctx, func() { stop() })
}

// Close skips TLS's closing message, which could block on a silent peer.
func (s *stream) Close() error {
	s.cancel()
	return nil
}
