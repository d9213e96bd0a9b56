package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/term"
)

// report shows a mode's progress on standard error, and gathers its tables as Markdown.
type report struct {
	options
	name     string
	bar      *progressbar.ProgressBar
	text     strings.Builder
	versions []string
	failures []string
}

func newReport(o options, name string, steps int) *report {
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))))
	return &report{options: o, name: name, bar: bar}
}

// step records that one measurement is done.
func (r *report) step(what, outcome string, failures Failures) {
	if failures.Count > 0 {
		problem := fmt.Sprintf("%d errors, the first: %q", failures.Count, failures.First)
		r.failures = append(r.failures, what+": "+problem)
		outcome += ", " + problem
	}
	_ = r.bar.Clear()
	fmt.Fprintf(os.Stderr, "%-52s %s\n", what, outcome)
	_ = r.bar.Add(1)
}

func (r *report) measured(what string, t Tally) {
	r.step(what, fmt.Sprintf("%7s/s, p99 %s", count(t.rate()), span(t.Latency.quantile(0.99))), t.Failures)
}

func (r *report) addVersion(version string) {
	if version != "" && !slices.Contains(r.versions, version) {
		r.versions = append(r.versions, version)
	}
}

func (r *report) table(heads []string, lines [][]string, caption string) {
	if len(lines) == 0 {
		return
	}
	w := tabwriter.NewWriter(&r.text, 0, 0, 1, ' ', 0)
	for _, line := range slices.Concat([][]string{heads, slices.Repeat([]string{"---"}, len(heads))}, lines) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(line, "\t| "))
	}
	_ = w.Flush()
	fmt.Fprintf(&r.text, "\n%s\n\n", caption)
}

// finish prints and saves the tables. A failed call or a wrong result is an error; a missed goal is not.
func (r *report) finish() error {
	_ = r.bar.Finish()
	if r.Brief {
		r.text.WriteString("A brief run: these figures mean nothing.\n\n")
	}
	fmt.Fprintf(&r.text, "Hardware: %s. Versions: %s.\n", hardware(), strings.Join(slices.Concat(builtWith(), r.versions), ", "))
	fmt.Print("\n", r.text.String())
	if err := r.save(".md", r.text.String()); err != nil {
		return err
	}
	if r.failures != nil {
		return fmt.Errorf("calls failed or gave wrong results:\n%s", strings.Join(r.failures, "\n"))
	}
	return nil
}

func (r *report) save(extension, content string) error {
	if err := os.MkdirAll(r.Out, 0o755); err != nil {
		return err
	}
	path := filepath.Join(r.Out, r.name+extension)
	fmt.Fprintln(os.Stderr, "writing", path)
	return os.WriteFile(path, []byte(content), 0o644)
}

func hardware() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if info, err := cpu.Info(); err == nil && len(info) > 0 {
		text += " of " + info[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		text += fmt.Sprintf(", %.0f GiB", float64(memory.Total)/(1<<30))
	}
	return text + ", " + runtime.GOOS + "/" + runtime.GOARCH
}

func builtWith() []string {
	versions := []string{runtime.Version()}
	if commit, err := exec.Command("git", "describe", "--always", "--dirty").Output(); err == nil {
		versions = append(versions, "Filbert "+strings.TrimSpace(string(commit)))
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			for _, client := range []string{"rueidis", "go-redis", "redsync"} {
				if slices.Contains(strings.Split(module.Path, "/"), client) {
					versions = append(versions, client+" "+module.Version)
				}
			}
		}
	}
	return versions
}

// rounded writes x with three significant digits.
func rounded(x float64) string {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(x, 'f', -1, 64)
}

// scaled writes x in the largest of the units that it reaches, each a step above the one before.
func scaled(x, step float64, units ...string) string {
	for len(units) > 1 && math.Round(x) >= step {
		x, units = x/step, units[1:]
	}
	return rounded(x) + units[0]
}

func count(n float64) string      { return scaled(n, 1000, "", "k", "M") }
func bytesOf(n float64) string    { return scaled(n, 1024, " B", " KiB", " MiB", " GiB") }
func span(d time.Duration) string { return scaled(float64(d), 1000, " ns", " µs", " ms", " s") }
func times(ratio float64) string  { return rounded(ratio) + "x" }
