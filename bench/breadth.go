package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

type breadthMode struct {
	Calls     *regexp.Regexp `default:"." help:"Only the calls whose names match; join, leave and failover are called Moves."`
	Members   []int          `default:"3,1,9" help:"Sizes of the grid."`
	Sizes     []int          `default:"16,1024,1048576" help:"Bytes in a value."`
	Values    []string       `default:"string,struct" enum:"string,struct" help:"Any of ${enum}."`
	Keys      []int          `default:"1000,1000000" help:"Keys in the map, and keys that others hold."`
	Access    []string       `default:"uniform,skewed" enum:"uniform,skewed" help:"Any of ${enum}."`
	Listeners []string       `default:"off,on" enum:"off,on" help:"Any of ${enum}. On is a listener on every member."`
	Cross     bool           `help:"Every combination of the six lists. Otherwise their first values, and then one change at a time."`
	MaxStored int            `default:"128" placeholder:"MiB" help:"A shape whose values would take more has fewer keys."`
	Moved     int            `default:"1024" placeholder:"MiB" help:"What is stored during the moves."`
	Callers   int            `default:"24" help:"In all processes together."`
	Duration  time.Duration  `default:"200ms" help:"Of one measurement."`
}

func (m *breadthMode) Validate() error {
	numbers := slices.Concat(m.Members, m.Sizes, m.Keys, []int{m.MaxStored, m.Moved, m.Callers, int(m.Duration)})
	if slices.Min(numbers) < 1 || min(len(m.Members), len(m.Sizes), len(m.Values), len(m.Keys), len(m.Access), len(m.Listeners)) == 0 {
		return errors.New("every number must be above zero, and every list must have a value")
	}
	return nil
}

// Shape is the circumstances of a call.
type Shape struct {
	Members, Size, Keys       int
	Values, Access, Listeners string
}

// differences names how s departs from base.
func (s Shape) differences(base Shape) string {
	names := func(s Shape) []string {
		return []string{fmt.Sprintf("%d-member", s.Members), bytesOf(float64(s.Size)), s.Values,
			count(float64(s.Keys)) + " keys", s.Access, "listeners " + s.Listeners}
	}
	return strings.Join(slices.DeleteFunc(names(s), func(name string) bool { return slices.Contains(names(base), name) }), ", ")
}

func (m *breadthMode) shapes() []Shape {
	shapes := []Shape{{m.Members[0], m.Sizes[0], m.Keys[0], m.Values[0], m.Access[0], m.Listeners[0]}}
	shapes = vary(shapes, m.Cross, m.Sizes, func(s *Shape) *int { return &s.Size })
	shapes = vary(shapes, m.Cross, m.Values, func(s *Shape) *string { return &s.Values })
	shapes = vary(shapes, m.Cross, m.Keys, func(s *Shape) *int { return &s.Keys })
	shapes = vary(shapes, m.Cross, m.Access, func(s *Shape) *string { return &s.Access })
	shapes = vary(shapes, m.Cross, m.Listeners, func(s *Shape) *string { return &s.Listeners })
	shapes = vary(shapes, m.Cross, m.Members, func(s *Shape) *int { return &s.Members })
	for i, s := range shapes {
		shapes[i].Keys = min(s.Keys, max(1, m.MaxStored<<20/s.Size))
	}
	return shapes
}

// vary adds copies of the first shape, or of all, with each further value of one field.
func vary[T any](shapes []Shape, all bool, values []T, field func(*Shape) *T) []Shape {
	originals := shapes[:1]
	if all {
		originals = shapes
	}
	for _, value := range values[1:] {
		for _, s := range originals {
			*field(&s) = value
			shapes = append(shapes, s)
		}
	}
	return shapes
}

// callsIn leaves out the calls on which a shape has no bearing.
func (m *breadthMode) callsIn(s, base Shape) []breadthCall[string] {
	sameValues := s.Size == base.Size && s.Values == base.Values && s.Access == base.Access
	return slices.DeleteFunc(breadthCalls[string](), func(call breadthCall[string]) bool {
		return !m.Calls.MatchString(call.name) || call.has(valueless) && !sameValues
	})
}

func (m *breadthMode) Run(ctx context.Context, o options) error {
	if o.Brief {
		m.Members, m.Sizes, m.Keys, m.Access, m.Listeners = []int{3}, []int{16}, []int{200}, []string{"skewed"}, []string{"on"}
		m.Moved, m.Duration = 8, 10*time.Millisecond
	}
	shapes, moves, steps := m.shapes(), m.Calls.MatchString("Moves"), 0
	if moves {
		steps = len(changes)
	}
	for _, s := range shapes {
		steps += len(m.callsIn(s, shapes[0]))
	}
	if steps == 0 {
		return fmt.Errorf("no call's name matches %q", m.Calls)
	}
	out := newReport(o, "breadth", steps)
	if err := m.timeCalls(ctx, out, shapes); err != nil {
		return err
	}
	if moves {
		if err := timeMoves(ctx, out, m.Moved<<20); err != nil {
			return err
		}
	}
	return out.finish()
}

func (m *breadthMode) timeCalls(ctx context.Context, out *report, shapes []Shape) error {
	calls := m.callsIn(shapes[0], shapes[0])
	if len(calls) == 0 {
		return nil
	}
	program := ""
	if slices.ContainsFunc(calls, func(call breadthCall[string]) bool { return call.has(command) }) {
		dir, err := os.MkdirTemp("", "filbert-command-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		program = filepath.Join(dir, "filbert")
		if text, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", program, "./cmd/filbert").CombinedOutput(); err != nil {
			return fmt.Errorf("building the command needs Go, and bench/ as the current directory: %w\n%s", err, text)
		}
	}
	heads, lines := []string{"call"}, make([][]string, len(calls))
	for i, call := range calls {
		lines[i] = []string{call.title()}
	}
	for i, s := range shapes {
		name := "base"
		if i > 0 {
			name = s.differences(shapes[0])
		}
		cells, err := m.timeShape(ctx, out, name, Job{Shape: &s, Program: program}, m.callsIn(s, shapes[0]))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		heads = append(heads, name)
		for i, call := range calls {
			lines[i] = append(lines[i], cells[call.name])
		}
	}
	out.table(heads, lines, fmt.Sprintf("Calls per second, and p99, from %d callers in one round of %s. The base is: %s. "+
		"Each other column changes what it names.", m.Callers, m.Duration, shapes[0].differences(Shape{})))
	return nil
}

// timeShape returns a cell of the table for each call, by its name.
func (m *breadthMode) timeShape(ctx context.Context, out *report, shape string, job Job, calls []breadthCall[string]) (map[string]string, error) {
	cells := map[string]string{}
	if len(calls) == 0 {
		return cells, nil
	}
	setup := MemberSetup{MaxBytes: max(1<<30, 4*int64(m.MaxStored)<<20)}
	return cells, withCluster(ctx, filbertOf(job.Shape.Members, setup), func(c *cluster) error {
		if _, err := askEach[None](ctx, c.apps, "SetScene", job.shared(len(c.apps))); err != nil {
			return err
		}
		for _, call := range calls {
			job.Workload, job.Callers = call.name, m.Callers
			duration := m.Duration
			if call.has(alone) {
				job.Callers = 1
			}
			if call.has(once) {
				duration = 0
			}
			tally, err := c.measure(ctx, job, duration, out.profilePrefix("breadth", shape, call.name))
			if err != nil {
				return fmt.Errorf("%s: %w", call.name, err)
			}
			out.measured(shape+": "+call.name, tally)
			cells[call.name] = count(tally.rate()) + ", " + span(tally.Latency.quantile(0.99))
			if tally.Failures.Count > 0 {
				cells[call.name] += fmt.Sprintf(", %d errors", tally.Failures.Count)
			}
		}
		return nil
	})
}
