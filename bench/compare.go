package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

type compareMode struct {
	Rows     []string      `default:"${rows}" enum:"${rows}" help:"Any of ${rows}."`
	Systems  []string      `default:"${systems}" enum:"${systems}" help:"Any of ${systems}."`
	Rounds   int           `default:"3" help:"The table has the median of these."`
	Duration time.Duration `default:"2s" help:"Of one measurement."`
	Entries  int           `default:"5000000" help:"In the memory and gc rows."`
	Redis    RedisTuning   `embed:"" prefix:"redis-" group:"Redis's settings"`
}

func (m *compareMode) Validate() error {
	if m.Rounds < 1 || m.Duration <= 0 || m.Entries < 1 {
		return errors.New("--rounds, --duration and --entries must be above zero")
	}
	return nil
}

// cell is what gets measured once in each round.
type cell struct {
	variant variant
	load    load
}

// results has each cell's tallies, one for each round.
type results map[cell][]Tally

func (m *compareMode) Run(ctx context.Context, o options) error {
	if o.Brief {
		m.Rounds, m.Duration, m.Entries = 1, 100*time.Millisecond, 50_000
	}
	plan := m.plan()
	if err := m.findPeers(plan); err != nil {
		return err
	}
	steps := len(m.footprintSteps())
	for _, chosen := range plan {
		steps += m.Rounds * len(chosen)
	}
	if steps == 0 {
		return errors.New("none of these systems takes part in these rows")
	}
	out := newReport(o, "compare", steps)
	measured, order := results{}, slices.Clone(variants)
	for round := 1; round <= m.Rounds; round++ {
		for _, v := range order {
			if err := m.runRound(ctx, out, round, v, plan[v], measured); err != nil {
				return fmt.Errorf("%s: %w", v, err)
			}
		}
		slices.Reverse(order) // so that a machine that drifts favours nobody
	}
	m.tabulate(out, measured)
	if err := m.footprint(ctx, out); err != nil {
		return err
	}
	return errors.Join(out.finish(), out.saveChart(rowsNamed(m.Rows), measured))
}

// plan lists for each variant the rows to run, without those whose load an earlier one has.
func (m *compareMode) plan() map[variant][]row {
	plan := map[variant][]row{}
	for _, r := range rowsNamed(m.Rows) {
		for _, v := range r.variants() {
			repeat := slices.ContainsFunc(plan[v], func(earlier row) bool { return earlier.load == r.load })
			if slices.Contains(m.Systems, v.system) && !repeat {
				plan[v] = append(plan[v], r)
			}
		}
	}
	return plan
}

// findPeers fails at once, and not minutes into the run, if a server is missing.
func (m *compareMode) findPeers(plan map[variant][]row) (err error) {
	if len(plan[pipelined])+len(plan[pooled]) > 0 || m.weighsRedis() {
		_, err = findRedis()
	}
	if err == nil && len(plan[etcdMemory])+len(plan[etcdDisk]) > 0 {
		_, err = findEtcd()
	}
	return err
}

func (m *compareMode) starter(v variant) starter {
	switch v {
	case pipelined, pooled:
		return func(ctx context.Context, c *cluster) error { return startRedis(ctx, c, v.system, m.Redis) }
	case etcdMemory, etcdDisk:
		return func(ctx context.Context, c *cluster) error { return startEtcd(ctx, c, v == etcdDisk) }
	case withSecret:
		return filbertOf(applications, MemberSetup{Secret: rand.Text()})
	default:
		return filbertOf(applications, MemberSetup{Disk: v == withDisk})
	}
}

// runRound measures one variant on fresh processes, while no other system is running.
func (m *compareMode) runRound(ctx context.Context, out *report, round int, v variant, chosen []row, measured results) error {
	if len(chosen) == 0 {
		return nil
	}
	return withCluster(ctx, m.starter(v), func(c *cluster) error {
		out.addVersion(c.version)
		for _, r := range chosen {
			profile := ""
			if v.system == filbert {
				name := r.name
				if v != r.subject {
					name = r.load.workload // the plaintext side of an encrypted row
				}
				profile = out.profilePrefix(name, strconv.Itoa(round))
			}
			tally, err := c.measure(ctx, r.load.job(), m.Duration, profile)
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			measured[cell{v, r.load}] = append(measured[cell{v, r.load}], tally)
			out.measured(fmt.Sprintf("round %d, %s: %s", round, r.name, v), tally)
		}
		return nil
	})
}

// figures are the medians of a cell's rounds.
type figures struct {
	rate, slowest, fastest, holds float64
	p50, p99, cpu                 time.Duration
	errors                        int // in all rounds together
}

func (r results) figures(v variant, l load) (f figures, ok bool) {
	var rates, holds []float64
	var p50s, p99s, cpus []time.Duration
	for _, t := range r[cell{v, l}] {
		rates, holds = append(rates, t.rate()), append(holds, float64(t.Calls-t.Refused)/t.Elapsed.Seconds())
		p50s, p99s = append(p50s, t.Latency.quantile(0.5)), append(p99s, t.Latency.quantile(0.99))
		cpus = append(cpus, t.CPU/time.Duration(max(1, t.Calls)))
		f.errors += t.Failures.Count
	}
	if rates == nil {
		return f, false
	}
	f.rate, f.slowest, f.fastest, f.holds = median(rates), slices.Min(rates), slices.Max(rates), median(holds)
	f.p50, f.p99, f.cpu = median(p50s), median(p99s), median(cpus)
	return f, true
}

func (m *compareMode) tabulate(out *report, measured results) {
	var lines [][]string
	for _, r := range rowsNamed(m.Rows) {
		subject, compared := measured.figures(r.subject, r.load)
		title := r.title
		for i, v := range r.variants() {
			f, ok := measured.figures(v, r.load)
			if !ok {
				continue
			}
			rate, ratios, goals := count(f.rate), "", ""
			if r.load == rush {
				rate += ", " + count(f.holds) + " holds"
			}
			if i > 0 && compared {
				ratios, goals = r.rivals[i-1].against(subject, f)
			}
			lines = append(lines, []string{title, v.String(), rate, count(f.slowest) + " to " + count(f.fastest),
				span(f.p50), span(f.p99), span(f.cpu), strconv.Itoa(f.errors), ratios, goals})
			title = ""
		}
	}
	out.table([]string{"workload", "system", "per second", "rounds", "p50", "p99", "CPU per call", "errors", "Filbert's ratio", "goal"}, lines,
		fmt.Sprintf("Medians of %d alternating rounds of %s. %s", m.Rounds, m.Duration, unequalPromises))
}

const unequalPromises = "Redis answers before its replica has a write, so a failover can lose an entry or a lock; " +
	"Filbert waits for the backup, and for a quorum."
