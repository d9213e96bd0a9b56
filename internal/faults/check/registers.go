package check

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// register is a key's value. No value that is written is 0 or less.
type register int64

const (
	absent register = 0
	// anything is what a split has left, until a call shows what that is.
	anything register = -1
)

// Registers checks that each key is linearizable between splits (M1), and that
// a merge keeps the latest write (M3).
func Registers(h *history.History) error {
	for key, calls := range h.ByKey() {
		from, initial := time.Duration(0), absent
		for _, w := range append(slices.Clone(h.Windows), history.Window{Harm: history.Splitting, From: history.Never}) {
			if w.Harm < history.Splitting {
				continue
			}
			what := fmt.Sprintf("key %q from %v on", key, from)
			if err := linearizable(what, initial, registerSteps(calls, from, w.From)); err != nil {
				return err
			}
			from, initial = w.To, anything
		}
	}
	return errors.Join(readsWereWritten(h), latestWins(h))
}

// registerSteps are the calls that bear on a period. A write that lies partly
// outside it counts as unanswered.
func registerSteps(calls []*history.Call, from, to time.Duration) (steps []step[register]) {
	for _, c := range calls {
		answered := c.Out.Answered() && from <= c.Start && c.End <= to
		if !answered && (!wrote(c) || c.Start > to || ends(c) < from) {
			continue
		}
		steps = append(steps, stepOf(c, answered, func(s register) (register, history.Reply) {
			if s == anything {
				return revealed(c, answered), c.Out
			}
			return s.after(c.In)
		}))
	}
	return steps
}

func (s register) after(q history.Request) (register, history.Reply) {
	switch {
	case q.Op == history.Get && s == absent:
		return s, history.Reply{Outcome: history.NotFound}
	case q.Op == history.Get:
		return s, ok(int64(s), false)
	case q.Op == history.Remove:
		return absent, ok(0, s != absent)
	case q.Op == history.Incr:
		return s + 1, ok(int64(s+1), false)
	case q.Op == history.PutIfAbsent && s != absent, q.Op == history.PutIfVersion && s != register(q.Old):
		return s, history.Reply{Outcome: history.Conflict}
	default:
		return register(q.Value), ok(0, false)
	}
}

// revealed is what a key holds after a call, whatever it held before.
func revealed(c *history.Call, answered bool) register {
	switch {
	case c.In.Op == history.Remove:
		return absent
	case c.In.Op == history.Put:
		return register(c.In.Value)
	case !answered || c.Out.Outcome == history.Conflict:
		return anything
	case c.In.Op == history.Get || c.In.Op == history.Incr:
		return register(c.Out.Value)
	default:
		return register(c.In.Value)
	}
}

// wrote reports that a call changed its key, or may have.
func wrote(c *history.Call) bool {
	return c.In.Op != history.Get && (c.Out.Outcome == history.OK || c.Out.Outcome == history.Unknown)
}

// ends is the latest time at which a call can take effect.
func ends(c *history.Call) time.Duration {
	if c.Out.Outcome == history.Unknown {
		return history.Never
	}
	return c.End
}

// explains reports that a write can have left value, where 0 is none.
func explains(c *history.Call, value int64) bool {
	switch c.In.Op {
	case history.Remove:
		return value == 0
	case history.Incr:
		return c.Out.Outcome == history.Unknown && value%history.Stride != 0 || c.Out.Outcome == history.OK && c.Out.Value == value
	default:
		return c.In.Value == value
	}
}

// readsWereWritten holds through every fault: no value comes from nowhere, or
// from a write that was said to have had no effect.
func readsWereWritten(h *history.History) error {
	for _, calls := range h.ByKey() {
		for _, read := range calls {
			if read.In.Op == history.Get && read.Out.Outcome == history.OK && !slices.ContainsFunc(calls, func(c *history.Call) bool {
				return wrote(c) && c.Start < read.End && explains(c, read.Out.Value)
			}) {
				return fmt.Errorf("%v read %d, which nobody wrote", read, read.Out.Value)
			}
		}
	}
	return nil
}
