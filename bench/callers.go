package main

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// errRefused is a right answer: another holder has one of the seats.
var errRefused = errors.New("a seat is taken")

// workload is one process's share of a job: callers that each make one call after another.
type workload struct {
	callers []*caller
	dwell   time.Duration
	halted  atomic.Bool
}

type caller struct {
	call  func(n int) error    // makes the caller's nth call
	check func(made int) error // optional: checks afterwards what its calls left
	made  int
}

// run is the loop that times every system. A call costs it one reading of the clock and one atomic addition.
func (w *workload) run(spell Spell) Tally {
	w.dwell = spell.Dwell
	var (
		tally Tally
		mu    sync.Mutex
		done  sync.WaitGroup
	)
	start := time.Now()
	for _, c := range w.callers {
		done.Go(func() {
			var failures Failures
			n, refused := c.made, 0
			for began := time.Since(start); ; {
				err := c.call(n)
				ended := time.Since(start)
				atomic.AddUint32(&tally.Latency[bucketOf(ended-began)], 1)
				if err != nil {
					if errors.Is(err, errRefused) {
						refused++
					} else {
						failures.note(err)
					}
				}
				n, began = n+1, ended
				if ended >= spell.Duration || w.halted.Load() {
					break
				}
			}
			mu.Lock()
			defer mu.Unlock()
			tally.Calls += n - c.made - failures.Count
			tally.Refused += refused
			tally.Failures.add(failures)
			c.made = n
		})
	}
	done.Wait()
	tally.Elapsed = time.Since(start)
	return tally
}

func (w *workload) verify() Failures {
	results := make([]error, len(w.callers))
	var done sync.WaitGroup
	for i, c := range w.callers {
		if c.check != nil {
			done.Go(func() { results[i] = c.check(c.made) })
		}
	}
	done.Wait()
	var failures Failures
	for _, err := range results {
		failures.note(err)
	}
	return failures
}
