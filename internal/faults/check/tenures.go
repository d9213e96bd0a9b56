package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// capacity is the weight of a lock that nobody can share.
const capacity = 100 * history.Permits

// claim is what a call asks for.
type claim struct {
	round  int
	names  []string
	weight int
}

func claimOf(c *history.Call) claim {
	weight := capacity
	switch c.In.Op {
	case history.ReadLock:
		weight = 1
	case history.Acquire:
		weight = capacity / history.Permits * int(c.In.Value)
	}
	return claim{c.Round, c.In.Keys, weight}
}

func asks(op history.Op) bool {
	switch op {
	case history.Lock, history.ReadLock, history.WriteLock, history.Acquire, history.Upgrade, history.Do, history.Take, history.Replace:
		return true
	}
	return false
}

// tenure is all that a history shows of the grant of one fence.
type tenure struct {
	claim
	fence       int64
	client      int
	asked, told time.Duration // it was granted in between
	upgrades    *tenure       // the read lock that ended with this grant
	upgraded    bool
	grants      int // the times it was locked, less the times it was unlocked

	seen     time.Duration // it was still held after this
	promised time.Duration // and until this, unless it was given up before
	givenUp  time.Duration
	over     time.Duration // it had ended by this

	keptUntil time.Duration // what a Confirm promises, once it is recorded
}

// heldUntil is the earliest time at which it may have ended.
func (t *tenure) heldUntil() time.Duration {
	return max(t.asked, t.seen, min(t.promised-grain, t.givenUp))
}

func (t *tenure) String() string {
	return fmt.Sprintf("fence %d on %v (round %d)", t.fence, t.names, t.round)
}

// tenuresOf reads the grants out of the rounds, in the order of their fences.
func tenuresOf(h *history.History) []*tenure {
	rounds := map[int][]*history.Call{}
	for _, c := range h.Calls {
		if c.Round != 0 {
			rounds[c.Round] = append(rounds[c.Round], c)
		}
	}
	var all []*tenure
	byFence := map[int64]*tenure{}
	for _, calls := range rounds {
		slices.SortFunc(calls, func(a, b *history.Call) int { return cmp.Compare(a.Start, b.Start) })
		r := round{began: calls[0].Start, tenures: map[int64]*tenure{}}
		for _, c := range calls {
			r.noteGrant(c)
		}
		for _, c := range calls {
			r.noteUse(c)
		}
		for fence, t := range r.tenures {
			all, byFence[fence] = append(all, t), t
		}
	}
	// B2: when the event arrives, the lock is already free.
	for _, e := range h.Events {
		if t := byFence[e.Fence]; t != nil && (e.Kind == history.Removed || e.Kind == history.Expired) {
			t.over = min(t.over, e.At)
		}
	}
	slices.SortFunc(all, func(a, b *tenure) int { return cmp.Compare(a.fence, b.fence) })
	return all
}

// round is one client's use of a lock or hold, under an owner of its own.
type round struct {
	began   time.Duration
	tenures map[int64]*tenure
}

// noteGrant starts a tenure for each fence that the client is told of. A repeat
// may learn of what an earlier call was granted, so all count from the first.
func (r round) noteGrant(c *history.Call) {
	if c.Out.Outcome != history.OK || c.Out.Fence == 0 {
		return
	}
	t := r.tenures[c.Out.Fence]
	if t == nil {
		t = &tenure{
			claim: claimOf(c), fence: c.Out.Fence, client: c.Client,
			asked: r.began, told: c.End, givenUp: history.Never, over: history.Never, keptUntil: history.Never,
		}
		r.tenures[t.fence] = t
	}
	t.told = min(t.told, c.End)
	if c.In.Op == history.Upgrade {
		t.upgrades = r.tenures[c.In.Fence]
		t.upgrades.upgraded = true
	}
}

func (r round) noteUse(c *history.Call) {
	succeeded := c.Out.Outcome == history.OK
	if t := r.tenures[c.Out.Fence]; t != nil && succeeded {
		t.seen = max(t.seen, c.Start)
		t.promise(c, r.began)
	}
	switch c.In.Op {
	case history.Release, history.Replace:
		for _, t := range r.tenures {
			if t.fence != c.Out.Fence {
				t.noteRelease(c, succeeded && t.told < c.Start)
			}
		}
	}
	t := r.tenures[c.In.Fence]
	if t == nil {
		return
	}
	switch c.In.Op {
	case history.Probe, history.Extend, history.Unlock, history.UnlockFence:
		if succeeded {
			t.seen = max(t.seen, c.Start)
		}
	}
	switch c.In.Op {
	case history.Extend:
		if succeeded {
			t.promise(c, r.began)
		}
	case history.Upgrade:
		t.noteRelease(c, false)
	case history.ExtendHold, history.Confirm, history.Of:
		if c.Out.Outcome == history.NotHeld {
			t.over = min(t.over, c.End)
		}
	case history.Unlock, history.UnlockFence:
		if t.grants--; t.grants <= 0 {
			t.noteRelease(c, succeeded && t.grants == 0 || c.In.Op == history.UnlockFence && c.Out.Answered())
		}
	}
}

// promise notes the time that a successful call gave the holder.
func (t *tenure) promise(c *history.Call, began time.Duration) {
	switch c.In.Op {
	case history.Do: // it lets go when its function returns
	case history.Confirm: // it may not get to record, so only Of can tell
		t.keptUntil = min(t.keptUntil, c.Start+c.In.TTL)
	case history.Extend, history.ExtendHold:
		t.promised = max(t.promised, c.Start+c.In.TTL)
	case history.Of:
		if c.Out.Found && t.keptUntil != history.Never {
			t.promised = max(t.promised, t.keptUntil)
		}
	default:
		t.promised = max(t.promised, began+c.In.TTL)
		t.grants++
	}
}

func (t *tenure) noteRelease(c *history.Call, certain bool) {
	// A lease that its member takes for lost is still released, in case it is not.
	if c.Out.Outcome == history.OK || !c.Out.Answered() || c.In.Op == history.Unlock {
		t.givenUp = min(t.givenUp, c.Start)
	}
	if certain {
		t.over = min(t.over, c.End)
	}
}
