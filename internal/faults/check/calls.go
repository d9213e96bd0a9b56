package check

import (
	"fmt"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Calls checks that every error is one that the API lists, and that a patient
// call on a member that stays fails only during a fault that is not graceful
// (M1, C4).
func Calls(h *history.History) error {
	for _, c := range h.Calls {
		if c.Out.Outcome == history.Unexpected {
			return fmt.Errorf("an error that the API does not list: %v", c)
		}
		excused := c.In.Timeout < h.Patience || !h.Stayed(c.Member, c.End) || h.Harmed(history.Rough, c.Start, c.End)
		if !c.Out.Answered() && !excused {
			return fmt.Errorf("a call failed though no fault excuses it: %v", c)
		}
	}
	return nil
}
