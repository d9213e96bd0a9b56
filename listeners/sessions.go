package listeners

import (
	"slices"
	"sync"

	"github.com/filbertgrid/filbert/internal/base"
)

// sessionTable knows who subscribes to which map at this member.
type sessionTable struct {
	mu     sync.RWMutex
	byKey  map[sessionKey]*session // those that take polls
	byMap  map[string][]*session   // those that run
	closed bool

	running sync.WaitGroup
}

func newSessionTable() *sessionTable {
	return &sessionTable{byKey: map[sessionKey]*session{}, byMap: map[string][]*session{}}
}

// offer hands the poll to its session, and starts that with run if it is new.
func (t *sessionTable) offer(from base.MemberID, p openPoll, run func(*session)) {
	key := sessionKey{from, p.subscription}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		p.Fail(base.ErrClosed)
		return
	}
	s := t.byKey[key]
	if s == nil {
		s = &session{key: key, query: p.query, polls: make(chan openPoll, 1), wakeup: make(chan struct{}, 1)}
		t.byKey[key] = s
		t.byMap[s.query.Map] = append(t.byMap[s.query.Map], s)
		t.running.Go(func() { run(s) })
	}
	if p.last {
		delete(t.byKey, key)
	}
	s.offer(p)
}

// remove is the last thing that a session's goroutine does.
func (t *sessionTable) remove(s *session) {
	s.end()
	t.mu.Lock()
	defer t.mu.Unlock()
	name := s.query.Map
	if t.byMap[name] = slices.DeleteFunc(t.byMap[name], func(other *session) bool { return other == s }); len(t.byMap[name]) == 0 {
		delete(t.byMap, name)
	}
	for _, other := range t.byMap[name] {
		if s.query.Group != "" && other.query.Group == s.query.Group {
			other.touchAll()
		}
	}
}

// disconnect ends a member's sessions, which frees the partitions that they held.
func (t *sessionTable) disconnect(member base.MemberID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, s := range t.byKey {
		if key.member == member {
			delete(t.byKey, key)
			s.end()
		}
	}
}

func (t *sessionTable) close() {
	t.mu.Lock()
	t.closed = true
	for _, s := range t.byKey {
		s.end()
	}
	t.mu.Unlock()
	t.running.Wait()
}

func (t *sessionTable) wake(name string, p int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.byMap[name] {
		s.touch(p)
	}
}

func (t *sessionTable) wakeEveryMap(p int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range t.byKey {
		s.touch(p)
	}
}

func (t *sessionTable) count(name string) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.byMap[name])
}

// hasConsumer reports whether the member has a consumer in the query's group.
func (t *sessionTable) hasConsumer(member base.MemberID, q *Query) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.ContainsFunc(t.byMap[q.Map], func(s *session) bool {
		return s.key.member == member && s.query.Group == q.Group
	})
}

// members names those that subscribe here.
func (t *sessionTable) members() map[base.MemberID]bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	ids := map[base.MemberID]bool{}
	for key := range t.byKey {
		ids[key.member] = true
	}
	return ids
}

// maps names those that somebody subscribes to.
func (t *sessionTable) maps() map[string]bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	names := make(map[string]bool, len(t.byMap))
	for name := range t.byMap {
		names[name] = true
	}
	return names
}
