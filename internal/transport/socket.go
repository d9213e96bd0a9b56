package transport

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

var errWouldWait = errors.New("the socket is not ready")

// socket is a TCP connection, beneath any TLS, that makes its own system calls.
// They are cheaper that way, and a write can be told not to wait.
type socket struct {
	net.Conn
	system  syscall.RawConn
	reading transfer

	mu      sync.Mutex // TLS also writes from the reader's goroutine
	writing transfer
	hasty   bool
	unsent  []byte // what the system did not take at once; it precedes the next write
}

// transfer holds the arguments and results of attempt, which is made once so
// that a call allocates nothing. attempt returns false to wait for the socket.
type transfer struct {
	attempt func(fd uintptr) bool
	rest    []byte
	err     error
}

// newSocket returns nil for a connection that is not the system's.
func newSocket(conn net.Conn) *socket {
	withDescriptor, ok := conn.(syscall.Conn)
	if !ok || !hasDirectIO {
		return nil
	}
	system, err := withDescriptor.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{Conn: conn, system: system}
	s.reading.attempt = func(fd uintptr) bool { return s.reading.step(readDirect, fd) }
	s.writing.attempt = func(fd uintptr) bool {
		for len(s.writing.rest) > 0 && s.writing.err == nil {
			if !s.writing.step(writeDirect, fd) {
				return s.hasty
			}
		}
		return true
	}
	return s
}

func (t *transfer) step(move func(uintptr, []byte) (int, error), fd uintptr) (ready bool) {
	n, err := move(fd, t.rest)
	if errors.Is(err, errWouldWait) {
		return false
	}
	t.rest, t.err = t.rest[n:], err
	return true
}

func (t *transfer) run(poll func(func(uintptr) bool) error, b []byte) (int, error) {
	t.rest, t.err = b, nil
	err := poll(t.attempt)
	n := len(b) - len(t.rest)
	t.rest = nil
	return n, cmp.Or(err, t.err)
}

func (s *socket) Read(b []byte) (int, error) {
	n, err := s.reading.run(s.system.Read, b)
	if n == 0 && err == nil && len(b) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasty {
		s.unsent = append(s.unsent, b...)
		return len(b), nil
	}
	if err := s.sendUnsent(); err != nil || len(b) == 0 {
		return 0, err
	}
	return s.writing.run(s.system.Write, b)
}

func (s *socket) sendUnsent() error {
	if len(s.unsent) == 0 {
		return nil
	}
	n, err := s.writing.run(s.system.Write, s.unsent)
	s.unsent = s.unsent[:copy(s.unsent, s.unsent[n:])]
	return err
}

// writeHastily writes b through over, which lies on s, without waiting. If it
// reports false, some is left for the next Write.
func (s *socket) writeHastily(over net.Conn, b []byte) bool {
	s.mu.Lock()
	s.hasty = true
	s.mu.Unlock()
	_, err := over.Write(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	if cmp.Or(err, s.sendUnsent()) != nil {
		_ = s.Close() // the reader ends the link
	}
	s.hasty = false
	return len(s.unsent) == 0
}
