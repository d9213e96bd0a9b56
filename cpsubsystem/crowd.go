package cpsubsystem

import (
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
)

// A lock with a long queue moves on once per round of Raft, and each round spent
// on a new waiter holds the next release up. So a request to join such a queue
// waits a moment for a frame that goes anyway. It loses nothing by that: the
// queue takes longer.
const (
	crowdWaiters = 16
	crowdDelay   = 2 * time.Millisecond
)

// crowd is the lock that this member last released to a long queue.
type crowd struct {
	name  string
	until moment // when that news is too old
	due   moment // when the delayed calls must go; 0 if there are none
}

func (c *client) noteCrowd(name string, waiters int64) {
	if waiters >= crowdWaiters {
		c.mu.Lock()
		defer c.unlock()
		c.crowd.name, c.crowd.until = name, c.now().add(crowdDelay)
	}
}

// delay queues k without causing a frame, if it joins a crowd.
func (c *client) delay(k *call) bool {
	if k.op != state.OpAcquire || !k.waits || k.lease.names[0] != c.crowd.name {
		return false
	}
	now := c.now()
	if now >= c.crowd.until {
		return false
	}
	if c.queue = append(c.queue, k); c.crowd.due == 0 {
		c.crowd.due = now.add(crowdDelay)
		c.wakeBy(c.crowd.due, now)
	}
	return true
}

func (c *client) tendCrowd(now moment) {
	if now < c.crowd.due {
		c.wakeBy(c.crowd.due, now)
	} else {
		c.crowd.due = 0
		c.backlog.Store(len(c.queue) > 0)
	}
}
