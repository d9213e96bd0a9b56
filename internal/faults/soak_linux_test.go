package faults

import (
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/faults/cluster"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

var soak = flag.Duration("soak", 0, "how long the soak lasts; give it 20m or more, since journals take ten minutes to fill")

// What each figure's peak may gain, for noise that does not add up.
var peakAllowance = map[string]int64{"heap": 2 << 20, "journals": 384 << 10, "disk": 1 << 20, "goroutines": 10, "descriptors": 6}

// The heap swings by megabytes as the Raft log fills and is compacted, which
// would hide a slow leak from its peaks. Its low points differ by up to 450 KB,
// with the buffers that the latest copy has left.
const heapFloorAllowance = 768 << 10

// A period is what the members that stay have used in one part of the soak.
type period struct {
	peaks      map[string]int64
	heapFloors [2]int64
}

// TestSoak keeps two members and replaces the third without end, under a load
// that never uses a name twice and leaves nothing behind.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("give its length, as in -soak 20m")
	}
	var events, rounds atomic.Int64
	r := newRun(setup{seed: *firstSeed, members: 3, onDisk: true, sessionTTL: 3 * time.Second, latency: realLatency})
	options := r.options(t)
	options.Events = func(history.Event) { events.Add(1) }
	r.cluster = cluster.Spawn(t, options)
	for slot := range r.members {
		r.admit(slot)
	}
	r.settle()
	stayers := r.liveMembers()[:2]
	defer r.conclude(t)
	defer r.stopClients()
	for _, m := range stayers {
		for _, op := range []history.Op{history.Listen, history.Consume} {
			require.Equal(t, history.OK, r.ask(m, history.Request{Op: op, Name: "soak"}).Outcome)
		}
	}
	for range 16 {
		c := r.newClient(nil)
		r.clients.Go(func() {
			// Some tables are bounded by age and so grow with the rate. A busy machine can keep this one up.
			for pace := time.Tick(400 * time.Millisecond); r.working.Err() == nil; <-pace {
				c.useOnce(c.another(nil), fmt.Sprint("k", rounds.Add(1)))
			}
		})
	}

	const quarters = 4
	var periods [quarters]period
	began, newest := time.Now(), 2
	for quarter := range periods {
		used := &periods[quarter]
		*used = period{peaks: map[string]int64{}, heapFloors: [2]int64{math.MaxInt64, math.MaxInt64}}
		for time.Since(began) < *soak*time.Duration(quarter+1)/quarters {
			if newest%2 == 0 {
				r.crash(newest)
			} else {
				require.NoError(t, r.stop(newest, false))
			}
			require.NoError(t, os.RemoveAll(options.Dir(newest)))
			if newest = r.join(); !r.settle() {
				return
			}
			for range 3 {
				time.Sleep(time.Second)
				for i, m := range stayers {
					used.note(t, i, r.ask(m, history.Request{Op: history.Usage}), options.Dir(m.slot))
				}
			}
		}
		t.Logf("after %v, %d rounds, %d events and %d members: %+v",
			time.Since(began).Round(time.Second), rounds.Load(), events.Load(), newest+1, *used)
	}
	before, last := periods[quarters-2], periods[quarters-1]
	for figure, slack := range peakAllowance {
		assert.LessOrEqual(t, last.peaks[figure], before.peaks[figure]+slack, "%s has not levelled off", figure)
	}
	for i, floor := range last.heapFloors {
		assert.LessOrEqual(t, floor, before.heapFloors[i]+heapFloorAllowance, "the heap of member %d has not levelled off", i)
	}
}

// useOnce uses a name for an entry that expires, one that is removed, a lock, a counter and a hold.
func (c *client) useOnce(m *member, name string) {
	ask := func(q history.Request) history.Reply {
		q.Keys = []string{name}
		return c.run.ask(m, q)
	}
	ask(history.Request{Op: history.Put, Name: "soak", Value: 1, TTL: time.Second})
	if c.oneIn(2) {
		ask(history.Request{Op: history.Remove, Name: "soak"})
	}
	if grant := ask(history.Request{Op: history.Take, Name: hall, Owner: name, TTL: time.Second}); grant.Fence != 0 && c.oneIn(2) {
		ask(history.Request{Op: history.Release, Name: hall, Owner: name})
	}
	lock := &history.Call{In: history.Request{ID: int(c.run.ids.Add(1)), Op: history.Lock, Keys: []string{name}, Timeout: patience}}
	if lock.Out = m.Do(lock.In); succeeded(lock) {
		ask(on(lock, history.Unlock))
	}
	ask(history.Request{Op: history.CounterAdd, Value: 1})
	ask(history.Request{Op: history.CounterDelete})
}

func (p *period) note(t *testing.T, stayer int, usage history.Reply, dataDir string) {
	require.Equal(t, history.OK, usage.Outcome, usage.Error)
	// A file that goes during the walk, as an old snapshot may, counts as none.
	_ = filepath.Walk(dataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			usage.Entries["disk"] += info.Size()
		}
		return nil
	})
	for figure, value := range usage.Entries {
		p.peaks[figure] = max(p.peaks[figure], value)
	}
	p.heapFloors[stayer] = min(p.heapFloors[stayer], usage.Entries["heap"])
}
