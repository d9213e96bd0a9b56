package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// grain allows for clocks that are read in microseconds, and for versions that
// count in milliseconds.
const grain = 2 * time.Millisecond

// Entries checks keys that are written but seldom: no acknowledged write is
// lost (M2, M3), and each lives for just its TTL (M4).
func Entries(h *history.History) error {
	return errors.Join(readsWereWritten(h), latestWins(h), deadlines(h))
}

// latestWins checks the scans that end a run. They must agree, and each value
// must come from a write that no acknowledged write came after.
func latestWins(h *history.History) error {
	var final *history.Call
	byKey := h.ByKey()
	for _, c := range h.Calls {
		if c.In.Op != history.Scan {
			continue
		}
		if final != nil && !maps.Equal(lasting(final, byKey), lasting(c, byKey)) {
			return fmt.Errorf("members disagree: %v and %v", final, c)
		}
		final = c
	}
	if final == nil {
		return errors.New("the run has no final scan")
	}
	for key, calls := range byKey {
		value := final.Out.Entries[key]
		var sources []*history.Call
		for _, c := range calls {
			if wrote(c) && (explains(c, value) || value == 0 && c.In.TTL > 0) {
				sources = append(sources, c)
			}
		}
		if value == 0 {
			sources = append(sources, &history.Call{}) // it began absent
		}
		if !slices.ContainsFunc(sources, func(source *history.Call) bool { return overwriter(h, calls, source) == nil }) {
			if len(sources) == 0 {
				return fmt.Errorf("key %q ends as %d, which nobody wrote", key, value)
			}
			return fmt.Errorf("a write is lost: key %q ends as %d (0 is absent), in spite of %v", key, value, overwriter(h, calls, sources[0]))
		}
	}
	return nil
}

// lasting leaves out of a scan what may expire before the next.
func lasting(scan *history.Call, byKey map[string][]*history.Call) map[string]int64 {
	entries := maps.Clone(scan.Out.Entries)
	maps.DeleteFunc(entries, func(key string, _ int64) bool {
		return slices.ContainsFunc(byKey[key], func(c *history.Call) bool { return c.In.TTL > 0 })
	})
	return entries
}

// overwriter finds an acknowledged write that must win over an earlier one.
func overwriter(h *history.History, calls []*history.Call, earlier *history.Call) *history.Call {
	for _, c := range calls {
		if !wrote(c) || c.Out.Outcome != history.OK || c.Start < ends(earlier) || h.Harmed(history.Lossy, c.Start, history.Never) {
			continue
		}
		// Across a split only the wall clocks order writes.
		if earlier.End == 0 || c.Start-earlier.End > h.Skew+grain || !h.Harmed(history.Splitting, earlier.Start, c.End) {
			return c
		}
	}
	return nil
}

// deadlines checks the reads of keys whose only write has a TTL.
func deadlines(h *history.History) error {
	for _, calls := range h.ByKey() {
		writes := slices.DeleteFunc(slices.Clone(calls), func(c *history.Call) bool { return !wrote(c) })
		if len(writes) != 1 || writes[0].In.TTL == 0 {
			continue
		}
		put, slack := writes[0], h.Skew+grain
		var expires int64
		for _, c := range calls {
			switch {
			case c.In.Op != history.Get:
			case c.Out.Outcome == history.OK && c.Start > ends(put)+put.In.TTL+slack:
				return fmt.Errorf("%v read an entry after its deadline: %v had a TTL of %v", c, put, put.In.TTL)
			case c.Out.Outcome == history.OK && expires != 0 && expires != c.Out.Expires:
				return fmt.Errorf("%v found the deadline moved by %v", c, time.Duration(c.Out.Expires-expires))
			case c.Out.Outcome == history.OK:
				expires = c.Out.Expires
			case c.Out.Outcome == history.NotFound && c.Start > ends(put) && c.End < put.Start+put.In.TTL-slack &&
				!h.Harmed(history.Splitting, put.Start, c.End):
				return fmt.Errorf("%v missed an entry before its deadline: %v had a TTL of %v", c, put, put.In.TTL)
			}
		}
	}
	return nil
}
