package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// Events checks E1: what listeners and the consumer group were given matches
// the writes, or there is a Gap, and a fault that explains it.
func Events(h *history.History) error {
	writes := h.ByKey()
	for key, calls := range writes {
		writes[key] = slices.DeleteFunc(calls, func(c *history.Call) bool { return !wrote(c) })
	}
	for _, e := range h.Events {
		if err := wasCaused(h, e, writes[e.Key]); err != nil {
			return err
		}
	}
	dropLostWrites(h, writes)
	given := map[int][]history.Event{}
	for _, e := range h.Events {
		given[e.Subscription] = append(given[e.Subscription], e)
	}
	group := audience{name: "the consumer group", since: history.Never, stayed: true}
	for _, c := range h.Calls {
		switch {
		case c.In.Op == history.Consume:
			group.events = append(group.events, given[c.In.ID]...)
			if c.Out.Outcome == history.OK {
				group.since = min(group.since, c.End)
			}
		case c.In.Op == history.Listen && c.Out.Outcome == history.OK:
			listener := audience{"the listener of " + c.String(), c.End, h.Stayed(c.Member, history.Never), true, given[c.In.ID]}
			if err := listener.gotEachOnce(); err != nil {
				return err
			}
			if err := listener.missedNone(h, writes); err != nil {
				return err
			}
		}
	}
	// The group's place is kept with the entries, and is lost with them.
	for _, w := range h.Windows {
		if w.Harm == history.Lossy {
			group.since = max(group.since, w.To)
		}
	}
	return group.missedNone(h, writes)
}

// dropLostWrites leaves out what was written during a lossy fault and is gone.
// If a member that is cut off takes a write and dies, no other can know of it.
func dropLostWrites(h *history.History, writes map[string][]*history.Call) {
	var final map[string]int64
	for _, c := range h.Calls {
		if c.In.Op == history.Scan {
			final = c.Out.Entries
		}
	}
	for key, calls := range writes {
		writes[key] = slices.DeleteFunc(calls, func(c *history.Call) bool {
			return h.Harmed(history.Lossy, c.Start, c.End) && (c.In.Op == history.Remove || final[key] != c.In.Value)
		})
	}
}

func wasCaused(h *history.History, e history.Event, writes []*history.Call) error {
	var caused bool
	switch e.Kind {
	case history.Gap, history.Merged:
		caused = h.Harmed(history.Splitting, 0, e.At)
	case history.Removed:
		// A merge removes an entry that expired on the other side.
		caused = slices.ContainsFunc(writes, func(c *history.Call) bool {
			return c.Start < e.At && (c.In.Op == history.Remove || c.In.TTL > 0 && h.Harmed(history.Splitting, 0, e.At))
		})
	case history.Expired:
		caused = slices.ContainsFunc(writes, func(c *history.Call) bool {
			return c.In.Value == e.Old && c.In.TTL > 0 && c.Start+c.In.TTL-h.Skew-grain < e.At
		})
	default:
		caused = slices.ContainsFunc(writes, func(c *history.Call) bool { return c.Start < e.At && announces(e, c) })
	}
	if !caused {
		return fmt.Errorf("nothing explains the event %+v", e)
	}
	return nil
}

func announces(e history.Event, write *history.Call) bool {
	if write.In.Op == history.Remove {
		return e.Kind == history.Removed && e.At > write.Start
	}
	return (e.Kind == history.Added || e.Kind == history.Updated) && e.Value == write.In.Value
}

// audience is one listener, or all the consumers of the group.
type audience struct {
	name    string
	since   time.Duration
	stayed  bool // to the end of the run
	ordered bool
	events  []history.Event
}

// gotEachOnce checks that between Gaps the versions of a key only rise.
func (a audience) gotEachOnce() error {
	last := map[string]history.Event{}
	for _, e := range a.events {
		if e.Kind == history.Gap {
			clear(last)
			continue
		}
		if e.Kind == history.Merged {
			continue // it carries the version of the winner, which may have been announced
		}
		before, seen := last[e.Key]
		expiry := e.Kind == history.Expired && before.Kind != history.Expired && e.Version == before.Version
		if seen && e.Version <= before.Version && !expiry {
			return fmt.Errorf("%s got an event twice or out of order: %+v after %+v", a.name, e, before)
		}
		last[e.Key] = e
	}
	return nil
}

// missedNone looks for the event of each write that was acknowledged after the
// last Gap. A listener that left owes only those before a later one that it got.
func (a audience) missedNone(h *history.History, writes map[string][]*history.Call) error {
	byKey := map[string][]history.Event{}
	for _, e := range a.events {
		if byKey[e.Key] = append(byKey[e.Key], e); e.Kind == history.Gap {
			a.since = max(a.since, e.At)
		}
	}
	for key, calls := range writes {
		got := func(c *history.Call) bool {
			return slices.ContainsFunc(byKey[key], func(e history.Event) bool { return announces(e, c) })
		}
		for i, c := range calls {
			if c.Out.Outcome != history.OK || c.Start < a.since || c.In.Op == history.Remove && !c.Out.Found {
				continue
			}
			overtaken := a.ordered && !h.Harmed(history.Splitting, c.Start, history.Never) &&
				slices.ContainsFunc(calls[i+1:], func(later *history.Call) bool { return later.Start > c.End && got(later) })
			if (a.stayed || overtaken) && !got(c) {
				return fmt.Errorf("%s got no event and no Gap for %v", a.name, c)
			}
			expired := func(e history.Event) bool { return e.Kind == history.Expired && e.Old == c.In.Value }
			if a.stayed && c.In.TTL > 0 && h.Skew == 0 && !slices.ContainsFunc(byKey[key], expired) {
				return fmt.Errorf("%s was not told of the expiry of %v", a.name, c)
			}
		}
	}
	return nil
}
