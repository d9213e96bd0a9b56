package cpsubsystem

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
)

func TestGroupTimeFollowsTheFastestBatchOfAReignAndNeverRunsAhead(t *testing.T) {
	start := time.Now()
	stamp := func(seconds time.Duration) state.Time { return state.Time(seconds * time.Second) }
	at := func(seconds time.Duration) time.Time { return start.Add(seconds * time.Second) }

	var clock groupClock
	assert.Zero(t, clock.read(start))
	clock.observe(1, stamp(100), at(0))
	clock.observe(1, stamp(101), at(3)) // two seconds late
	assert.InDelta(t, float64(stamp(104)), float64(clock.read(at(4))), float64(5*time.Millisecond))
	assert.Less(t, clock.read(at(4)), stamp(104), "this clock may be the faster one")

	// Holders count from the stamps of a new reign, even if it has lost time.
	clock.observe(2, stamp(102), at(5))
	assert.Equal(t, stamp(102), clock.read(at(5)))
}

func TestAHolderGivesUpBeforeTheGrid(t *testing.T) {
	a := anchor{sent: 1000, stamp: 5000}
	for _, d := range []time.Duration{time.Millisecond, time.Second, 24 * time.Hour, state.MaxTTL} {
		deadline := a.stamp.Add(d)
		assert.Equal(t, a.sent.add(d), a.moment(deadline))
		early := a.moment(deadline).sub(a.safeUntil(deadline))
		assert.Greater(t, early, d/1000, "more than two clocks can drift")
		assert.Less(t, early, d/50)
	}
}
