package faults

import (
	"github.com/filbertgrid/filbert/internal/faults/check"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// counters keeps its numbers small, so that stock runs out and swaps succeed.
func counters() *workload {
	keys := names{unknowns: map[string]int{}}
	ops := []history.Op{
		history.CounterAdd, history.CounterAdd, history.CounterAdd, history.CounterGet, history.CounterGet,
		history.CounterTake, history.CounterTake, history.CounterTakeOnce,
		history.CounterSwap, history.CounterSet, history.CounterInit, history.CounterDelete,
	}
	return &workload{
		name: "counters", clients: 5,
		round: func(c *client, m *member) {
			q := history.Request{
				Op: ops[c.IntN(len(ops))], Keys: []string{keys.pick(c)}, Value: 1 + c.Int64N(9), Old: c.Int64N(history.OnceIDs),
			}
			if q.Op == history.CounterTakeOnce {
				q.Value = 1 + q.Old // an id always asks for the same amount
			}
			keys.note(c.call(m, c.hasty(q)))
		},
		finish: func(c *client) error {
			return c.onEachMember(func(must func(history.Request) *history.Call) {
				for _, key := range keys.all {
					must(history.Request{Op: history.CounterAdd, Keys: []string{key}, Value: 1})
				}
			})
		},
		checks: []func(*history.History) error{check.Calls, check.Counters},
	}
}
