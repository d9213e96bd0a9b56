package cluster

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
	"github.com/filbertgrid/filbert/internal/faults/agent"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Simulation is a Cluster on the in-memory network.
type Simulation struct {
	grid    *gridtest.Cluster
	options Options
	latency time.Duration

	mu      sync.Mutex
	members map[int]*simulated
}

type simulated struct {
	*agent.Agent
	crashed atomic.Bool
	resumed atomic.Pointer[chan struct{}] // nil unless paused
}

// Simulate starts a cluster in which messages take from one to three times
// latency. With none, no fault would ever meet a call on its way.
func Simulate(t *testing.T, options Options, latency time.Duration) *Simulation {
	s := &Simulation{options: options, latency: latency, members: map[int]*simulated{}}
	slot := 0
	s.grid = gridtest.New(t, options.Members, func(cfg *grid.Config) {
		cfg.DataDir, cfg.SessionTTL, cfg.Logger = options.Dir(slot), options.SessionTTL, logger(options.Log, options.LogLevel, slot)
		slot++
	})
	for slot := range options.Members {
		s.adopt(slot)
	}
	return s
}

func (s *Simulation) adopt(slot int) {
	s.restoreLatency(slot)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[slot] = &simulated{Agent: agent.New(s.grid.Node(slot), s.options.Events)}
}

func (s *Simulation) restoreLatency(slot int) {
	for other := range s.grid.Len() {
		s.grid.Delay(slot, other, s.latency*time.Duration(1+(slot+2*other)%3))
		s.grid.Delay(other, slot, s.latency*time.Duration(1+(other+2*slot)%3))
	}
}

func (s *Simulation) member(slot int) *simulated {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[slot]
}

// Start implements Cluster.
func (s *Simulation) Start(slots ...int) {
	for _, slot := range slots {
		if slot == s.grid.Len() {
			s.grid.Add()
		} else {
			s.grid.Restart(slot)
		}
		s.adopt(slot)
	}
}

// Member implements Cluster.
func (s *Simulation) Member(slot int) Member { return s.member(slot) }

// Stop implements Cluster.
func (s *Simulation) Stop(slot int) error { return s.grid.Stop(slot) }

// Crash implements Cluster.
func (s *Simulation) Crash(slot int) {
	s.member(slot).crashed.Store(true)
	s.grid.Crash(slot)
}

// Pause holds back the member's traffic and its clients. Its timers run on,
// since goroutines cannot be stopped from outside.
func (s *Simulation) Pause(slot int) {
	resumed := make(chan struct{})
	s.member(slot).resumed.CompareAndSwap(nil, &resumed)
	for other := range s.grid.Len() {
		if other != slot {
			s.grid.Split([]int{slot}, []int{other})
		}
	}
}

// SetClock implements Cluster.
func (s *Simulation) SetClock(slot int, offset time.Duration) { s.grid.SetClock(slot, offset) }

// CanFilter implements Cluster.
func (s *Simulation) CanFilter() bool { return true }

// Block implements Cluster.
func (s *Simulation) Block(from, to int) { s.grid.Block(from, to) }

// LosePackets implements Cluster.
func (s *Simulation) LosePackets(share float64) { s.grid.DropPackets(share) }

// Delay implements Cluster.
func (s *Simulation) Delay(from, to int, d time.Duration) { s.grid.Delay(from, to, d) }

// Reset implements Cluster.
func (s *Simulation) Reset(a, b int) { s.grid.ResetConnections(a, b) }

// Heal implements Cluster.
func (s *Simulation) Heal() {
	s.grid.Heal()
	for slot := range s.grid.Len() {
		s.restoreLatency(slot)
		if resumed := s.member(slot).resumed.Swap(nil); resumed != nil {
			close(*resumed)
		}
	}
}

func (m *simulated) Do(q history.Request) history.Reply {
	m.awake()
	// A Finish must get through, or its function would never return.
	if m.crashed.Load() && q.Op != history.Finish {
		return neverSent
	}
	reply := m.Agent.Do(q)
	if m.awake(); m.crashed.Load() {
		if reply.Fence != 0 && (q.Op == history.Do || q.Op == history.Confirm) {
			m.Agent.Do(history.Request{Op: history.Finish, Handle: q.ID})
		}
		return cutShort
	}
	return reply
}

func (m *simulated) awake() {
	if resumed := m.resumed.Load(); resumed != nil {
		<-*resumed
	}
}
