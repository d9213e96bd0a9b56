package faults

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/cluster"
)

var minutes = flag.Float64("minutes", 0, "for how long to start runs on real processes; by default there is one short run")

// realLatency stands for a message between processes, with the pipes to and from the test.
const realLatency = 3 * time.Millisecond

func TestMain(m *testing.M) {
	cluster.ServeIfChild()
	os.Exit(m.Run())
}

func TestFaultsOnProcesses(t *testing.T) {
	t.Parallel()
	totals := newTotals(t)
	end := time.Now().Add(time.Duration(*minutes * float64(time.Minute)))
	for seed := *firstSeed; seed == *firstSeed || time.Now().Before(end); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := setupOf(seed)
			s.latency, s.rest, s.faults = realLatency, 100*time.Millisecond, 4
			if *minutes == 0 {
				s.faults = 1
			}
			r := newRun(s)
			defer func() { totals.add(r.conclude(t)) }()
			r.play(cluster.SpawnApart(t, r.options(t)), r.harass)
		})
	}
}
