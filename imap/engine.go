package imap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/listeners"
)

// Engine is one member's part of every map. Its calls keep no argument, and
// the bytes that they return are the caller's own.
type Engine struct {
	member      *member
	replicas    *replicas
	router      *router
	coordinator *coordinator
	hub         *listeners.Hub

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New builds an engine and registers it with the transport.
func New(cfg Config) (*Engine, error) {
	if cfg.MaxBytes <= 0 || cfg.Add == nil || cfg.Due == nil || cfg.Lost == nil {
		return nil, errors.New("filbert: the map engine needs MaxBytes, Add, Due and Lost")
	}
	t := cfg.Transport
	m := &member{
		Config: cfg, self: t.Self(), policies: map[string]*MapConfig{},
		stores:          store.Config{ByUse: map[string]time.Duration{}},
		wakeCoordinator: newSignal(), wakeMover: newSignal(), wakeMerger: newSignal(),
		wakeExpirer: newSignal(), wakeEvictor: newSignal(), wakeUpkeep: newSignal(),
	}
	m.streams.transport = t
	for name, policy := range cfg.Maps {
		if m.policies[name] = &policy; policy.MaxIdle > 0 || policy.MaxEntries > 0 {
			m.stores.ByUse[name] = policy.MaxIdle
		}
	}
	e := &Engine{member: m, replicas: new(replicas)}
	m.ctx, e.stop = context.WithCancel(context.Background())
	e.hub = listeners.New(listeners.Config{Transport: t, Logger: cfg.Logger, Wall: cfg.Wall, Replicate: e.replicas.replicateNote})
	for p := range e.replicas {
		e.replicas[p] = &replica{member: m, number: byte(p), store: store.New(&m.stores), journal: e.hub.Journal(p)}
		e.replicas[p].wake.Store(store.Never)
	}
	e.coordinator = newCoordinator(m, e.replicas, e.hub)
	e.router = &router{member: m, inbox: e.coordinator.inbox}

	t.Handle(methodCall, e.replicas.serve)
	t.Preview(methodCall, e.replicas.warmCalls)
	t.Handle(methodBatch, e.coordinator.inbox.receive)
	transport.HandleJSON(t, methodStatus, func(context.Context, base.MemberID, struct{}) (memberReport, error) {
		return e.describe(), nil
	})
	t.AfterTurn(m.streams.flush)
	t.OnLink(func(base.MemberID, bool) { m.streams.flush() })
	return e, nil
}

// Start runs the engine's goroutines.
func (e *Engine) Start() {
	releaser := &releaser{member: e.member, wake: newSignal()}
	for _, job := range []func(){
		e.coordinator.run, e.coordinator.keepUp, e.coordinator.losses.run, releaser.run,
		func() { move(e.member, e.replicas) },
		func() { mergeStrays(e.router, e.replicas) },
		func() { expire(e.member, e.replicas, releaser) },
		func() { evict(e.member, e.replicas) },
	} {
		e.running.Go(job)
	}
	e.hub.Start()
}

// Listeners is the hub that delivers this engine's events.
func (e *Engine) Listeners() *listeners.Hub { return e.hub }

// Ready says, without waiting, why calls cannot be served yet.
func (e *Engine) Ready() error {
	switch view := e.member.Members.View(); {
	case e.member.ctx.Err() != nil:
		return base.ErrClosed
	case !view.Joined:
		return fmt.Errorf("%w: this member has not joined a grid: %s", base.ErrUnavailable, view.Waiting)
	case e.member.table.Load() == nil:
		return fmt.Errorf("%w: this member is waiting for its first partition table", base.ErrUnavailable)
	}
	return nil
}

// Leave returns once other members have all that this one held, or at once if
// none is staying. The engine goes on routing calls until Close.
func (e *Engine) Leave(ctx context.Context) error {
	const lookEvery = 5 * time.Millisecond
	before := e.coordinator.leave()
	for before != 0 && e.member.ctx.Err() == nil {
		held := e.replicas.count(func(r *replica) bool { return r.role != partition.None })
		table := e.member.table.Load()
		// A table that knows of the leaving makes this member an owner only if all are leaving.
		if table != nil && table.Epoch > before && (held == 0 || slices.Contains(table.Owners, e.member.self)) {
			break
		}
		if !sleep(ctx, lookEvery) {
			return fmt.Errorf("filbert: %d partitions were not yet handed over: %w", held, ctx.Err())
		}
	}
	return nil
}

// Close drops this member's copies and stops the engine, as a crash would.
func (e *Engine) Close() {
	e.stop()
	e.hub.Close()
	e.running.Wait()
	e.coordinator.close()
}
