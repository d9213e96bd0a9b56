package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"

	"github.com/filbertgrid/filbert/grid"
)

// stage is a scene of either type of value.
type stage interface {
	populate(Job) error
	newCaller(ctx context.Context, job Job, id int) (*caller, error)
}

// scene is a grid filled to one Shape, as one process sees it.
type scene[V comparable] struct {
	*grid.Node
	Shape
	entries *grid.Map[V]
	seats   *grid.Holds
	keys    keyTable
	value   V // of every entry
}

// booking is the value of the shapes that have structs.
type booking struct {
	ID    int64
	Price float64
	Paid  bool
	Note  string
}

func newScene[V comparable](n *grid.Node, s Shape, value V) stage {
	return &scene[V]{n, s, grid.MapOf[V](n, entriesMap), n.Holds(seatsMap), newKeys(s.Keys), value}
}

// SetScene stores this process's share of a shape's entries.
func (a *App) SetScene(job Job, _ *None) error {
	text := textOf("filbert ", job.Shape.Size)
	if job.Shape.Values == "struct" {
		a.stage = newScene(a.member.Node, *job.Shape, booking{1 << 40, 19.5, true, text})
	} else {
		a.stage = newScene(a.member.Node, *job.Shape, text)
	}
	return a.stage.populate(job)
}

func (s *scene[V]) populate(job Job) error {
	err := inParallel(job, s.Keys, func(i int) error { return s.entries.Put(forever, s.keys.at(i), s.value) })
	if err != nil {
		return err
	}
	// Others' holds show whether a call's cost grows with what the locks keep. Every voter has them all, so there are fewer.
	err = inParallel(job, s.Keys/10, func(i int) error {
		_, err := s.seats.Take(forever, s.keys.at(i), entryTTL, s.keys.at(i))
		return err
	})
	if err != nil || s.Listeners == "off" {
		return err
	}
	_, entriesErr := s.entries.Listen(forever, func(grid.Event[V]) {})
	_, seatsErr := s.seats.Map().Listen(forever, func(grid.Event[grid.Claim]) {})
	return errors.Join(entriesErr, seatsErr)
}

// actor is one caller in a scene.
type actor[V comparable] struct {
	*scene[V]
	ctx     context.Context // ends with the job
	program string          // the command line's
	name    string          // no other caller, of this job or another, has it
	n       int             // of the present call
	choose  func() uint64
	own     *grid.Map[V] // for keys that begin with its name
	mine    []string     // seats that nobody else wants
	lease   *grid.Lease
	arrived chan struct{}
}

func (s *scene[V]) newCaller(ctx context.Context, job Job, id int) (*caller, error) {
	name := fmt.Sprintf("%x-%d.", job.Seed, id)
	a := &actor[V]{scene: s, ctx: ctx, program: job.Program, name: name, own: grid.MapOf[V](s.Node, job.Workload),
		mine: []string{name + "1", name + "2", name + "3", name + "4"}, arrived: make(chan struct{}, 1)}
	random := rand.New(rand.NewPCG(job.Seed, uint64(id)))
	a.choose = func() uint64 { return random.Uint64N(uint64(s.Keys)) }
	if s.Access == "skewed" {
		a.choose = rand.NewZipf(random, 1.1, 1, uint64(s.Keys-1)).Uint64
	}
	for _, call := range breadthCalls[V]() {
		if call.name != job.Workload {
			continue
		}
		c := &caller{call: func(n int) error { a.n = n; return call.do(a) }}
		if call.before == nil {
			return c, nil
		}
		return c, call.before(a)
	}
	return nil, fmt.Errorf("there is no call %q", job.Workload)
}

func (a *actor[V]) key() string { return a.keys.at(int(a.choose())) }

// someKeys returns up to 16 different keys.
func (a *actor[V]) someKeys() []string {
	keys, first := make([]string, min(16, a.Keys)), int(a.choose())
	for i := range keys {
		keys[i] = a.keys.at((first + i) % a.Keys)
	}
	return keys
}

// intact checks a value that was read.
func (a *actor[V]) intact(got V, err error) error {
	if err == nil && got != a.value {
		return errors.New("a value came back changed")
	}
	return err
}

func (a *actor[V]) putOwn() error { return a.own.Put(a.ctx, a.name, a.value) }

func (a *actor[V]) takeSeats() error {
	return errorOf(a.seats.Take(a.ctx, a.name, entryTTL, a.mine[:party]...))
}

func (a *actor[V]) lockOwn() (err error) {
	a.lease, err = a.FencedLock(a.name).Lock(a.ctx, grid.ExpireAfter(holdTTL))
	return err
}

func (a *actor[V]) unlock(lease *grid.Lease, err error) error {
	if err != nil {
		return err
	}
	return lease.Unlock(a.ctx)
}

func (a *actor[V]) stock() error { return a.Counter(a.name).Set(a.ctx, plenty) }

const plenty = 1 << 40

// hear wakes awaitEvent.
func (a *actor[V]) hear(grid.Event[V]) {
	select {
	case a.arrived <- struct{}{}:
	default:
	}
}

func (a *actor[V]) awaitEvent(err error) error {
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(a.ctx, holdTTL)
	defer cancel()
	select {
	case <-a.arrived:
		return nil
	case <-ctx.Done():
		return errors.New("the event did not arrive")
	}
}

// runCommand runs the command line against this process's member.
func (a *actor[V]) runCommand(input, verb string, args ...string) error {
	cmd := exec.CommandContext(a.ctx, a.program, append([]string{verb, "--addr", a.Addr()}, args...)...)
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, &complaint)
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// is makes a check of a call's result.
func is[T comparable](want T) func(T, error) error {
	return func(got T, err error) error {
		if err == nil && got != want {
			return fmt.Errorf("the answer is %v, not %v", got, want)
		}
		return err
	}
}
