package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	applications = 3
	// patience bounds every step, so that a system that hangs ends the run with an error.
	patience = 3 * time.Minute
)

// cluster is one running system with its application processes.
type cluster struct {
	dir     string
	apps    []*remoteApp
	servers []*child // none for Filbert, whose members are in the applications
	join    []string // the addresses of Filbert's founders
	version string
	// settle waits until every copy is up to date.
	settle func(context.Context) error
}

// starter starts a system's processes in an empty cluster.
type starter func(context.Context, *cluster) error

// withCluster starts a cluster, uses it, and leaves neither processes nor files behind.
func withCluster(ctx context.Context, start starter, use func(*cluster) error) error {
	dir, err := os.MkdirTemp("", "filbert-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &cluster{dir: dir}
	defer func() {
		for _, p := range c.processes() {
			p.kill()
		}
	}()
	if err = start(ctx, c); err == nil {
		err = use(c)
	}
	if err != nil && ctx.Err() == nil {
		for _, p := range c.processes() {
			if text := p.output(); text != "" {
				err = fmt.Errorf("%w\n\n%s wrote:\n%s", err, filepath.Base(p.cmd.Path), text[max(0, len(text)-4000):])
			}
		}
	}
	return err
}

func (c *cluster) processes() []*child {
	all := slices.Clone(c.servers)
	for _, app := range c.apps {
		all = append(all, app.child)
	}
	return all
}

func (c *cluster) startServer(program string, args ...string) error {
	server, err := spawn(exec.Command(program, args...), c.dir)
	if err == nil {
		c.servers = append(c.servers, server)
	}
	return err
}

// startApps adds an application process for each setup, and waits until all are ready.
func (c *cluster) startApps(ctx context.Context, setups ...Setup) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for range setups {
		cmd := exec.Command(self, "app")
		requests, inErr := cmd.StdinPipe()
		answers, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr); err != nil {
			return err
		}
		process, err := spawn(cmd, c.dir)
		if err != nil {
			return err
		}
		c.apps = append(c.apps, &remoteApp{process, rpc.NewClient(duplex{answers, requests})})
	}
	_, err = askEach[None](ctx, c.apps[len(c.apps)-len(setups):], "Open", func(i int) Setup { return setups[i] })
	return err
}

// awayFromLeader picks an application whose own member does not lead the locks.
func (c *cluster) awayFromLeader(ctx context.Context) ([]*remoteApp, error) {
	leads, err := askAll[bool](ctx, c.apps, "Leads", None{})
	if err != nil {
		return nil, err
	}
	i := max(0, slices.Index(leads, false)) // a grid of one has no other
	return c.apps[i : i+1], nil
}

// prepare shares a job among the applications that are to run it, and returns those.
func (c *cluster) prepare(ctx context.Context, job Job) ([]*remoteApp, error) {
	apps := c.apps
	if job.Callers == 1 {
		var err error
		if apps, err = c.awayFromLeader(ctx); err != nil {
			return nil, err
		}
	}
	job.Dir = c.dir
	_, err := askEach[None](ctx, apps, "Prepare", job.shared(len(apps)))
	return apps, err
}

// measure warms a job up, times it, and checks what it left. With no duration, each caller makes just one call.
func (c *cluster) measure(ctx context.Context, job Job, d time.Duration, profile string) (Tally, error) {
	apps, err := c.prepare(ctx, job)
	if err != nil {
		return Tally{}, err
	}
	var warmUp Tally
	if d > 0 {
		// Holders linger here, so that two at once would meet; doing so later would slow the fastest system most.
		if warmUp, err = c.run(ctx, apps, Spell{Duration: d / 8, Dwell: time.Millisecond}); err != nil {
			return Tally{}, err
		}
	}
	tally, err := c.run(ctx, apps, Spell{Duration: d, Profile: profile})
	if err != nil {
		return Tally{}, err
	}
	checks, err := askAll[Failures](ctx, apps, "Verify", None{})
	if err != nil {
		return Tally{}, err
	}
	for _, failures := range append(checks, warmUp.Failures) {
		tally.Failures.add(failures)
	}
	return tally, c.settle(ctx)
}

// run times the prepared job.
func (c *cluster) run(ctx context.Context, apps []*remoteApp, spell Spell) (Tally, error) {
	before, err := usageOf(c.processes())
	if err != nil {
		return Tally{}, err
	}
	tallies, err := askAll[Tally](ctx, apps, "Run", spell)
	if err != nil {
		return Tally{}, err
	}
	after, err := usageOf(c.processes())
	sum := Tally{CPU: after.cpu - before.cpu}
	for _, tally := range tallies {
		sum.add(tally)
	}
	return sum, err
}

// profilePrefix names the CPU profiles of one measurement, or is empty if none are wanted.
func (o options) profilePrefix(parts ...string) string {
	if o.Profile == "" {
		return ""
	}
	return filepath.Join(o.Profile, strings.ReplaceAll(strings.Join(parts, "."), " ", ""))
}

// remoteApp is the handle of a process that serves App on its standard input and output.
type remoteApp struct {
	*child
	client *rpc.Client
}

type duplex struct {
	io.Reader
	io.WriteCloser
}

// askEach calls a method of App in several processes at once, each with its own argument.
func askEach[A, Q any](ctx context.Context, apps []*remoteApp, method string, question func(i int) Q) ([]A, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := make([]A, len(apps))
	group, ctx := errgroup.WithContext(ctx)
	for i, app := range apps {
		group.Go(func() error {
			select {
			case call := <-app.client.Go("App."+method, question(i), &answers[i], nil).Done:
				return call.Error
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	return answers, nil
}

func askAll[A, Q any](ctx context.Context, apps []*remoteApp, method string, question Q) ([]A, error) {
	return askEach[A](ctx, apps, method, func(int) Q { return question })
}
