package transport

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Silence is counted in pings, not in elapsed time, so a member that was
// paused or starved does not blame its peers when it wakes.
const (
	pingInterval = 500 * time.Millisecond
	silentPings  = 7
)

// linkSet holds every open link, and finds a member's call link without a lock.
type linkSet struct {
	byMember atomic.Pointer[map[base.MemberID]*link]

	mu   sync.Mutex
	open map[*link]bool
	// over is closed once a member's latest call link has ended and said so.
	over map[base.MemberID]chan struct{}
}

func (s *linkSet) to(id base.MemberID) *link {
	if links := s.byMember.Load(); links != nil {
		return (*links)[id]
	}
	return nil
}

func (s *linkSet) all() []*link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

func (s *linkSet) track(l *link, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*link]bool{}
	}
	if open {
		s.open[l] = true
	} else {
		delete(s.open, l)
	}
}

// route makes l the call link to id; nil removes it.
func (s *linkSet) route(id base.MemberID, l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	links := map[base.MemberID]*link{}
	if old := s.byMember.Load(); old != nil {
		maps.Copy(links, *old)
	}
	if links[id] = l; l == nil {
		delete(links, id)
	}
	s.byMember.Store(&links)
}

// takeTurn ends any earlier call link to id and waits for its reader, so that
// a member's messages are never handled out of order or two at a time.
func (s *linkSet) takeTurn(id base.MemberID) (release func()) {
	for {
		s.mu.Lock()
		earlier, busy := s.over[id]
		if !busy {
			over := make(chan struct{})
			if s.over == nil {
				s.over = map[base.MemberID]chan struct{}{}
			}
			s.over[id] = over
			s.mu.Unlock()
			return func() {
				s.mu.Lock()
				delete(s.over, id)
				s.mu.Unlock()
				close(over)
			}
		}
		s.mu.Unlock()
		if l := s.to(id); l != nil {
			_ = l.stream.Close()
		}
		select {
		case <-earlier:
		case <-time.After(pingInterval): // it had not been routed yet
		}
	}
}

// adopt makes l the call link to its peer.
func (t *Transport) adopt(l *link) {
	release := t.links.takeTurn(l.peer)
	t.links.route(l.peer, l)
	down := func() {
		t.links.route(l.peer, nil)
		t.tellLink(l.peer, false)
		release()
	}
	t.tellLink(l.peer, true)
	if !t.spawn(func() { t.serveLink(l); down() }) {
		l.end()
		down()
	}
}

// run serves a link that is not a call link.
func (t *Transport) run(l *link) {
	if !t.spawn(func() { t.serveLink(l) }) {
		l.end()
	}
}

func (t *Transport) serveLink(l *link) {
	t.links.track(l, true)
	defer t.links.track(l, false)
	if t.spawn(l.write) {
		l.read()
	}
	l.end()
}

func (t *Transport) tellLink(id base.MemberID, up bool) {
	for _, hook := range t.onLink {
		hook(id, up)
	}
}

// LinkAddr is the address of a member whose call link is up.
func (t *Transport) LinkAddr(id base.MemberID) (netip.AddrPort, bool) {
	if l := t.links.to(id); l != nil {
		return l.addr, true
	}
	return netip.AddrPort{}, false
}

func (t *Transport) watchLinks() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		for _, l := range t.links.all() {
			if l.silence.Add(1) >= silentPings {
				_ = l.stream.Close()
			}
			l.shrink.Store(true)
			l.send(framePing, 0, nil)
		}
	}
}
