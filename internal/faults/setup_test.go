package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/faults/check"
	"github.com/filbertgrid/filbert/internal/faults/cluster"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run; each further run takes the next")
	chatter   = flag.Bool("debug", false, "keep the members' debug log too")
	saveDir   = flag.String("save", os.TempDir(), "where a failed run leaves its history, log and picture")
)

// setup is all that a seed decides before a run starts.
type setup struct {
	seed        uint64
	members     int
	onDisk      bool
	wrongClocks bool
	faults      int
	workloads   []*workload
	sessionTTL  time.Duration
	latency     time.Duration // about what one message takes
	rest        time.Duration // at most, between a client's rounds
}

func setupOf(seed uint64) setup {
	random := rand.New(rand.NewPCG(seed, 0))
	onLocks := []func() *workload{plainLocks, holds, counters, multiLocks, readWriteLocks, semaphores, reentrantLocks}
	onMap := []func() *workload{registers, entries}
	return setup{
		seed: seed, members: 3 + 2*random.IntN(2), onDisk: random.IntN(4) == 0, wrongClocks: random.IntN(4) == 0, faults: 2,
		workloads:  []*workload{onLocks[seed%uint64(len(onLocks))](), onMap[seed%uint64(len(onMap))]()},
		sessionTTL: 3 * time.Second, latency: time.Duration(1+random.IntN(8)) * time.Millisecond, rest: 2 * time.Second,
	}
}

func (s setup) String() string {
	var workloads []string
	for _, w := range s.workloads {
		workloads = append(workloads, w.name)
	}
	return fmt.Sprintf("seed %d: %s on %d members, DataDir %t, wrong clocks %t, latency %v",
		s.seed, strings.Join(workloads, " and "), s.members, s.onDisk, s.wrongClocks, s.latency)
}

// evidence keeps the members' log, for a run that fails.
type evidence struct {
	mu  sync.Mutex
	log bytes.Buffer
}

func (e *evidence) Write(b []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.Write(b)
}

func (r *run) options(t *testing.T) cluster.Options {
	options := cluster.Options{Members: r.members, SessionTTL: r.sessionTTL, Events: r.record, Log: &r.evidence}
	if *chatter {
		options.LogLevel = slog.LevelDebug
	}
	if r.onDisk {
		options.DataDir = t.TempDir()
	}
	return options
}

// conclude judges the run, and saves what it left if it has failed in any way.
func (r *run) conclude(t *testing.T) *history.History {
	h := r.recorder.History()
	var verdict error
	if !t.Failed() {
		if verdict = r.judge(h); verdict == nil {
			return h
		}
	}
	t.Errorf("%v\nfaults: %+v\n%v", r.setup, h.Windows, verdict)
	dir, err := os.MkdirTemp(*saveDir, fmt.Sprintf("filbert-seed-%d-", r.seed))
	require.NoError(t, err)
	t.Logf("the history is in %s", dir)

	files := map[string][]byte{}
	files["history.json"], err = json.MarshalIndent(h, "", " ")
	require.NoError(t, err)
	r.evidence.mu.Lock()
	files["members.log"] = bytes.Clone(r.evidence.log.Bytes())
	r.evidence.mu.Unlock()
	if illegal, found := errors.AsType[*check.NotLinearizable](verdict); found {
		var picture bytes.Buffer
		require.NoError(t, illegal.Draw(&picture))
		files["porcupine.html"] = picture.Bytes()
	}
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return h
}

// totals say how much a set of runs covered.
type totals struct {
	runs, calls, unknown, events int
	faults                       map[string]int
}

func (s *totals) add(h *history.History) {
	s.runs, s.calls, s.events = s.runs+1, s.calls+len(h.Calls), s.events+len(h.Events)
	for _, c := range h.Calls {
		if c.Out.Outcome == history.Unknown {
			s.unknown++
		}
	}
	for _, w := range h.Windows {
		s.faults[w.Fault]++
	}
}

func newTotals(t *testing.T) *totals {
	s := &totals{faults: map[string]int{}}
	t.Cleanup(func() {
		t.Logf("%d runs, %d calls (%d with an unknown outcome), %d events; faults: %v", s.runs, s.calls, s.unknown, s.events, s.faults)
		if s.runs > 0 && len(s.faults) == 0 {
			t.Error("no fault was played: those chosen need five members, a DataDir or a network that can split; try more runs")
		}
	})
	return s
}
