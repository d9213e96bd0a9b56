package cpsubsystem

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	methodFrame = transport.CommandMethods + iota
	methodReport
	methodList
)

// Config is what an Engine is built from.
type Config struct {
	Transport  *transport.Transport
	Members    *membership.Membership
	Logger     *slog.Logger
	Wall       func() time.Time
	Name       string // of the grid
	DataDir    string
	SessionTTL time.Duration

	// Late gets the Change of a command that took effect after its caller had
	// gone. It must not wait, or later ones are dropped.
	Late func(Change)
}

type (
	// Status is this member's view of the Raft group.
	Status = group.Status
	// Recovery says what Recover started from, and what may have been lost.
	Recovery = group.Recovery
)

// Stats are counters that are cheap to read.
type Stats struct {
	Commands, Retries uint64 // of this member
	Grants, Refusals  uint64
	LostLeases        uint64 // renewed leases that ended before they were unlocked
	Batches           uint64 // Raft entries proposed as leader

	Leases, Waiting int // through this member, now

	// In this member's copy, if it has one.
	Locks, Counters, Sessions int
	Bytes                     int64
}

// Engine is one member's part in the CP group.
type Engine struct {
	config Config
	group  *group.Group
	client *client
	leader *leader

	stop    context.CancelFunc
	ctx     context.Context // ends at Close
	running sync.WaitGroup
}

// New opens DataDir and registers the engine's handlers.
func New(cfg Config) (*Engine, error) {
	l := &leader{transport: cfg.Transport, wall: cfg.Wall}
	c := newClient(cfg)
	g, err := group.New(group.Config{
		Transport: cfg.Transport, Members: cfg.Members, Logger: cfg.Logger, Wall: cfg.Wall,
		Grid: cfg.Name, DataDir: cfg.DataDir,
		NewMachine: func(follows group.ID) group.Machine { return newReplica(c, follows, &l.copySize) },
	})
	if err != nil {
		return nil, err
	}
	l.group, c.group, c.view = g, g, g.State()
	e := &Engine{config: cfg, group: g, leader: l, client: c}
	e.ctx, e.stop = context.WithCancel(context.Background())

	cfg.Transport.Handle(methodFrame, l.receive)
	cfg.Transport.Handle(methodReport, e.client.receive)
	cfg.Transport.HandleSlow(methodList, l.list)
	cfg.Transport.OnLink(e.client.linkChanged)
	return e, nil
}

// Start joins or founds the group once the member has joined a grid.
func (e *Engine) Start() {
	e.group.Start()
	e.running.Go(func() { e.client.run(e.ctx) })
	e.running.Go(func() { e.leader.run(e.ctx) })
	e.running.Go(e.passOnLateChanges)
}

func (e *Engine) passOnLateChanges() {
	for {
		select {
		case r := <-e.client.late:
			if e.config.Late != nil {
				e.config.Late(e.change(r))
			}
		case <-e.ctx.Done():
			return
		}
	}
}

// Ready says what is missing before calls can be served, if anything.
func (e *Engine) Ready() error { return e.group.Ready() }

// Status describes the group. It needs no quorum.
func (e *Engine) Status(context.Context) (Status, error) { return e.group.Status(), nil }

// Stats reads the engine's counters.
func (e *Engine) Stats() Stats {
	stats := e.client.readStats()
	stats.Batches = e.leader.batches.Load()
	if slices.Contains(e.group.Status().Voters, e.config.Transport.Self()) {
		size := e.leader.copySize.read()
		stats.Locks, stats.Counters, stats.Sessions, stats.Bytes = size.Locks, size.Counters, size.Sessions, size.Bytes
	}
	return stats
}

// Recover replaces a majority that is lost for good.
func (e *Engine) Recover(ctx context.Context) (Recovery, error) { return e.group.Recover(ctx) }

// Leave hands this member's vote over. Drain comes first.
func (e *Engine) Leave(ctx context.Context) error { return e.group.Leave(ctx) }

// Close stops at once, and leaves the session to lapse.
func (e *Engine) Close() {
	e.client.close()
	e.group.Close()
	e.stop()
	e.running.Wait()
}
