package state

import (
	"hash/maphash"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/index"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// MaxBytes bounds the state. Past it, whatever would add to it is refused.
const MaxBytes = 1 << 30

// maxFence keeps a wall clock that is centuries off from pushing fences past
// what a JavaScript number holds exactly.
const maxFence = 1<<53 - 1

// What each thing counts towards MaxBytes, besides its names.
const (
	lockBytes    = 160
	grantBytes   = 192
	placeBytes   = 32
	bindingBytes = 128
	counterBytes = 96
	takingBytes  = 64
)

// Machine is the state of one copy. It is not safe for concurrent use.
type Machine struct {
	now    Time
	fence  base.Fence // the highest granted
	serial uint64     // orders the grants

	sessions  table[uint64, *session]
	locks     index.Table[lock]
	requests  index.Table[grant] // the grants and waits that a member asked for
	grants    line               // all grants and waits, oldest first
	pins      table[ticket, *pin]
	holders   index.Table[holder]
	counters  table[string, *counter]
	deadlines deadlines

	seed        maphash.Seed
	spareLocks  spares[lock]
	spareGrants spares[grant]

	bytes, maxBytes int64
	sessionsDue     Time // no session lapses or is forgotten before this

	// The rest lasts for one batch, and is kept only for its buffers.
	wall       base.Fence
	command    Command
	answer     Answer
	name       []byte
	found      []*lock
	changed    []*lock
	addressed  []*session
	deliveries []Delivery
}

// New returns an empty machine.
func New() *Machine {
	return &Machine{maxBytes: MaxBytes, sessionsDue: Never, seed: maphash.MakeSeed()}
}

// Now is the stamp of the latest batch.
func (m *Machine) Now() Time { return m.now }

// Fence is the highest fence granted.
func (m *Machine) Fence() base.Fence { return m.fence }

// RaiseFence puts every later fence above f.
func (m *Machine) RaiseFence(f base.Fence) { m.fence = max(m.fence, f) }

func (m *Machine) nextFence() base.Fence {
	m.fence = max(m.fence+1, m.wall)
	return m.fence
}

// Size is how much a machine holds.
type Size struct {
	Locks, Counters, Sessions int
	Bytes                     int64
}

// Size counts what the machine holds.
func (m *Machine) Size() Size {
	return Size{m.locks.Len(), len(m.counters.items), len(m.sessions.items), m.bytes}
}

func (m *Machine) full() bool { return m.bytes >= m.maxBytes }

// Apply moves time on, runs the batch's frames, and returns what to tell the
// members. The result is valid until the next Apply. A malformed frame is
// skipped, on every copy alike.
func (m *Machine) Apply(b Batch) []Delivery {
	m.now, m.wall = max(m.now, b.Stamp), min(base.Fence(b.Wall), maxFence-maxFence/8)
	clear(m.deliveries)
	m.deliveries = m.deliveries[:0]
	m.expire()
	for r := wire.NewReader(b.Frames); r.Len() > 0; {
		from := base.MemberID(r.Fixed())
		if frame, err := DecodeFrame(r.Bytes()); err == nil {
			m.receive(from, frame)
		}
	}
	m.report()
	return m.deliveries
}

// run applies one command, and grants what it has freed.
func (m *Machine) run(s *session, c *Command, a *Answer) {
	a.reset()
	if !c.valid() {
		a.Status = Invalid
		return
	}
	if len(c.Names) > 1 && c.Op != OpFree && c.Op != OpDue {
		c.Names = distinct(c.Names)
	}
	a.Status = m.dispatch(s, c, a)
	m.serveWaiters()
}

func (m *Machine) dispatch(s *session, c *Command, a *Answer) Status {
	id := ticket{s.member, c.Ticket}
	switch c.Op {
	case OpNothing:
		return OK
	case OpAcquire:
		return m.acquire(s, id, c, a)
	case OpEnd:
		return m.end(id, a)
	case OpExtend, OpBind:
		return m.extend(id, c, a)
	case OpUnlock:
		return m.unlock(c, a)
	case OpProlong:
		return m.prolong(c)
	case OpInfo:
		return m.info(c, a)
	case OpRetime:
		return m.retime(c, a)
	case OpFree:
		return m.free(c, a)
	case OpDue:
		return m.due(c, a)
	case OpTake, OpReplace:
		return m.take(s, c, a)
	case OpExtendHold:
		return m.extendHold(c, a)
	case OpRelease:
		return m.release(c, a)
	case OpOf:
		return m.of(c, a)
	case OpPin:
		return m.pin(s, id, c, a)
	case OpConfirm:
		return m.confirm(id, c, a)
	default:
		return m.count(c, a)
	}
}
