package main

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Tally is what some callers did in one spell.
type Tally struct {
	Calls    int // that were answered rightly
	Refused  int // of those, the ones that found a seat taken
	Failures Failures
	Elapsed  time.Duration
	CPU      time.Duration // of all the system's processes
	Latency  Histogram
}

func (t *Tally) add(other Tally) {
	t.Calls += other.Calls
	t.Refused += other.Refused
	t.Failures.add(other.Failures)
	t.Elapsed = max(t.Elapsed, other.Elapsed)
	for i, n := range other.Latency {
		t.Latency[i] += n
	}
}

func (t *Tally) rate() float64 { return float64(t.Calls) / t.Elapsed.Seconds() }

// Failures counts errors and wrong results.
type Failures struct {
	Count int
	First string
}

func (f *Failures) add(other Failures) {
	f.Count += other.Count
	f.First = cmp.Or(f.First, other.First)
}

func (f *Failures) note(err error) {
	if err != nil {
		f.add(Failures{1, err.Error()})
	}
}

// Histogram counts durations in buckets: each power of two has 32, so the error is under 2%.
type Histogram [64 << bucketBits]uint32

const bucketBits = 5

func bucketOf(d time.Duration) int {
	shift := max(0, bits.Len64(uint64(d))-bucketBits-1)
	return shift<<bucketBits + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(0, bucket>>bucketBits-1)
	return time.Duration(bucket-shift<<bucketBits)<<shift + 1<<shift/2
}

func (h *Histogram) quantile(q float64) time.Duration {
	total := 0
	for _, n := range h {
		total += int(n)
	}
	rank := int(math.Ceil(q * float64(total)))
	for bucket, n := range h {
		if rank -= int(n); rank <= 0 {
			return middleOf(bucket)
		}
	}
	return 0
}

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
