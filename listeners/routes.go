package listeners

import (
	"sync"
	"sync/atomic"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// routes says where subscriptions poll.
type routes struct {
	primaries [partitions]base.MemberID
	changed   chan struct{} // closed when there are newer routes
}

// An heir is the member to which a partition was handed under one table. During
// a long move, the next table may come a second later.
type heir struct {
	table  uint64
	member base.MemberID
}

// A router makes routes from the latest table and the hand-overs since.
type router struct {
	atomic.Pointer[routes]

	mu        sync.Mutex
	table     uint64
	primaries [partitions]base.MemberID
	heirs     [partitions]heir
}

// Route tells the hub each partition's primary in the table with that epoch.
func (h *Hub) Route(table uint64, primaries [partitions]base.MemberID) {
	r := &h.client.routes
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table, r.primaries = table, primaries
	r.publish()
}

// redirect may come before the table that it amends.
func (r *router) redirect(p uint8, to heir) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to.table >= r.table {
		r.heirs[p] = to
		r.publish()
	}
}

func (r *router) publish() {
	primaries := r.primaries
	for p, heir := range &r.heirs {
		if heir.table == r.table {
			primaries[p] = heir.member
		}
	}
	if r.Load().primaries != primaries {
		close(r.Swap(&routes{primaries, make(chan struct{})}).changed)
	}
}

// announce tells the members that subscribe here of a hand-over. One that
// misses it learns of it from the next table.
func (h *Hub) announce(p uint8, to heir) {
	notice := wire.AppendFixed(wire.AppendFixed([]byte{p}, to.table), uint64(to.member))
	for id := range h.server.sessions.members() {
		if id != h.server.self {
			_ = h.client.transport.Peer(id).Send(methodHeir, notice)
		}
	}
	h.client.routes.redirect(p, to)
}

func (r *router) receive(notice transport.Request) {
	in := wire.NewReader(notice.Body)
	if p, to := in.Byte(), (heir{in.Fixed(), base.MemberID(in.Fixed())}); in.End() == nil {
		r.redirect(p, to)
	}
}
