package main

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// localStore is a store in this process. A careless one grants everything and forgets each write.
type localStore struct {
	careless bool
	mu, hot  sync.Mutex
	entries  map[string]string
}

func (s *localStore) put(key, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.careless {
		s.entries[key] = value
	}
	return nil
}

func (s *localStore) get(key string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[key], nil
}

func (s *localStore) hold(holder string, seats []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.careless && slices.ContainsFunc(seats, func(seat string) bool { return s.entries[seat] != "" }) {
		return errRefused
	}
	for _, seat := range seats {
		s.entries[seat] = holder
	}
	return nil
}

func (s *localStore) release(_ string, seats []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seat := range seats {
		delete(s.entries, seat)
	}
	return nil
}

func (s *localStore) newLock(string, string) (lock, error) {
	if s.careless {
		return localLock{new(sync.Mutex)}, nil
	}
	return localLock{&s.hot}, nil
}

type localLock struct{ *sync.Mutex }

func (l localLock) acquire() error { l.Lock(); return nil }
func (l localLock) release() error { l.Unlock(); return nil }

func TestChecksTellARightStoreFromAWrongOne(t *testing.T) {
	for name, complaint := range map[string]string{"put": "not", "get": "not", "hot": "two holders", "rush": "two holders"} {
		t.Run(name, func(t *testing.T) {
			failuresOf := func(s *localStore) Failures {
				s.entries = map[string]string{}
				var w workload
				require.NoError(t, w.prepare(s, Job{Workload: name, Callers: 200, Keys: 100, Size: 20, Dir: t.TempDir(), Parts: 1}))
				failures := w.run(Spell{Duration: 20 * time.Millisecond, Dwell: time.Millisecond}).Failures
				failures.add(w.verify())
				return failures
			}
			assert.Zero(t, failuresOf(&localStore{}))
			assert.Contains(t, failuresOf(&localStore{careless: true}).First, complaint)
		})
	}
}

func TestQuantilesAreWithinTwoPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var histogram Histogram
	durations := make([]time.Duration, 1000)
	for i := range durations {
		durations[i] = 1 + time.Duration(random.Int64N(1<<random.IntN(40)))
		histogram[bucketOf(durations[i])]++
	}
	slices.Sort(durations)
	for _, q := range []float64{0.125, 0.5, 0.99, 1} {
		assert.InEpsilon(t, durations[int(q*1000)-1], histogram.quantile(q), 0.02)
	}
}

func TestGoalsAreJudgedInTheirDirection(t *testing.T) {
	ratios, goals := rival{rate: 2, holds: 1, p99: 0.2}.against(
		figures{rate: 150, holds: 20, p99: time.Second}, figures{rate: 100, holds: 10, p99: 10 * time.Second})
	assert.Equal(t, "1.5x; holds 2x; p99 0.1x", ratios)
	assert.Equal(t, "at least 2x: MISSED; holds at least 1x: met; p99 at most 0.2x: met", goals)
}

// BenchmarkHarness reports what the harness adds to each call.
func BenchmarkHarness(b *testing.B) {
	var w workload
	require.NoError(b, w.prepare(idleStore{}, puts.job().shared(applications)(0)))
	tally := w.run(Spell{Duration: time.Second})
	b.ReportMetric(float64(tally.Elapsed)*float64(runtime.GOMAXPROCS(0))/float64(tally.Calls), "ns/op")
}

type idleStore struct{ *localStore }

func (idleStore) put(string, string) error { return nil }
