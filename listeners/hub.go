package listeners

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Config is what a Hub needs from the map.
type Config struct {
	Transport *transport.Transport
	Logger    *slog.Logger
	Wall      func() time.Time
	// Replicate calls write under partition p's lock, with the seq of its next
	// change, and ships the note that it returns, if any, like a change. It does
	// nothing unless this member takes writes for p, and never waits for the backup.
	Replicate func(p int, write func(seq uint64) (note []byte))
}

// Hub is one member's journals, sessions and subscriptions.
type Hub struct {
	server server
	client client
	budget *budget

	stop    context.CancelFunc
	keeping sync.WaitGroup
}

// Stats are one member's figures.
type Stats struct {
	Subscriptions int    // open on this member
	Events, Gaps  uint64 // handed to their handlers
	JournalBytes  int64
}

// New registers the hub with the transport, which must not serve yet.
func New(cfg Config) *Hub {
	sessions := newSessionTable()
	h := &Hub{
		server: server{
			self: cfg.Transport.Self(), journals: make([]Journal, partitions),
			sessions: sessions, replicate: cfg.Replicate,
		},
		client: client{transport: cfg.Transport, log: cfg.Logger},
		budget: newBudget(journalBytes),
	}
	h.client.life, h.stop = context.WithCancel(context.Background())
	h.client.routes.Store(&routes{changed: make(chan struct{})})
	for p := range h.server.journals {
		j := &h.server.journals[p]
		j.budget, j.wall = h.budget, cfg.Wall
		j.wake = func(name string) { sessions.wake(name, p) }
		j.led = func() { sessions.wakeEveryMap(p) }
		j.handedOver = func(to heir) { h.announce(uint8(p), to) }
	}

	run := h.server.run
	cfg.Transport.Handle(methodPoll, func(r transport.Request) {
		if p, err := decodePoll(r.Body); err != nil {
			r.Fail(err)
		} else {
			sessions.offer(r.From, openPoll{p, r.Responder}, run)
		}
	})
	cfg.Transport.Handle(methodHeir, h.client.routes.receive)
	cfg.Transport.OnLink(func(id base.MemberID, up bool) {
		if !up {
			sessions.disconnect(id)
		}
	})
	return h
}

// Start begins to keep the journals within their bounds.
func (h *Hub) Start() { h.keeping.Go(h.keep) }

// Close ends every subscription and session. It does not wait for handlers that
// are running, since one of them may be its caller.
func (h *Hub) Close() {
	h.stop()
	h.server.sessions.close()
	h.keeping.Wait()
}

// Journal returns a partition's journal.
func (h *Hub) Journal(p int) *Journal { return &h.server.journals[p] }

// Stats is cheap.
func (h *Hub) Stats() Stats {
	return Stats{
		Subscriptions: int(h.client.open.Load()),
		Events:        h.client.events.Load(), Gaps: h.client.gaps.Load(),
		JournalBytes: h.budget.used.Load(),
	}
}

func (h *Hub) keep() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-h.client.life.Done():
			return
		case <-h.budget.full:
			h.budget.makeRoom(h.server.journals)
		case <-ticker.C:
			now, wanted := h.budget.clock.now(), h.server.sessions.maps()
			for p := range h.server.journals {
				if j := h.Journal(p); j.sweep(now, wanted) {
					h.server.replicate(p, j.review)
				}
			}
		}
	}
}

// A client is what subscriptions share.
type client struct {
	transport *transport.Transport
	log       *slog.Logger
	life      context.Context // ends at Close
	routes    router

	lastID       atomic.Uint64
	open         atomic.Int64
	events, gaps atomic.Uint64
}
