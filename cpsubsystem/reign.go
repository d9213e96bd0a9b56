package cpsubsystem

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	// maxBatchBytes leaves room in an entry for the headers.
	maxBatchBytes = group.MaxEntry - 1<<10

	// A round of Raft costs as much as a hundred commands. A member that has just
	// had many answers is about to send again, so the next batch waits for it.
	busyAnswerBytes = 128
	maxLinger       = time.Millisecond
)

// reign is one spell as leader. It keeps one batch in Raft at a time, and the
// frames that arrive meanwhile make up the next. It has no goroutine: a batch
// is proposed by whichever event makes it possible.
type reign struct {
	id        uint64
	lead      *group.Lead
	replica   *replica
	transport *transport.Transport
	wall      func() time.Time
	batches   *atomic.Uint64
	began     time.Time
	from      state.Time // group time at began

	// Buffers, for Raft's apply goroutine alone.
	reports []*state.Delivery
	buffer  []byte

	mu         sync.Mutex
	frames     []byte
	proposed   bool       // a batch is on its way
	due        state.Time // when one is needed even without frames
	alarm      state.Time // what timer is set to
	timer      *time.Timer
	senders    []base.MemberID              // of frames
	awaited    []base.MemberID              // the busy members of the last batch, until they send
	linger     state.Time                   // how long to wait for them
	selfServed map[base.MemberID]state.Time // members that need no report before then
}

func startReign(lead *group.Lead, t *transport.Transport, wall func() time.Time, batches *atomic.Uint64) *reign {
	own, _ := lead.Machine().(*replica)
	r := &reign{
		id: rand.Uint64() | 1, lead: lead, replica: own, transport: t, wall: wall, batches: batches,
		began: time.Now(), alarm: state.Never, selfServed: map[base.MemberID]state.Time{},
	}
	r.from, r.due = own.resume(r.began)
	own.reign.Store(r)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(state.MaxTTL, r.ring)
	r.advance()
	return r
}

func (r *reign) over() bool {
	select {
	case <-r.lead.Done():
		return true
	default:
		return false
	}
}

func (r *reign) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proposed, r.frames = true, nil
	r.timer.Stop()
}

// add queues a frame, and reports whether there was room.
func (r *reign) add(from base.MemberID, frame []byte, selfServed bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.frames)+len(frame) > maxBatchBytes || r.over() {
		return false
	}
	r.frames = state.AppendFrame(r.frames, from, frame)
	r.senders = append(r.senders, from)
	if selfServed {
		r.selfServed[from] = r.now().Add(tendEvery)
	} else {
		delete(r.selfServed, from)
	}
	r.awaited = slices.DeleteFunc(r.awaited, func(id base.MemberID) bool { return id == from })
	r.advance()
	return true
}

// applied reports a batch of this reign to the other members, and starts the next.
func (r *reign) applied(deliveries []state.Delivery, due state.Time) {
	r.mu.Lock()
	now := r.now()
	r.expect(deliveries, now)
	maps.DeleteFunc(r.selfServed, func(_ base.MemberID, until state.Time) bool { return until <= now })
	for i := range deliveries {
		if d := &deliveries[i]; d.To != r.transport.Self() && r.selfServed[d.To] == 0 {
			r.reports = append(r.reports, d)
		}
	}
	r.mu.Unlock()

	for _, d := range r.reports {
		r.buffer = sendReport(r.transport, r.lead.Group(), d, r.buffer)
	}
	r.reports = r.reports[:0]
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proposed, r.due = r.over(), due
	r.advance()
}

// expect passes over a member that has sent already, as one that applied the batch first may have.
func (r *reign) expect(deliveries []state.Delivery, now state.Time) {
	r.awaited, r.linger = r.awaited[:0], now.Add(maxLinger)
	for i := range deliveries {
		if len(deliveries[i].Answers) >= busyAnswerBytes && !slices.Contains(r.senders, deliveries[i].To) {
			r.awaited = append(r.awaited, deliveries[i].To)
		}
	}
}

func (r *reign) now() state.Time { return r.from.Add(time.Since(r.began)) }

func (r *reign) ring() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alarm = state.Never
	r.advance()
}

// advance proposes a batch if one is needed, or else sets the timer.
func (r *reign) advance() {
	if r.proposed {
		return
	}
	now, start := r.now(), r.due
	if len(r.frames) > 0 {
		if start = min(start, r.linger); len(r.awaited) == 0 {
			start = now
		}
	}
	if now < start {
		if start < r.alarm {
			r.alarm = start
			r.timer.Reset(start.Sub(now))
		}
		return
	}
	batch := state.Batch{Reign: r.id, Stamp: now, Wall: r.wall().UnixMicro(), Frames: r.frames}
	// It fails only once the reign is over, and then the clients ask the next leader.
	_ = r.lead.Propose(batch.Encode())
	r.proposed, r.frames, r.senders = true, r.frames[:0], r.senders[:0]
	r.batches.Add(1)
}
