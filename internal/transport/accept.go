package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	maxStrangers = 256
	acceptPause  = 100 * time.Millisecond
)

func (t *Transport) acceptAll() {
	for {
		raw, err := t.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// The host is out of descriptors, most likely, and may recover.
			t.complaints.report("cannot accept a connection", t.addr.String(), err)
			time.Sleep(acceptPause)
			continue
		}
		s := newStream(t.ctx, raw)
		if evicted := t.strangers.add(s); evicted != nil {
			_ = evicted.Close()
			t.complaints.report("refused a connection", evicted.raw.RemoteAddr().String(), errCrowded)
		}
		if !t.spawn(func() { t.admit(s) }) {
			_ = s.Close()
		}
	}
}

var (
	errCrowded = fmt.Errorf("more than %d connections are waiting to shake hands", maxStrangers)
	errMute    = fmt.Errorf("it stayed silent for %v", handshakeTimeout)
	// errStale is routine: peers look for a member at its address after it has gone.
	errStale = errors.New("another member has this address now")
)

func (t *Transport) admit(s *stream) {
	h, err := t.answerHello(s)
	t.strangers.remove(s)
	if err != nil {
		_ = s.Close()
		t.reportRefusal(s, err)
		return
	}
	switch h.purpose {
	case forCalls:
		t.adopt(t.newLink(s, h))
	case forBulk, forAdmin:
		t.run(t.newLink(s, h))
	case forKnock:
		_ = s.Close()
		if t.onKnock != nil && h.from != t.self {
			t.onKnock(h.from, h.addr)
		}
	case forGossip:
		t.offerGossip(s)
	}
}

func (t *Transport) reportRefusal(s *stream, err error) {
	// A TCP health check, or a dialler that gave up, just hangs up.
	for _, routine := range []error{errStale, io.EOF, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, routine) {
			return
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errMute
	}
	t.complaints.report("refused a connection", s.raw.RemoteAddr().String(), err)
}

func (t *Transport) answerHello(s *stream) (hello, error) {
	conn, err := t.secure(s.raw, tls.Server)
	if err != nil {
		return hello{}, err
	}
	h, err := readHello(conn)
	if err != nil {
		return hello{}, err
	}
	answer := t.hello(h.purpose, h.from)
	objection := t.objection(h)
	if objection != nil {
		answer.refusal = objection.Error()
	}
	if _, err := conn.Write(answer.encode()); objection != nil || err != nil {
		return hello{}, errors.Join(objection, err)
	}
	return h, s.open(conn)
}

func (t *Transport) objection(h hello) error {
	switch {
	case h.grid != t.cfg.Grid:
		return fmt.Errorf("the grids' names differ: %.64q dialled %.64q", h.grid, t.cfg.Grid)
	case h.purpose == forAdmin:
		return nil
	case h.to != 0 && h.to != t.self:
		return errStale
	case t.cfg.Alone:
		return errors.New("the member dialled was started without Join, as a grid of one, and takes no peers")
	case !h.addr.IsValid() || h.purpose == forCalls && h.from >= t.self:
		return errors.New("its handshake is malformed")
	}
	return nil
}

// strangers are the connections that have not shaken hands yet. When there are
// too many the oldest goes, so that idle ones cannot keep a real peer out.
type strangers struct {
	mu      sync.Mutex
	waiting []*stream
}

func (q *strangers) add(s *stream) (evicted *stream) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxStrangers {
		evicted = q.waiting[0]
		q.waiting = slices.Delete(q.waiting, 0, 1)
	}
	q.waiting = append(q.waiting, s)
	return evicted
}

func (q *strangers) remove(s *stream) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *stream) bool { return other == s })
}
