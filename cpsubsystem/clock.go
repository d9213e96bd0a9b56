package cpsubsystem

import (
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
)

// drift is the most by which two monotonic clocks disagree over d: NTP slews
// each by up to 500 parts in a million.
func drift(d time.Duration) time.Duration { return d / 1000 }

// lead is how long before the grid a holder gives up a lease of d. It covers
// drift, and a timer that fires late.
func lead(d time.Duration) time.Duration {
	return max(0, drift(d)+min(d/100, 10*time.Millisecond))
}

// groupClock follows group time on a voter, so that it can go on from there as
// leader. It errs on the slow side, which can only lengthen a lease.
type groupClock struct {
	reign uint64
	stamp state.Time
	at    time.Time
}

// observe takes in a batch's stamp. One reign's stamps come from one clock, so
// the batch that arrived fastest tells the time best. That matters for the last
// batch of a dead leader, which is applied only after the election.
func (c *groupClock) observe(reign uint64, stamp state.Time, now time.Time) {
	if reign == c.reign {
		stamp = max(stamp, c.read(now))
	}
	*c = groupClock{reign, stamp, now}
}

func (c *groupClock) read(now time.Time) state.Time {
	if c.at.IsZero() {
		return c.stamp
	}
	passed := now.Sub(c.at)
	return c.stamp.Add(passed - drift(passed))
}

// moment is a reading of the client's monotonic clock.
type moment int64

const never = moment(state.Never)

func (m moment) add(d time.Duration) moment { return m + moment(min(d, state.MaxTTL)) }

func (m moment) sub(earlier moment) time.Duration { return time.Duration(m - earlier) }

// anchor ties the two clocks together: a frame that left at sent was stamped
// no earlier than that. Group time runs no faster than real time, so it cannot
// reach a deadline before the moment that follows from this.
type anchor struct {
	sent  moment
	stamp state.Time
}

func (a anchor) moment(deadline state.Time) moment { return a.sent.add(deadline.Sub(a.stamp)) }

// safeUntil is when a holder must stop relying on a lease with that deadline.
func (a anchor) safeUntil(deadline state.Time) moment {
	return a.moment(deadline).add(-lead(deadline.Sub(a.stamp)))
}
