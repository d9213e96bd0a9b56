package check

import (
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// fixedLeases checks that a lease's context is not live for longer than was asked
// for (C2). The grid began to count before it answered, so from that answer plus
// the lease's time it may grant the lock again, whether or not anybody asks.
func fixedLeases(h *history.History) error {
	ends := map[int]time.Duration{} // by handle
	// A lease is used by one client, whose calls end in the order in which they began.
	for _, c := range h.Calls {
		succeeded := c.Out.Outcome == history.OK
		switch end, fixed := ends[c.In.Handle]; {
		case asks(c.In.Op) && succeeded && c.In.TTL > 0:
			ends[c.In.ID] = c.End + c.In.TTL
		case c.In.Op == history.Extend && succeeded:
			ends[c.In.Handle] = c.End + c.In.TTL
		case c.In.Op == history.Extend && !c.Out.Answered():
			delete(ends, c.In.Handle) // it may take effect at any later time
		case c.In.Op == history.Probe && succeeded && fixed && c.Start >= end:
			return fmt.Errorf("%v found a context live, though its lease had run out by %v", c, end)
		}
	}
	return nil
}
