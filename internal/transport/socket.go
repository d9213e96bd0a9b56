package transport

import (
	"net"
	"sync"
	"syscall"
)

// socket is a connection, beneath any TLS, whose writes can be told not to wait.
type socket struct {
	net.Conn
	system syscall.RawConn
	try    func(fd uintptr) bool // made once, so that a write allocates nothing

	mu     sync.Mutex // TLS also writes from the reader's goroutine
	hasty  bool
	unsent []byte // what the system did not take at once; it precedes the next write
}

// newSocket returns nil for a connection that cannot write without waiting.
func newSocket(conn net.Conn) *socket {
	withDescriptor, ok := conn.(syscall.Conn)
	if !ok || !canWriteAtOnce {
		return nil
	}
	system, err := withDescriptor.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{Conn: conn, system: system}
	s.try = func(fd uintptr) bool {
		s.unsent = s.unsent[:copy(s.unsent, s.unsent[writeAtOnce(fd, s.unsent):])]
		return true
	}
	return s
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasty {
		s.unsent = append(s.unsent, b...)
		return len(b), nil
	}
	if len(s.unsent) > 0 {
		_, err := s.Conn.Write(s.unsent)
		if s.unsent = s.unsent[:0]; err != nil {
			return 0, err
		}
	}
	if len(b) == 0 {
		return 0, nil
	}
	return s.Conn.Write(b)
}

// writeHastily writes b through over, which lies on s, without waiting. If it
// reports false, some is left for the next Write, which also meets any error.
func (s *socket) writeHastily(over net.Conn, b []byte) bool {
	s.mu.Lock()
	s.hasty = true
	s.mu.Unlock()
	_, err := over.Write(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasty = false
	if err != nil {
		_ = s.Close() // the reader ends the link
	}
	return s.system.Write(s.try) == nil && len(s.unsent) == 0
}
