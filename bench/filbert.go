package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// MemberSetup is all of grid.Config that a benchmark may set.
type MemberSetup struct {
	Addr, Secret string
	Disk         bool
	MaxBytes     int64
}

// filbertOf starts applications with a member in each, and waits until their grid is safe.
func filbertOf(members int, setup MemberSetup) starter {
	return func(ctx context.Context, c *cluster) error {
		c.settle = func(ctx context.Context) error {
			_, err := askAll[None](ctx, c.apps, "Settle", len(c.apps))
			return err
		}
		return addMembers(ctx, c, members, setup)
	}
}

// addMembers founds the grid with n members, or joins them to it.
func addMembers(ctx context.Context, c *cluster, n int, setup MemberSetup) error {
	addresses, err := freeAddresses(n)
	if err != nil {
		return err
	}
	if c.join == nil && n > 1 {
		c.join = addresses
	}
	setups := make([]Setup, n)
	for i := range setups {
		setup.Addr = addresses[i]
		setups[i] = Setup{Client: "filbert", Addresses: c.join, Member: setup}
	}
	if err := c.startApps(ctx, setups...); err != nil {
		return err
	}
	return c.settle(ctx)
}

// member is the grid's member in an application process.
type member struct {
	*grid.Node
	vigil *vigil
}

func startMember(setup Setup) (m *member, err error) {
	config := grid.Config{Addr: setup.Member.Addr, Join: setup.Addresses, Secret: setup.Member.Secret, MaxBytes: setup.Member.MaxBytes}
	if setup.Member.Disk {
		if config.DataDir, err = os.MkdirTemp(".", "data"); err != nil {
			return nil, err
		}
	}
	node, err := grid.Start(forever, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(forever, time.Minute)
	defer cancel()
	return &member{Node: node}, node.Ready(ctx)
}

// Settle waits until the grid has just so many members, and is safe.
func (a *App) Settle(members int, _ *None) error {
	return eventually(forever, 2*time.Minute, func(ctx context.Context) error {
		status, err := a.member.Status(ctx)
		if err == nil && (!status.Safe || len(status.Members) != members) {
			return fmt.Errorf("the grid is not safe with %d members: %+v", members, status)
		}
		return err
	})
}

// Leads answers whether this process has the member that leads the locks.
func (a *App) Leads(_ None, leads *bool) error {
	if a.member == nil {
		return nil
	}
	status, err := a.member.Status(forever)
	*leads = status.Leader == a.member.Addr()
	return err
}

type filbertStore struct {
	node    *grid.Node
	entries *grid.Map[string]
	seats   *grid.Holds
}

func newFilbertStore(m *member) store {
	return &filbertStore{m.Node, grid.MapOf[string](m.Node, entriesMap), m.Holds(seatsMap)}
}

const entriesMap, seatsMap = "entries", "seats"

func (s *filbertStore) put(key, value string) error {
	return s.entries.PutTTL(forever, key, value, entryTTL)
}

func (s *filbertStore) get(key string) (string, error) { return s.entries.Get(forever, key) }

func (s *filbertStore) hold(holder string, seats []string) error {
	_, err := s.seats.Take(forever, holder, holdTTL, seats...)
	if errors.Is(err, grid.ErrLocked) {
		return errRefused
	}
	return err
}

func (s *filbertStore) release(holder string, seats []string) error {
	return s.seats.Release(forever, holder, seats...)
}

func (s *filbertStore) newLock(name, _ string) (lock, error) {
	return &filbertLock{lock: s.node.FencedLock(name)}, nil
}

type filbertLock struct {
	lock  *grid.FencedLock
	lease *grid.Lease
	fence grid.Fence // of the lease before
}

func (l *filbertLock) acquire() (err error) {
	l.lease, err = l.lock.Lock(forever)
	return err
}

func (l *filbertLock) release() error {
	before := l.fence
	l.fence = l.lease.Fence()
	err := l.lease.Unlock(forever)
	if err == nil && l.fence <= before {
		return fmt.Errorf("fence %d came after %d", l.fence, before)
	}
	return err
}
