package cpsubsystem

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

// tickEvery is how often time is written to the log while a lease runs out. It
// is the most that a restart from disk or a snapshot can add to a lease, apart
// from the time in which no member ran.
const tickEvery = time.Second

// replica is this member's copy of the state, as the Raft group drives it.
type replica struct {
	log     *slog.Logger
	client  *client
	follows group.ID // 0 for a scratch copy
	size    *sizeGauge
	reign   atomic.Pointer[reign] // the latest of this member's, or nil

	mu      sync.Mutex
	machine *state.Machine
	clock   groupClock
}

func newReplica(c *client, follows group.ID, size *sizeGauge) *replica {
	return &replica{log: c.log, client: c, follows: follows, size: size, machine: state.New()}
}

// Apply runs a committed batch. Whoever proposed it answers the other members,
// and each copy its own: of three voters, a follower applies before the leader.
func (r *replica) Apply(entry []byte) {
	batch, err := state.DecodeBatch(entry)
	if err != nil {
		r.log.Error("filbert: skipped an entry in the log of the locks", "error", err)
		return
	}
	r.mu.Lock()
	deliveries := r.machine.Apply(batch)
	r.clock.observe(batch.Reign, r.machine.Now(), time.Now())
	due, size := r.due(), r.machine.Size()
	r.mu.Unlock()

	r.size.set(size)
	for i := range deliveries {
		if d := &deliveries[i]; d.To == r.client.transport.Self() && r.follows != 0 {
			r.client.deliver(r.follows, &d.Report, r)
		}
	}
	if own := r.reign.Load(); own != nil && own.id == batch.Reign {
		own.applied(deliveries, due)
	}
}

// due is when the leader must propose a batch even if nobody calls.
func (r *replica) due() state.Time {
	if r.machine.Counting() {
		return min(r.machine.NextDeadline(), r.machine.Now().Add(tickEvery))
	}
	return r.machine.NextDeadline()
}

// resume returns the time from which a new leader goes on, and its first due.
func (r *replica) resume(now time.Time) (from, due state.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clock.read(now), r.due()
}

func (r *replica) list(q state.Query) state.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machine.List(q)
}

func (r *replica) RaiseFence(f base.Fence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machine.RaiseFence(f)
}

func (r *replica) Fence() base.Fence {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machine.Fence()
}

func (r *replica) Snapshot() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machine.Snapshot()
}

func (r *replica) Restore(snapshot []byte) error {
	machine, err := state.Restore(snapshot)
	if err != nil {
		return err
	}
	r.size.set(machine.Size())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machine, r.clock = machine, groupClock{stamp: machine.Now(), at: time.Now()}
	return nil
}

// sizeGauge is the size of the copy that changed last.
type sizeGauge struct {
	mu   sync.Mutex
	size state.Size
}

func (g *sizeGauge) set(size state.Size) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.size = size
}

func (g *sizeGauge) read() state.Size {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.size
}
