package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// footprintStep measures something other than a rate, once, and returns lines for the table.
type footprintStep func(context.Context, *report) ([][]string, error)

func (m *compareMode) weighsRedis() bool {
	return slices.Contains(m.Rows, "memory") && slices.Contains(m.Systems, redisRueidis)
}

func (m *compareMode) footprintSteps() (steps []footprintStep) {
	if !slices.Contains(m.Systems, filbert) {
		return nil
	}
	if slices.Contains(m.Rows, "memory") || slices.Contains(m.Rows, "gc") {
		steps = append(steps, m.memory)
	}
	if slices.Contains(m.Rows, "idle") {
		steps = append(steps, m.idle)
	}
	return steps
}

func (m *compareMode) footprint(ctx context.Context, out *report) error {
	var lines [][]string
	for _, step := range m.footprintSteps() {
		more, err := step(ctx, out)
		if err != nil {
			return err
		}
		lines = append(lines, more...)
		out.step(more[0][0], more[0][1], Failures{})
	}
	out.table([]string{"footprint", "Filbert", "beside", "ratio", "goal"}, lines, "Each is measured once.")
	return nil
}

// weight is the cost of many entries.
type weight struct {
	loaded, collected float64       // resident bytes for each entry and copy, before and after a garbage collection
	empty, full       time.Duration // a garbage collection in the application
}

func (m *compareMode) memory(ctx context.Context, out *report) (lines [][]string, err error) {
	own, err := m.weigh(ctx, out, plain)
	if err != nil {
		return nil, err
	}
	if slices.Contains(m.Rows, "memory") {
		line := []string{"memory per entry and copy, " + count(float64(m.Entries)) + " entries",
			fmt.Sprintf("%.0f B (%.0f B before a collection)", own.collected, own.loaded), "", "", ""}
		if m.weighsRedis() {
			peer, err := m.weigh(ctx, out, pipelined)
			if err != nil {
				return nil, err
			}
			ratio := own.collected / peer.collected
			line[2], line[3], line[4] = fmt.Sprintf("Redis: %.0f B", peer.collected), times(ratio), verdict("at most 1x", ratio <= 1)
		}
		lines = append(lines, line)
	}
	if ratio := float64(own.full) / float64(own.empty); slices.Contains(m.Rows, "gc") {
		lines = append(lines, []string{"the host's garbage collection with those entries", span(own.full),
			"with none: " + span(own.empty), times(ratio), verdict("at most 2x", ratio <= 2)})
	}
	return lines, nil
}

// weigh stores the entries, and sees how the processes that hold their two copies grow.
func (m *compareMode) weigh(ctx context.Context, out *report, v variant) (w weight, err error) {
	err = withCluster(ctx, m.starter(v), func(c *cluster) error {
		out.addVersion(c.version)
		holders := c.servers
		if holders == nil {
			holders = c.processes()
		}
		collect := func() (time.Duration, usage, error) {
			cycles := make([]time.Duration, len(c.apps))
			for i := range c.apps { // one at a time, so that they do not compete for the cores
				took, err := askAll[time.Duration](ctx, c.apps[i:i+1], "Collect", None{})
				if err != nil {
					return 0, usage{}, err
				}
				cycles[i] = took[0]
			}
			used, err := usageOf(holders)
			return median(cycles), used, err
		}
		emptyCycle, empty, err := collect()
		if err != nil {
			return err
		}
		if err := fill(ctx, c, m.Entries, puts.job().Size); err != nil {
			return err
		}
		loaded, err := usageOf(holders)
		if err != nil {
			return err
		}
		fullCycle, full, err := collect()
		copies := float64(2 * m.Entries)
		w = weight{(loaded.resident - empty.resident) / copies, (full.resident - empty.resident) / copies, emptyCycle, fullCycle}
		return err
	})
	return w, err
}

// fill stores entries with TTLs, and waits for their copies.
func fill(ctx context.Context, c *cluster, entries, size int) error {
	if _, err := c.prepare(ctx, Job{Workload: "fill", Callers: manyCallers, Keys: entries, Size: size}); err != nil {
		return err
	}
	return c.settle(ctx)
}

func (m *compareMode) idle(ctx context.Context, _ *report) (lines [][]string, err error) {
	err = withCluster(ctx, m.starter(plain), func(c *cluster) error {
		job, watched := puts.job(), 3*m.Duration
		if err := fill(ctx, c, job.Keys, job.Size); err != nil {
			return err
		}
		before, err := usageOf(c.processes())
		if err != nil {
			return err
		}
		if err := sleep(ctx, watched); err != nil {
			return err
		}
		after, err := usageOf(c.processes())
		percent := 100 * float64(after.cpu-before.cpu) / float64(watched) / applications
		lines = [][]string{{"an idle member", fmt.Sprintf("%.2f%% of a core", percent), "", "", verdict("under 1%", percent < 1)}}
		return err
	})
	return lines, err
}
