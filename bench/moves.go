package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/filbertgrid/filbert/grid"
	"golang.org/x/sync/errgroup"
)

// roomy lets two members hold both copies of everything, as they must after the leave.
var roomy = MemberSetup{MaxBytes: 1 << 40}

// change is a change of members. apply returns once the grid is safe again.
type change struct {
	name     string
	graceful bool // no call may fail
	apply    func(context.Context, *cluster) error
}

var changes = []change{
	{"join, 3 to 4 members", true, func(ctx context.Context, c *cluster) error { return addMembers(ctx, c, 1, roomy) }},
	{"failover after kill -9, 4 to 3", false, killSecond},
	{"leave, 3 to 2", true, func(ctx context.Context, c *cluster) error {
		_, err := askAll[None](ctx, c.apps[1:2], "Leave", None{})
		return errors.Join(err, killSecond(ctx, c))
	}},
}

// killSecond spares the first application, which makes the calls.
func killSecond(ctx context.Context, c *cluster) error {
	c.apps[1].kill()
	c.apps = append(c.apps[:1:1], c.apps[2:]...)
	return c.settle(ctx)
}

func timeMoves(ctx context.Context, out *report, stored int) error {
	const size = 1024
	var lines [][]string
	err := withCluster(ctx, filbertOf(applications, roomy), func(c *cluster) error {
		job := Job{Workload: "put", Callers: 4, Keys: stored / size, Size: size}
		if err := fill(ctx, c, job.Keys, size); err != nil {
			return err
		}
		for _, change := range changes {
			took, tally, err := timeChange(ctx, c, job, change)
			if err != nil {
				return fmt.Errorf("%s: %w", change.name, err)
			}
			lines = append(lines, []string{change.name, span(took), count(tally.rate()),
				span(tally.Latency.quantile(0.99)), span(tally.Latency.quantile(1)), strconv.Itoa(tally.Failures.Count)})
			if !change.graceful {
				tally.Failures = Failures{} // a crash may leave a put's outcome unknown
			}
			left, err := askAll[int](ctx, c.apps[:1], "Entries", None{})
			if err != nil {
				return err
			}
			if left[0] != job.Keys {
				tally.Failures.note(fmt.Errorf("%d of %d entries are left", left[0], job.Keys))
			}
			out.step(change.name, span(took), tally.Failures)
		}
		return nil
	})
	out.table([]string{"change", "until safe", "puts per second", "p99", "slowest", "failed"}, lines,
		fmt.Sprintf("With %s stored in values of 1 KiB, while four callers on a member that stays go on putting.", bytesOf(float64(stored))))
	return err
}

func timeChange(ctx context.Context, c *cluster, job Job, change change) (took time.Duration, _ Tally, err error) {
	staying := c.apps[:1:1]
	if _, err := askEach[None](ctx, staying, "Prepare", job.shared(1)); err != nil {
		return 0, Tally{}, err
	}
	var (
		calling errgroup.Group
		tallies []Tally
	)
	calling.Go(func() (err error) {
		tallies, err = askAll[Tally](ctx, staying, "Run", Spell{Duration: patience})
		return err
	})
	start := time.Now()
	err = change.apply(ctx, c)
	took = time.Since(start)
	_, haltErr := askAll[None](ctx, staying, "Halt", None{})
	if err := errors.Join(err, haltErr, calling.Wait()); err != nil {
		return 0, Tally{}, err
	}
	return took, tallies[0], nil
}

// Leave shuts the member down as a deploy would.
func (a *App) Leave(None, *None) error { return a.member.Close() }

// Entries counts what the workloads have stored.
func (a *App) Entries(_ None, n *int) (err error) {
	*n, err = grid.MapOf[string](a.member.Node, entriesMap).Len(forever)
	return err
}
