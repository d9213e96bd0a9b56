package grid

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/grid/internal/holds"
	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/rig"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	closeTimeout   = 25 * time.Second // within the 30 s that Kubernetes allows by default
	goodbyeTimeout = time.Second
	readyInterval  = 5 * time.Millisecond
)

// Node is this process's member of a grid.
type Node struct {
	config    Config
	log       *slog.Logger
	transport *transport.Transport
	members   *membership.Membership
	maps      *imap.Engine
	cp        *cpsubsystem.Engine
	holds     *holds.Layer

	stopping atomic.Bool // from Shutdown on
	halting  atomic.Bool // from the end of the hand-over on
	stopped  chan struct{}
}

// Start makes this process a member, and returns once it listens. Calls may be
// made at once: they wait for it to join. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cfg, err := cfg.completed()
	if err != nil {
		return nil, err
	}
	surroundings := rig.From(ctx)
	n := &Node{config: cfg, log: cfg.Logger, stopped: make(chan struct{})}
	if err := n.buildMembership(ctx, surroundings); err != nil {
		return nil, err
	}
	n.config.Secret = hiddenSecret // the transport has its keys now, and a Node may be printed
	if err := n.buildEngines(surroundings.Wall); err != nil {
		n.members.Close()
		return nil, err
	}
	n.serveAdmin()
	if err := n.members.Start(); err != nil {
		n.stop()
		return nil, fmt.Errorf("filbert: %w", err)
	}
	n.maps.Start()
	n.cp.Start()
	surroundings.Crash = n.stop
	return n, nil
}

func (n *Node) buildMembership(ctx context.Context, surroundings *rig.Rig) error {
	cfg := n.config
	addrs, err := cfg.addresses(ctx, surroundings.Network)
	if err != nil {
		return err
	}
	n.transport, err = transport.New(transport.Config{
		Network: surroundings.Network, Listen: addrs.listen, Advertise: addrs.advertise,
		Grid: cfg.Name, Secret: cfg.Secret, Alone: len(addrs.join) == 0, Logger: n.log,
	})
	if err != nil {
		return badConfig("Addr", "%w; choose an address of this machine, with a port that is free for TCP and UDP", err)
	}
	n.members = membership.New(membership.Config{
		Transport: n.transport, Join: addrs.join, Expect: cfg.Expect, Wall: surroundings.Wall, Logger: n.log,
	})
	return nil
}

func (n *Node) buildEngines(wall func() time.Time) error {
	cfg := n.config
	maps, err := engineMaps(cfg.Maps)
	if err != nil {
		return err
	}
	n.holds = holds.New(n.encodeClaim, n.log)
	n.maps, err = imap.New(imap.Config{
		Transport: n.transport, Members: n.members, Logger: n.log, Wall: wall,
		MaxBytes: cfg.MaxBytes, Maps: maps, Add: adder(MessagePack()), Due: n.holds.Due, Lost: n.holds.Rewrite,
	})
	if err != nil {
		return err
	}
	n.cp, err = cpsubsystem.New(cpsubsystem.Config{
		Transport: n.transport, Members: n.members, Logger: n.log, Wall: wall,
		Name: cfg.Name, DataDir: cfg.DataDir, SessionTTL: cfg.SessionTTL, Late: n.holds.ShowLate,
	})
	if err != nil {
		n.maps.Close()
		return err
	}
	n.holds.Attach(n.maps, n.cp)
	return nil
}

// Addr is the address that peers and the command line dial, or "" without a port.
func (n *Node) Addr() string { return n.members.View().Self.Addr }

// Ready waits until this member has joined, and votes if it is to vote. Its
// error says what was still missing when ctx ended, or after 15 seconds if ctx
// has no deadline.
func (n *Node) Ready(ctx context.Context) error {
	ctx, cancel := base.Patient(ctx)
	defer cancel()
	for {
		err := n.Healthy()
		if err == nil || errors.Is(err, ErrClosed) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		case <-time.After(readyInterval):
		}
	}
}

// Healthy is Ready without the wait, for a readiness probe. It fails from
// Shutdown on.
func (n *Node) Healthy() error {
	if n.stopping.Load() {
		return fmt.Errorf("%w: this member has been shut down", ErrClosed)
	}
	if view := n.members.View(); !view.Joined {
		return fmt.Errorf("%w: this member has not joined a grid: %s", ErrUnavailable, view.Waiting)
	}
	if err := n.maps.Ready(); err != nil {
		return err
	}
	return n.cp.Ready()
}

// Shutdown waits for running Do and Confirm calls, frees this member's renewed
// locks, hands its data and its vote to the others, and stops. If ctx ends
// first it stops all the same, as a crash would, and says what was left undone.
// Later calls wait for the first.
func (n *Node) Shutdown(ctx context.Context) error {
	if n.stopping.Swap(true) {
		select {
		case <-n.stopped:
			return nil
		case <-ctx.Done():
			n.stop()
			return ctx.Err()
		}
	}
	defer n.stop()
	drainErr := n.cp.Drain(ctx)
	n.holds.Flush(ctx)

	n.members.MarkLeaving()
	var mapErr error
	var handingOver sync.WaitGroup
	handingOver.Go(func() { mapErr = n.maps.Leave(ctx) })
	voteErr := n.cp.Leave(ctx)
	handingOver.Wait()

	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	n.members.Leave(ctx)
	return errors.Join(drainErr, mapErr, voteErr)
}

// Close is Shutdown, bounded by 25 seconds.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

func (n *Node) stop() {
	n.stopping.Store(true)
	if n.halting.Swap(true) {
		<-n.stopped
		return
	}
	n.members.Close() // first: Raft's shutdown waits on open connections
	n.cp.Close()
	n.maps.Close()
	n.holds.Close()
	close(n.stopped)
}
