package group

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Machine is what the group replicates. Its methods run one at a time, and
// must not wait for the group.
type Machine interface {
	// Apply takes one committed entry, which it may keep but not change.
	Apply(entry []byte)
	// RaiseFence makes every later fence higher than f.
	RaiseFence(f base.Fence)
	// Fence is the highest fence granted.
	Fence() base.Fence
	// Snapshot encodes the whole state into a fresh buffer.
	Snapshot() []byte
	// Restore replaces the whole state. It may keep snapshot but not change it.
	Restore(snapshot []byte) error
}

// Config is what a Group needs of its member.
type Config struct {
	Transport *transport.Transport
	Members   *membership.Membership
	Logger    *slog.Logger
	Wall      func() time.Time
	Grid      string // the grid's name, which DataDir records
	DataDir   string // "" keeps the copy in memory only
	// NewMachine makes an empty machine that is to follow a group's committed
	// entries. With 0 it is a scratch copy, which may get uncommitted ones.
	NewMachine func(follows ID) Machine
}

// Group is this member's part in the Raft group.
type Group struct {
	transport *transport.Transport
	steward   *steward
	board     *board
	mailbox   *mailbox

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
}

var errClosed = fmt.Errorf("%w: this member has stopped", base.ErrClosed)

// New opens DataDir and registers with the transport. Nothing runs until Start.
func New(cfg Config) (*Group, error) {
	g := &Group{transport: cfg.Transport, board: newBoard(), mailbox: newMailbox()}
	var err error
	if g.steward, err = newSteward(cfg, g.board, g.mailbox); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	transport.HandleJSON(cfg.Transport, methodReseed, g.handleReseed)
	cfg.Transport.Handle(methodPing, func(r transport.Request) { r.Reply() })
	return g, nil
}

// Start looks for the group, or founds it, as soon as the member has joined.
func (g *Group) Start() { g.running.Go(func() { g.steward.run(g.ctx) }) }

// State is the current one. It is never nil.
func (g *Group) State() *State { return g.board.state.Load() }

// Ready says what is missing until this member is in a group that has a leader,
// and votes if it is to vote.
func (g *Group) Ready() error {
	if g.ctx.Err() != nil {
		return errClosed
	}
	return g.board.situation.Load().ready(time.Now())
}

// Status is the group as this member sees it.
func (g *Group) Status() Status { return g.board.situation.Load().status() }

// Leave hands over this member's vote, and its lead if it has it. The member
// must be marked as leaving. Without a majority there is nothing to hand over.
func (g *Group) Leave(ctx context.Context) error {
	g.mailbox.resigned.Store(true)
	g.mailbox.poke()
	select {
	case <-g.mailbox.left:
		return g.mailbox.leaveErr
	case <-g.ctx.Done():
		return errClosed
	case <-ctx.Done():
		return fmt.Errorf("filbert: this member has not handed over its vote on the locks: %w", ctx.Err())
	}
}

// Close stops at once. When it returns, no method of a Machine is running.
func (g *Group) Close() {
	g.closing.Do(func() {
		g.cancel()
		g.running.Wait()
		g.steward.close()
	})
}
