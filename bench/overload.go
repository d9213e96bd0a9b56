package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

type overloadMode struct {
	Rows     []string      `default:"put,get,lock,rush" enum:"put,get,lock,rush" help:"Any of ${enum}."`
	Factor   int           `default:"10" help:"Times the usual number of callers."`
	Duration time.Duration `default:"12s" help:"Of each overload; the default outlasts a session's TTL."`
}

func (m *overloadMode) Validate() error {
	if m.Factor < 1 || m.Duration <= 0 {
		return errors.New("--factor and --duration must be above zero")
	}
	return nil
}

func (m *overloadMode) Run(ctx context.Context, o options) error {
	if o.Brief {
		m.Duration = 300 * time.Millisecond
	}
	out := newReport(o, "overload", len(m.Rows))
	var lines [][]string
	for _, r := range rowsNamed(m.Rows) {
		err := withCluster(ctx, filbertOf(applications, MemberSetup{}), func(c *cluster) error {
			line, err := m.overload(ctx, out, c, r)
			lines = append(lines, line)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	out.table([]string{"workload", "callers", "per second", "p99", "memory", "errors", "goals"}, lines,
		"Each figure is for the usual load, then the overload. Memory is the resident peak of the three processes; "+
			"the overload has one for each half. A lost lease, a member taken for dead and a line in a log count as errors.")
	return out.finish()
}

func (m *overloadMode) overload(ctx context.Context, out *report, c *cluster, r row) ([]string, error) {
	if _, err := askAll[None](ctx, c.apps, "BeginVigil", None{}); err != nil {
		return nil, err
	}
	logged := make([]int, len(c.apps))
	for i, app := range c.apps {
		logged[i] = len(app.output())
	}
	usual, usualPeaks, err := measureWithMemory(ctx, c, r.load, m.Duration/6, "")
	if err != nil {
		return nil, err
	}
	crowd := load{r.load.workload, r.load.callers * m.Factor}
	over, peaks, err := measureWithMemory(ctx, c, crowd, m.Duration, out.profilePrefix("overload", r.name))
	if err != nil {
		return nil, err
	}
	alarms, err := askAll[Failures](ctx, c.apps, "EndVigil", None{})
	if err != nil {
		return nil, err
	}
	over.Failures.add(usual.Failures)
	for i, app := range c.apps {
		over.Failures.add(alarms[i])
		if text := app.output()[logged[i]:]; text != "" {
			over.Failures.note(fmt.Errorf("a member logged: %.300s", text))
		}
	}
	out.measured(r.name, over)
	ratio := over.rate() / usual.rate()
	return []string{r.title, fmt.Sprintf("%d, %d", r.load.callers, crowd.callers),
		fmt.Sprintf("%s, %s (%s)", count(usual.rate()), count(over.rate()), times(ratio)),
		span(usual.Latency.quantile(0.99)) + ", " + span(over.Latency.quantile(0.99)),
		fmt.Sprintf("%s, %s then %s", bytesOf(max(usualPeaks[0], usualPeaks[1])), bytesOf(peaks[0]), bytesOf(peaks[1])),
		strconv.Itoa(over.Failures.Count),
		verdict("rate at least 0.8x", ratio >= 0.8) + "; " + verdict("memory grows under 25%", peaks[1] < 1.25*peaks[0]),
	}, nil
}

// measureWithMemory also gives the peak of resident memory in each half of the measurement.
func measureWithMemory(ctx context.Context, c *cluster, l load, d time.Duration, profile string) (Tally, [2]float64, error) {
	sampling, stop := context.WithCancel(ctx)
	sampled := make(chan []float64)
	go func() {
		var samples []float64
		for len(samples) < 2 || sleep(sampling, 100*time.Millisecond) == nil {
			used, _ := usageOf(c.processes()) // a process that has died fails the measurement itself
			samples = append(samples, used.resident)
		}
		sampled <- samples
	}()
	tally, err := c.measure(ctx, l.job(), d, profile)
	stop()
	samples := <-sampled
	half := len(samples) / 2
	return tally, [2]float64{slices.Max(samples[:half]), slices.Max(samples[half:])}, err
}

// vigil holds a renewed lease, and watches whether the member loses sight of another.
type vigil struct {
	lease   *grid.Lease
	dropped atomic.Bool
}

// BeginVigil starts a vigil.
func (a *App) BeginVigil(None, *None) error {
	lease, err := a.member.FencedLock("vigil:" + a.member.Addr()).Lock(forever)
	if err != nil {
		return err
	}
	v := &vigil{lease: lease}
	a.member.vigil = v
	go func() {
		for sleep(lease.Context(), 50*time.Millisecond) == nil {
			if a.member.Stats().Members < applications {
				v.dropped.Store(true)
			}
		}
	}()
	return nil
}

// EndVigil answers with what went wrong during it.
func (a *App) EndVigil(_ None, failures *Failures) error { //nolint:unparam // net/rpc needs the error
	v := a.member.vigil
	if v.dropped.Load() {
		failures.note(errors.New("a member was taken for dead"))
	}
	if err := cmp.Or(context.Cause(v.lease.Context()), v.lease.Unlock(forever)); err != nil {
		failures.note(fmt.Errorf("a lease was lost: %w", err))
	}
	return nil
}
