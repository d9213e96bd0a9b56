package faults

import (
	"flag"
	"fmt"
	"runtime/debug"
	"testing"
	"testing/synctest"

	"github.com/filbertgrid/filbert/internal/faults/cluster"
)

var runs = flag.Uint64("runs", 14, "how many simulated runs to make")

func TestSimulatedFaults(t *testing.T) {
	t.Parallel()
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a run makes much garbage and keeps little
	totals := newTotals(t)
	for seed := *firstSeed; seed < *firstSeed+*runs; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			var r *run
			// Outside the bubble, where Porcupine's time limit is real.
			defer func() { totals.add(r.conclude(t)) }()
			synctest.Test(t, func(t *testing.T) {
				r = newRun(setupOf(seed))
				r.play(cluster.Simulate(t, r.options(t), r.latency), r.harass)
			})
		})
	}
}
