package faults

import (
	"flag"
	"fmt"
	"io/fs"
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

var soak = flag.Duration("soak", 0, "how long the soak lasts; give it 20m or more, since bounded tables take long to fill")

// What each figure may gain besides a tenth, for noise that does not add up.
var allowance = map[string]int64{"heap": 2 << 20, "disk": 4 << 20, "goroutines": 10, "descriptors": 6}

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

	const thirds = 3
	var peaks [thirds]map[string]int64
	began, newest := time.Now(), 2
	for third := range peaks {
		peaks[third] = map[string]int64{}
		for time.Since(began) < *soak*time.Duration(third+1)/thirds {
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
				for _, m := range stayers {
					notePeaks(t, peaks[third], r.ask(m, history.Request{Op: history.Usage}), options.Dir(m.slot))
				}
			}
		}
		t.Logf("after %v, %d rounds, %d events and %d members: peaks %v",
			time.Since(began).Round(time.Second), rounds.Load(), events.Load(), newest+1, peaks[third])
	}
	for figure, slack := range allowance {
		before := max(peaks[0][figure], peaks[1][figure])
		assert.LessOrEqual(t, peaks[2][figure], before+before/10+slack, "%s has not levelled off", figure)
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

func notePeaks(t *testing.T, peaks map[string]int64, usage history.Reply, dataDir string) {
	require.Equal(t, history.OK, usage.Outcome, usage.Error)
	// A file that goes during the walk, as an old snapshot may, counts as none.
	_ = filepath.Walk(dataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			usage.Entries["disk"] += info.Size()
		}
		return nil
	})
	for figure, value := range usage.Entries {
		peaks[figure] = max(peaks[figure], value)
	}
}
