package history

import (
	"math"
	"slices"
	"time"
)

// Never is later than everything in a history.
const Never = time.Duration(math.MaxInt64 / 2)

// Harm orders faults by the promises that they suspend.
type Harm int

const (
	// Graceful faults suspend nothing: no call may fail.
	Graceful Harm = iota
	// Rough faults may fail calls, but the map stays linearizable and whole.
	Rough
	// Splitting faults may exclude a live member, so each side has its own map.
	Splitting
	// Lossy faults may take both copies of an entry.
	Lossy
)

// Window lasts from the start of a fault until the grid is Safe again.
type Window struct {
	Fault    string
	Harm     Harm
	From, To time.Duration
}

// Event is what a listener or a consumer was given.
type Event struct {
	Subscription int // the ID of its Listen or Consume
	At           time.Duration
	Kind         string
	Key          string `json:",omitempty"`
	Value        int64  `json:",omitempty"`
	Old          int64  `json:",omitempty"`
	Version      uint64 `json:",omitempty"`
	Fence        int64  `json:",omitempty"`
}

// The kinds of event.
const (
	Added   = "added"
	Updated = "updated"
	Removed = "removed"
	Expired = "expired"
	Merged  = "merged"
	Gap     = "gap"
)

// History is one run.
type History struct {
	Setup      string
	SessionTTL time.Duration
	Patience   time.Duration         // a call with this timeout has been given long enough
	Skew       time.Duration         // between the slowest and the fastest that wall clocks were set
	Left       map[int]time.Duration // when a member began to stop or crash
	Windows    []Window
	Calls      []*Call // in the order they ended
	Events     []Event
}

// Of is the part of h that one workload made.
func (h *History) Of(workload string) *History {
	part := *h
	part.Calls, part.Events = nil, nil
	ids := map[int]bool{}
	for _, c := range h.Calls {
		if c.Workload == workload {
			part.Calls, ids[c.In.ID] = append(part.Calls, c), true
		}
	}
	for _, e := range h.Events {
		if ids[e.Subscription] {
			part.Events = append(part.Events, e)
		}
	}
	return &part
}

// Harmed reports whether a fault of at least that harm touched the period.
func (h *History) Harmed(least Harm, from, to time.Duration) bool {
	return slices.ContainsFunc(h.Windows, func(w Window) bool {
		return w.Harm >= least && w.From <= to && from <= w.To
	})
}

// Stayed reports that a member had not begun to stop or crash by that time.
func (h *History) Stayed(member int, until time.Duration) bool {
	left, gone := h.Left[member]
	return !gone || until < left
}

// ByKey groups the calls that have a key, other than scans, by their first.
func (h *History) ByKey() map[string][]*Call {
	groups := map[string][]*Call{}
	for _, c := range h.Calls {
		if len(c.In.Keys) > 0 && c.In.Op != Scan {
			groups[c.Key()] = append(groups[c.Key()], c)
		}
	}
	return groups
}
