package cpsubsystem

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/index"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/transport"
)

// maxLateChanges bounds the changes that wait for Config.Late. One report can
// bring as many as fit a frame, so it is above that.
const maxLateChanges = 1 << 15

// client is this member's session with the group. It keeps one frame on its
// way at a time, and the calls that arrive meanwhile make up the next.
type client struct {
	transport  *transport.Transport
	group      *group.Group
	log        *slog.Logger
	sessionTTL time.Duration
	began      time.Time

	tickets atomic.Uint64
	calls   sync.Pool // of *call
	buffers sync.Pool // of *[]byte
	late    chan *reply
	work    workGate

	// A frame waits for the callers that the last report woke, since most call
	// again at once. The last of them to run rings the bell if calls are queued.
	waking  atomic.Int32
	backlog atomic.Bool
	bell    chan struct{}

	mu     sync.Mutex
	closed bool
	queue  []*call
	flight flight
	woken  *call              // finished, and told so by unlock
	leases index.Table[Lease] // granted or asked for, by ticket
	crowd  crowd
	stats  Stats

	// This member's own copy answered before the leader did, so the leader can
	// save its report. Every tend puts that to the test again.
	selfServed bool
	spared     bool // it did so for the latest frame, and saves the notices that follow too
	rush       bool // most Takes are being refused

	view    *group.State
	groupID group.ID
	session session
	number  uint64 // of the latest frame
	ask     bool   // send a frame even if there is no new command
	pause   moment // send nothing before this
	timer   *time.Timer
	alarm   moment // what timer is set to
	tending bool   // that is within tendEvery
}

// flight is the frame that is on its way.
type flight struct {
	open     bool
	repeated bool // it was asked after, so a refusal may be of the repeat only
	spared   bool // the leader was told to save its report
	sent     moment
	calls    []*call
	behind   []*call // they wait for it, but are not in it
}

// session is what the client knows of its session. The zero value is none.
type session struct {
	id     uint64
	heard  uint64 // notices
	anchor anchor // of the latest answer
	until  moment // renewed leases are safe before this
	lapsed bool   // those leases have been ended
}

func newClient(cfg Config) *client {
	c := &client{
		transport: cfg.Transport, log: cfg.Logger, sessionTTL: cfg.SessionTTL, began: time.Now(),
		late: make(chan *reply, maxLateChanges), bell: make(chan struct{}, 1), work: workGate{idle: make(chan struct{}, 1)},
		timer: time.NewTimer(state.MaxTTL), alarm: never,
	}
	c.calls.New = func() any { return &call{signal: make(chan signal, 2)} }
	c.buffers.New = func() any { return new([]byte) }
	return c
}

func (c *client) now() moment { return moment(time.Since(c.began)) }

// unlock releases the mutex, and then wakes the callers whose calls finished
// under it. So a caller sees all that a report said, or nothing of it.
func (c *client) unlock() {
	k := c.woken
	c.woken = nil
	c.mu.Unlock()
	for k != nil {
		next := k.nextWoken
		k.signal <- finished
		k = next
	}
}

func (c *client) ringBell() {
	select {
	case c.bell <- struct{}{}:
	default:
	}
}

func (c *client) readStats() Stats {
	c.mu.Lock()
	defer c.unlock()
	stats := c.stats
	stats.Waiting = c.leases.Len() - stats.Leases
	return stats
}
