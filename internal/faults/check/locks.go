package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Locks checks locks of every kind, semaphores and holds. They are linearizable
// and their fences only grow (C1), and none ends while its holder has reason to
// think that it lasts (C2, B1, B3, B6).
func Locks(h *history.History) error {
	tenures := tenuresOf(h)
	for _, t := range tenures {
		if t.heldUntil() > t.over {
			return fmt.Errorf("%v had ended by %v, but its holder had it until %v", t, t.over, t.heldUntil())
		}
	}
	table := lockTable(tenures)
	var steps []step[holding]
	for i := range tenures {
		steps = append(steps, table.steps(i)...)
	}
	for _, c := range h.Calls {
		if asks(c.In.Op) && c.Out.Outcome == history.Locked && !unseenRival(h, c) {
			steps = append(steps, table.refusal(c))
		}
	}
	return errors.Join(linearizable("locking", table.nothingHeld(), steps), fencedWrites(h, tenures), commits(h), fixedLeases(h))
}

// lockTable has the tenures in the order of their fences.
type lockTable []*tenure

// holding has a byte for each tenure of a lockTable.
type holding string

const (
	notYet  = "."
	current = "H"
	ended   = "x"
)

func (table lockTable) nothingHeld() holding { return holding(strings.Repeat(notYet, len(table))) }

func (s holding) is(i int, phase holding) bool      { return s[i:i+1] == phase }
func (s holding) with(i int, phase holding) holding { return s[:i] + phase + s[i+1:] }

// steps are the grant of a tenure and its end, whether by release or by lapse.
func (table lockTable) steps(i int) []step[holding] {
	t := table[i]
	upgrades := slices.Index(table, t.upgrades)
	grant := step[holding]{
		client: t.client, from: t.asked, to: t.told,
		text: func() string { return "grant " + t.String() },
		apply: func(s holding) (holding, bool) {
			if upgrades >= 0 {
				if !s.is(upgrades, current) {
					return s, false
				}
				s = s.with(upgrades, ended)
			}
			return s.with(i, current), table.hasRoom(s, t.claim, 0) && table.isHighest(s, i)
		},
	}
	if t.upgraded {
		return []step[holding]{grant}
	}
	return []step[holding]{grant, {
		client: t.client, from: t.heldUntil(), to: t.over,
		text:  func() string { return "end of " + t.String() },
		apply: func(s holding) (holding, bool) { return s.with(i, ended), s.is(i, current) },
	}}
}

func (table lockTable) refusal(c *history.Call) step[holding] {
	return step[holding]{
		client: c.Client, from: c.Start, to: c.End, text: c.String,
		apply: func(s holding) (holding, bool) { return s, !table.hasRoom(s, claimOf(c), c.Round) },
	}
}

// hasRoom leaves out what one round holds, since an owner is not in its own way.
func (table lockTable) hasRoom(s holding, wanted claim, ownRound int) bool {
	for _, name := range wanted.names {
		weight := wanted.weight
		for i, t := range table {
			if s.is(i, current) && t.round != ownRound && slices.Contains(t.names, name) {
				weight += t.weight
			}
		}
		if weight > capacity {
			return false
		}
	}
	return true
}

// isHighest reports that no fence as high has been granted on any of its names.
func (table lockTable) isHighest(s holding, i int) bool {
	for other := max(i-1, 0); other < len(table); other++ {
		if other != i && !s.is(other, notYet) && table[other].fence >= table[i].fence && overlap(table[other].names, table[i].names) {
			return false
		}
	}
	return true
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// unseenRival reports that a refusal may be due to something that is no tenure:
// a waiter, or a grant that its caller never learned of.
func unseenRival(h *history.History, refused *history.Call) bool {
	return slices.ContainsFunc(h.Calls, func(c *history.Call) bool {
		if c == refused || !asks(c.In.Op) || c.Start > refused.End || !overlap(c.In.Keys, refused.In.Keys) {
			return false
		}
		waits := c.In.Wait > 0 || c.In.Op == history.Upgrade
		// In a fault a grant may lapse on its way, and a waiter may give up unheard.
		troubled := h.Harmed(history.Rough, c.Start, c.End)
		gaveUp := waits && c.Out.Outcome == history.Locked && (troubled || c.End-c.Start >= c.In.Timeout-grain)
		if gaveUp || !c.Out.Answered() {
			return refused.Start < cleared(h, c)
		}
		return (waits || troubled) && refused.Start < c.End
	})
}

// cleared is when nothing can be left of a failed attempt to lock.
func cleared(h *history.History, c *history.Call) time.Duration {
	at := c.End
	for _, w := range h.Windows {
		if w.From <= at+h.SessionTTL+c.In.TTL {
			at = max(at, w.To)
		}
	}
	return at + h.SessionTTL + c.In.TTL + time.Second
}

// fencedWrites checks that the resource turned away only holders whose time was up.
func fencedWrites(h *history.History, tenures []*tenure) error {
	for _, c := range h.Calls {
		if c.In.Op != history.Write || c.Out.Outcome == history.OK {
			continue
		}
		for _, t := range tenures {
			if t.fence == c.In.Fence && c.End < t.heldUntil() {
				return fmt.Errorf("%v was refused, though %v was held until %v", c, t, t.heldUntil())
			}
		}
	}
	return nil
}

// commits checks B6 on pairs of Confirms of one hold: a commit starts only when
// the context of the one before has ended, and follows a success only in a fault.
func commits(h *history.History) error {
	confirms := map[int64][]*history.Call{}
	for _, c := range h.Calls {
		if c.In.Op == history.Confirm && c.Out.Fence != 0 {
			confirms[c.Out.Fence] = append(confirms[c.Out.Fence], c)
		}
	}
	live, succeeded := map[int]time.Duration{}, map[int]bool{}
	for _, c := range h.Calls {
		if c.In.Op == history.Probe && c.Out.Outcome == history.OK {
			live[c.In.Handle] = max(live[c.In.Handle], c.Start)
		}
		if c.In.Op == history.Finish && c.Out.Outcome == history.OK {
			succeeded[c.In.Handle] = true
		}
	}
	for _, pair := range confirms {
		if len(pair) < 2 {
			continue
		}
		first, second := pair[0], pair[1]
		if live[first.In.ID] > second.End && live[second.In.ID] > first.End {
			return fmt.Errorf("two commits ran at once: %v and %v", first, second)
		}
		if succeeded[first.In.ID] && succeeded[second.In.ID] && !h.Harmed(history.Rough, min(first.Start, second.Start), second.End) {
			return fmt.Errorf("a hold was committed twice: %v and %v", first, second)
		}
	}
	return nil
}
