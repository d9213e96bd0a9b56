package check

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

const searchLimit = time.Minute

// NotLinearizable says that no order of the calls explains their replies.
type NotLinearizable struct {
	what  string
	stuck string
	model porcupine.Model
	info  porcupine.LinearizationInfo
}

func (e *NotLinearizable) Error() string { return e.what + " is not linearizable: " + e.stuck }

// Draw writes Porcupine's picture, as HTML.
func (e *NotLinearizable) Draw(w io.Writer) error { return porcupine.Visualize(e.model, e.info, w) }

// step is something that takes effect at one moment between from and to.
type step[S comparable] struct {
	client   int
	from, to time.Duration
	text     func() string
	apply    func(S) (next S, legal bool)
}

// stepOf is a call as a step. One that was not answered may take effect at any
// later time; after all the others is as good as never.
func stepOf[S comparable](c *history.Call, answered bool, effect func(S) (S, history.Reply)) step[S] {
	s := step[S]{client: c.Client, from: c.Start, to: history.Never}
	if answered {
		s.to = c.End
	}
	s.text = func() string {
		return fmt.Sprintf("#%d %s(%d, old %d) -> %s %d %t", c.In.ID, c.In.Op, c.In.Value, c.In.Old, c.Out.Outcome, c.Out.Value, c.Out.Found)
	}
	s.apply = func(state S) (S, bool) {
		next, want := effect(state)
		return next, !answered || want.Outcome == c.Out.Outcome &&
			(want.Outcome != history.OK || want.Value == c.Out.Value && want.Found == c.Out.Found)
	}
	return s
}

func linearizable[S comparable](what string, initial S, steps []step[S]) error {
	model := porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) {
			next, legal := input.(*step[S]).apply(state.(S))
			return legal, next
		},
		DescribeOperation: func(input, _ any) string { return input.(*step[S]).text() },
	}
	operations := make([]porcupine.Operation, len(steps))
	for i, s := range steps {
		operations[i] = porcupine.Operation{ClientId: s.client, Input: &steps[i], Call: int64(s.from), Return: int64(s.to)}
	}
	switch porcupine.CheckOperationsTimeout(model, operations, searchLimit) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		_, info := porcupine.CheckOperationsVerbose(model, operations, searchLimit)
		return &NotLinearizable{what, stuckAt(steps, info), model, info}
	default:
		return fmt.Errorf("%s could not be judged in %v", what, searchLimit)
	}
}

// stuckAt names the first step to end that the longest legal order leaves out.
func stuckAt[S comparable](steps []step[S], info porcupine.LinearizationInfo) string {
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var first *step[S]
	for i := range steps {
		if !slices.Contains(longest, i) && (first == nil || steps[i].to < first.to) {
			first = &steps[i]
		}
	}
	return fmt.Sprintf("%s has no place between %v and %v", first.text(), first.from, first.to)
}

func ok(value int64, found bool) history.Reply {
	return history.Reply{Outcome: history.OK, Value: value, Found: found}
}
