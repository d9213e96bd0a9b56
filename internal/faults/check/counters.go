package check

import (
	"fmt"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

type counter struct {
	value  int64
	exists bool
	once   [history.OnceIDs]struct {
		taken bool
		left  int64
	}
}

// Counters checks that each counter is linearizable (C1), and so that no call
// takes effect twice (G4).
func Counters(h *history.History) error {
	for name, calls := range h.ByKey() {
		var steps []step[counter]
		for _, c := range calls {
			if c.Out.Answered() || c.Out.Outcome == history.Unknown && c.In.Op != history.CounterGet {
				steps = append(steps, stepOf(c, c.Out.Answered(), func(s counter) (counter, history.Reply) { return s.after(c.In) }))
			}
		}
		if err := linearizable(fmt.Sprintf("counter %q", name), counter{}, steps); err != nil {
			return err
		}
	}
	return nil
}

func (s counter) after(q history.Request) (counter, history.Reply) {
	switch q.Op {
	case history.CounterInit:
		if s.exists {
			return s, ok(0, false)
		}
		return s.set(q.Value), ok(0, true)
	case history.CounterSet:
		return s.set(q.Value), ok(0, false)
	case history.CounterAdd:
		return s.set(s.value + q.Value), ok(s.value+q.Value, false)
	case history.CounterSwap:
		if s.value != q.Old {
			return s, ok(0, false)
		}
		return s.set(q.Value), ok(0, true)
	case history.CounterTake:
		return s.take(q.Value)
	case history.CounterTakeOnce:
		if earlier := s.once[q.Old]; earlier.taken {
			return s, ok(earlier.left, false)
		}
		next, reply := s.take(q.Value)
		next.once[q.Old].taken, next.once[q.Old].left = reply.Outcome == history.OK, reply.Value
		return next, reply
	case history.CounterDelete:
		return counter{}, ok(0, false)
	default:
		return s, ok(s.value, false)
	}
}

func (s counter) set(value int64) counter {
	s.value, s.exists = value, true
	return s
}

func (s counter) take(n int64) (counter, history.Reply) {
	if s.value < n {
		return s, history.Reply{Outcome: history.Exhausted}
	}
	s.value -= n
	return s, ok(s.value, false)
}
