package cpsubsystem

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// leader serves the other members' clients whenever this member leads.
type leader struct {
	transport *transport.Transport
	group     *group.Group
	wall      func() time.Time
	batches   atomic.Uint64
	copySize  sizeGauge

	current  atomic.Pointer[reign]
	starting sync.Mutex
}

// run starts each reign without waiting for a call, since leases must run out.
func (l *leader) run(ctx context.Context) {
	for {
		changed := l.group.State().Changed
		l.reigning()
		select {
		case <-changed:
		case <-ctx.Done():
			l.reigning() // the group has closed, so this stops the last reign
			return
		}
	}
}

// reigning returns the reign of the group's current Lead, or nil.
func (l *leader) reigning() *reign {
	if r := l.current.Load(); r != nil && r.lead == l.group.State().Lead {
		return r
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	lead, r := l.group.State().Lead, l.current.Load()
	if r != nil && r.lead != lead {
		r.stop()
		r = nil
	}
	if r == nil && lead != nil {
		r = startReign(lead, l.transport, l.wall, &l.batches)
	}
	l.current.Store(r)
	return r
}

// receive takes a client's frame. It follows the ID of the client's group, and
// whether the client's own copy will answer it.
func (l *leader) receive(request transport.Request) {
	body := wire.NewReader(request.Body)
	id, selfServed, encoded := group.ID(body.Fixed()), body.Bool(), body.Rest()
	frame, err := state.DecodeFrame(encoded)
	if err != nil {
		return
	}
	if r := l.reigning(); r == nil || r.lead.Group() != id || !r.add(request.From, encoded, selfServed) {
		refusal := state.Report{Occasion: state.NotProposed, Session: frame.Session, Number: frame.Number}
		sendReport(l.transport, id, &state.Delivery{To: request.From, Report: refusal}, nil)
	}
}

// sendReport returns buffer for the next use. A report that is lost is asked
// for again.
func sendReport(t *transport.Transport, id group.ID, d *state.Delivery, buffer []byte) []byte {
	buffer = d.Append(wire.AppendFixed(buffer[:0], uint64(id)))
	_ = t.Peer(d.To).Send(methodReport, buffer)
	return buffer
}

func (l *leader) list(_ context.Context, _ base.MemberID, body []byte) ([]byte, error) {
	query, err := state.DecodeQuery(body)
	if err != nil {
		return nil, err
	}
	r := l.reigning()
	if r == nil {
		return nil, fmt.Errorf("%w: the leader of the locks has changed", base.ErrUnavailable)
	}
	answer := r.replica.list(query)
	return answer.Append(nil), nil
}
