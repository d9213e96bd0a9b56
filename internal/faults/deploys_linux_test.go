package faults

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/faults/cluster"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

var longHold = flag.Duration("hold", 8*time.Second, "the hold that must end on time after two rolling restarts")

// scripted plays a fixed story on real processes with the default SessionTTL.
func scripted(t *testing.T, s setup, story func(r *run, options cluster.Options)) *history.History {
	s.sessionTTL, s.latency = 10*time.Second, realLatency
	r := newRun(s)
	options := r.options(t)
	var h *history.History
	func() {
		defer func() { h = r.conclude(t) }()
		r.play(cluster.Spawn(t, options), func() { story(r, options) })
	}()
	return h
}

func longest(calls []*history.Call, ops ...history.Op) (d time.Duration) {
	for _, c := range calls {
		if slices.Contains(ops, c.In.Op) {
			d = max(d, c.End-c.Start)
		}
	}
	return d.Round(time.Millisecond)
}

func unanswered(h *history.History) []*history.Call {
	return slices.DeleteFunc(slices.Clone(h.Calls), func(c *history.Call) bool { return c.Out.Answered() })
}

// steadyWrites has a listener on the fourth member, and a consumer on each.
func steadyWrites() *workload {
	w := entries()
	w.subscribe = func(c *client, m *member) {
		if m.slot == 3 {
			c.subscribe(m, history.Listen, w.name)
		}
		c.subscribe(m, history.Consume, w.name)
	}
	w.round = func(c *client, m *member) {
		c.call(m, history.Request{Op: history.Put, Name: w.name, Keys: []string{fmt.Sprint("k", c.round)}, Value: c.value()})
	}
	w.clients = 8
	return w
}

func TestKillingEachMemberLosesNoWriteOrEvent(t *testing.T) {
	t.Parallel()
	h := scripted(t, setup{members: 4, workloads: []*workload{steadyWrites()}}, func(r *run, _ cluster.Options) {
		for slot := range 3 {
			time.Sleep(200 * time.Millisecond)
			r.during("crash", history.Rough, func() {
				r.crash(slot)
				r.join()
			})
		}
	})
	t.Logf("%d calls, %d unanswered; the longest write took %v (the goal is 1.5s)", len(h.Calls), len(unanswered(h)), longest(h.Calls, history.Put))
}

func TestShuttingEachMemberDownFailsNoWrite(t *testing.T) {
	t.Parallel()
	h := scripted(t, setup{members: 4, workloads: []*workload{steadyWrites()}}, func(r *run, _ cluster.Options) {
		r.during("rolling restart", history.Graceful, func() { r.roll([]int{0, 1, 2}, true) })
	})
	assert.Empty(t, unanswered(h))
	t.Logf("%d calls; the longest write took %v", len(h.Calls), longest(h.Calls, history.Put))
}

func TestStockSellsExactlyWhileTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	const stock, buyers = 100, 300
	shop := &workload{name: "shop", finish: func(*client) error { return nil }}
	var killed time.Duration
	h := scripted(t, setup{members: 3, workloads: []*workload{shop}}, func(r *run, _ cluster.Options) {
		leader, c := r.leader(), r.newClient(shop)
		others := slices.DeleteFunc(r.liveMembers(), func(m *member) bool { return m.slot == leader })
		q := history.Request{Op: history.CounterInit, Keys: []string{"stock"}, Value: stock, Timeout: recovery}
		require.True(t, succeeded(c.call(others[0], q)))
		q.Op, q.Value = history.CounterTake, 1
		var buying sync.WaitGroup
		for buyer := range buyers {
			buying.Go(func() { c.call(others[buyer%2], q) })
			if buyer == stock/2 {
				killed = r.recorder.Now()
				buying.Go(func() { r.crash(leader) })
			}
			time.Sleep(50 * time.Microsecond)
		}
		buying.Wait()
	})
	outcomes, left := map[history.Outcome]int{}, map[int64]bool{}
	var lastAnswer time.Duration
	for _, c := range h.Calls[1:] {
		outcomes[c.Out.Outcome]++
		left[c.Out.Value], lastAnswer = true, c.End
	}
	assert.Equal(t, map[history.Outcome]int{history.OK: stock, history.Exhausted: buyers - stock}, outcomes)
	assert.Len(t, left, stock, "each sale leaves another number")
	t.Logf("all were answered %v after the kill (the goal is 2s)", (lastAnswer - killed).Round(time.Millisecond))
}

func TestTwoRollingRestartsFailNoLockAndKeepAHold(t *testing.T) {
	t.Parallel()
	w := plainLocks()
	w.subscribe = func(c *client, m *member) { c.subscribe(m, history.Listen, hall) }
	w.round = func(c *client, m *member) {
		if grant := c.call(m, history.Request{Op: history.Lock, Keys: c.someOf([]string{"a", "b"}, 1), Wait: patience}); succeeded(grant) {
			c.call(m, on(grant, history.Unlock))
		}
	}
	var hold *history.Call
	var free time.Duration
	h := scripted(t, setup{members: 3, rest: 30 * time.Millisecond, workloads: []*workload{w}}, func(r *run, _ cluster.Options) {
		c := r.newClient(w)
		c.nextRound()
		q := history.Request{Op: history.Take, Name: hall, Owner: "alice", Keys: seats[:1], TTL: *longHold}
		hold = c.call(c.another(nil), q)
		require.True(t, succeeded(hold), "%v", hold)
		var watching sync.WaitGroup
		defer watching.Wait()
		watching.Go(func() { free = c.takeWhenFree(hold) })
		r.during("two rolling restarts", history.Graceful, func() { r.roll([]int{0, 1, 2, 0, 1, 2}, true) })
		r.endWork()
		t.Logf("the restarts were over %v into the hold of %v", (r.recorder.Now() - hold.Start).Round(time.Millisecond), *longHold)
	})
	assert.Empty(t, unanswered(h))
	require.NotZero(t, free, "the hold does not end")
	t.Logf("%d calls; the longest Lock took %v; the seat was taken again %v after its deadline (the goal is 50ms)",
		len(h.Calls), longest(h.Calls, history.Lock), (free - hold.Start - *longHold).Round(time.Millisecond))
}

// takeWhenFree begins to try before the deadline. The checks fail the run if it succeeds early.
func (c *client) takeWhenFree(hold *history.Call) (at time.Duration) {
	q, deadline := hold.In, hold.Start+hold.In.TTL
	time.Sleep(deadline - c.run.recorder.Now() - 200*time.Millisecond)
	for q.Owner = "bob"; at == 0 && c.run.recorder.Now() < deadline+recovery; time.Sleep(5 * time.Millisecond) {
		if m := c.engage(0); m != nil {
			c.nextRound()
			if take := c.call(m, q); succeeded(take) {
				at = take.End
			}
			m.rounds.Done()
		}
	}
	return at
}

func TestDataDirSurvivesTheKillOfEveryMember(t *testing.T) {
	t.Parallel()
	// What is granted here lasts an hour, so it must all be there at the end.
	grants := &workload{name: "grants", clients: 4, finish: allStillGranted}
	grants.round = func(c *client, m *member) {
		q := history.Request{Op: history.Lock, Keys: []string{fmt.Sprint("k", c.round)}, TTL: time.Hour}
		if c.oneIn(2) {
			q.Op, q.Name, q.Owner = history.Take, hall, q.Keys[0]
		}
		c.call(m, q)
	}
	s := setup{members: 3, onDisk: true, rest: 20 * time.Millisecond, workloads: []*workload{grants, counters()}}
	h := scripted(t, s, func(r *run, options cluster.Options) {
		for _, move := range []int{0, 3} {
			time.Sleep(300 * time.Millisecond)
			r.during("crash of all", history.Lossy, func() {
				for slot := range 3 {
					r.crash(slot)
				}
				for slot := range move {
					require.NoError(t, os.Rename(options.Dir(slot), options.Dir(slot+move)))
				}
				r.start(move, move+1, move+2)
			})
		}
	})
	for _, w := range h.Windows {
		t.Logf("Safe again %v after the kill", (w.To - w.From).Round(time.Millisecond))
	}
}

func allStillGranted(c *client) error {
	var holds []string
	granted := slices.DeleteFunc(c.run.recorder.History().Of(c.workload.name).Calls, func(call *history.Call) bool { return !succeeded(call) })
	for _, grant := range granted {
		q := on(grant, history.Info)
		if grant.In.Op == history.Take {
			q.Op, holds = history.Of, append(holds, grant.Key())
		}
		if now := c.run.ask(c.another(nil), q); now.Fence != grant.Out.Fence {
			return fmt.Errorf("%v with fence %d is lost: %+v", grant, grant.Out.Fence, now)
		}
	}
	if len(holds) == 0 || len(holds) == len(granted) {
		return fmt.Errorf("too little was granted to show anything: %v", granted)
	}
	return eventually(func() error {
		scan := c.run.ask(c.another(nil), history.Request{Op: history.Scan, Name: hall, Keys: []string{""}})
		for _, seat := range holds {
			if _, shown := scan.Entries[seat]; !shown {
				return fmt.Errorf("the entry of the hold on %q was not rewritten", seat)
			}
		}
		return nil
	})
}
