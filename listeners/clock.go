package listeners

import (
	"sync/atomic"
	"time"
)

// A stamp is a time since this member started. It is negative for what was
// written on another member before then. Between members it travels as an age.
type stamp time.Duration

// clock stamps what the journals keep. A write takes its latest reading, which
// costs less than the time would, and is at most one sweepInterval old unless the
// process was paused.
type clock struct {
	began  time.Time
	latest atomic.Int64
}

func (c *clock) recent() stamp { return stamp(c.latest.Load()) }

// now never gives a stamp twice, so it orders what happens at one instant.
func (c *clock) now() stamp {
	for elapsed := int64(time.Since(c.began)); ; {
		last := c.latest.Load()
		if next := max(last+1, elapsed); c.latest.CompareAndSwap(last, next) {
			return stamp(next)
		}
	}
}

// ago is the latest stamp that is certainly d old, even if it came from recent.
func (now stamp) ago(d time.Duration) stamp { return now - stamp(d+sweepInterval) }
