package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// Instance is the ticketing service: one process, one member of the grid. Its
// methods stand for HTTP handlers, and are called over standard input.
type Instance struct {
	ctx   context.Context
	node  *grid.Node
	seats *grid.Holds

	mu      sync.Mutex
	expired map[string]Expiry
}

// Order is one user's choice of seats.
type Order struct {
	User  string
	Seats []string
}

// Expiry is when a seat's entry was due, and when its event arrived.
type Expiry struct{ Deadline, Heard time.Time }

// Nothing is the argument or result of a method that has none.
type Nothing bool

func serveInstance(addr string, join []string) error {
	ctx := context.Background()
	quiet := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	node, err := grid.Start(ctx, grid.Config{Addr: addr, Join: join, Logger: quiet})
	if err != nil {
		return err
	}
	s := &Instance{ctx: ctx, node: node, seats: node.Holds("seats"), expired: map[string]Expiry{}}
	if err = rpc.Register(s); err == nil {
		// This returns when the parent goes, however it goes.
		rpc.ServeConn(duplex{os.Stdin, os.Stdout})
	}
	return errors.Join(err, node.Close())
}

type duplex struct {
	io.Reader
	io.WriteCloser
}

// Open waits until the grid can lose a member, and names its leader.
func (s *Instance) Open(_ Nothing, leader *string) error {
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Second)
	defer cancel()
	if err := s.node.Ready(ctx); err != nil {
		return err
	}
	_, err := s.seats.Map().Listen(s.ctx, func(e grid.Event[grid.Claim]) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expired[e.Key] = Expiry{Deadline: e.Expires, Heard: time.Now()}
	}, grid.Kinds(grid.Expired))
	for status := (grid.Status{}); err == nil && !status.Safe; time.Sleep(10 * time.Millisecond) {
		status, err = s.node.Status(ctx)
		*leader = status.Leader
	}
	return err
}

// Pick holds all of an order's seats. It leaves hold empty if one is taken.
func (s *Instance) Pick(order Order, hold *grid.Hold) (err error) {
	*hold, err = s.seats.Take(s.ctx, order.User, holdTime, order.Seats...)
	if errors.Is(err, grid.ErrLocked) {
		return nil
	}
	return err
}

// Pay confirms an order, and reports whether it was this call that charged.
func (s *Instance) Pay(order Order, charged *bool) error {
	return s.seats.Confirm(s.ctx, order.User, order.Seats, time.Hour, func(context.Context, grid.Hold) error {
		*charged = true
		return nil
	})
}

// Hall reads every seat that is taken.
func (s *Instance) Hall(_ Nothing, taken *Hall) error {
	for entry, err := range s.seats.Map().Scan(s.ctx, "") {
		if err != nil {
			return err
		}
		(*taken)[entry.Key] = entry.Value
	}
	return nil
}

// Expired says when this instance heard of each seat's expiry.
func (s *Instance) Expired(_ Nothing, heard *map[string]Expiry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(*heard, s.expired)
	return nil
}
