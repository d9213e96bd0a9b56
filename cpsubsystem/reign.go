package cpsubsystem

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// maxBatchBytes leaves room in an entry for the headers.
const maxBatchBytes = group.MaxEntry - 1<<10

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
	report    []byte     // a buffer, for Raft's apply goroutine alone

	mu       sync.Mutex
	frames   []byte
	proposed bool       // a batch is on its way
	due      state.Time // when one is needed even without frames
	alarm    state.Time // what timer is set to
	timer    *time.Timer
}

func startReign(lead *group.Lead, t *transport.Transport, wall func() time.Time, batches *atomic.Uint64) *reign {
	own, _ := lead.Machine().(*replica)
	r := &reign{
		id: rand.Uint64() | 1, lead: lead, replica: own, transport: t, wall: wall, batches: batches,
		began: time.Now(), alarm: state.Never,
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
func (r *reign) add(from base.MemberID, frame []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.frames)+len(frame) > maxBatchBytes || r.over() {
		return false
	}
	r.frames = state.AppendFrame(r.frames, from, frame)
	r.advance()
	return true
}

// applied answers a batch of this reign, and starts the next.
func (r *reign) applied(deliveries []state.Delivery, due state.Time) {
	for i := range deliveries {
		r.report = sendReport(r.transport, r.lead.Group(), &deliveries[i], r.report)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proposed, r.due = r.over(), due
	r.advance()
}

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
	now := r.from.Add(time.Since(r.began))
	if len(r.frames) == 0 && now < r.due {
		if r.due < r.alarm {
			r.alarm = r.due
			r.timer.Reset(r.due.Sub(now))
		}
		return
	}
	batch := state.Batch{Reign: r.id, Stamp: now, Wall: r.wall().UnixMicro(), Frames: r.frames}
	// It fails only once the reign is over, and then the clients ask the next leader.
	_ = r.lead.Propose(batch.Encode())
	r.proposed, r.frames = true, r.frames[:0]
	r.batches.Add(1)
}
