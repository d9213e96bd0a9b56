package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// workload is a way to use the grid, with the checks of its history.
type workload struct {
	name      string
	clients   int
	subscribe func(c *client, m *member) // for each member that starts; may be nil
	round     func(c *client, m *member)
	// finish runs on the healed grid when the clients have stopped.
	finish func(c *client) error
	checks []func(*history.History) error
}

// client makes one round of calls after another.
type client struct {
	*rand.Rand
	run      *run
	workload *workload
	number   int
	round    int
}

func (r *run) newClient(w *workload) *client {
	number := r.clientCount.Add(1) - 1
	return &client{Rand: rand.New(rand.NewPCG(r.seed, uint64(2+number))), run: r, workload: w, number: int(number)}
}

func (c *client) work() {
	for c.rest(); c.run.working.Err() == nil; c.rest() {
		// Staying with one member keeps some clients at work on each side of a split.
		if m := c.engage(c.number); m != nil {
			c.nextRound()
			c.workload.round(c, m)
			m.rounds.Done()
		}
	}
}

func (c *client) nextRound() { c.round = int(c.run.ids.Add(1)) }

// rest is short around the moment of a fault, and long otherwise to keep a run cheap.
func (c *client) rest() {
	select {
	case <-c.run.haste.Load().begun:
	case <-time.After(c.upTo(c.run.rest)):
	}
	time.Sleep(c.upTo(2 * c.run.latency))
}

// haste is the clients' next spell of hurry.
type haste struct{ begun chan struct{} }

func (r *run) hurry(d time.Duration) {
	now := &haste{make(chan struct{})}
	close(now.begun)
	if before := r.haste.Swap(now); !before.hasBegun() {
		close(before.begun)
	}
	time.AfterFunc(d, func() { r.haste.CompareAndSwap(now, &haste{make(chan struct{})}) })
}

func (h *haste) hasBegun() bool {
	select {
	case <-h.begun:
		return true
	default:
		return false
	}
}

// engage picks the nth live member, if there is any, which then counts a round.
func (c *client) engage(n int) *member {
	members := c.run.liveMembers()
	if len(members) == 0 {
		return nil
	}
	m := members[n%len(members)]
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	if c.run.live[m.slot] != m {
		return nil
	}
	m.rounds.Add(1)
	return m
}

// another is any live member, or m if there is none.
func (c *client) another(m *member) *member {
	if members := c.run.liveMembers(); len(members) > 0 {
		return members[c.IntN(len(members))]
	}
	return m
}

func (c *client) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *client) upTo(d time.Duration) time.Duration { return time.Duration(c.Int64N(int64(d) + 1)) }

// value is one that nobody else writes.
func (c *client) value() int64 { return c.run.ids.Add(1) * history.Stride }

// hasty gives some requests so little time that they end while on their way.
func (c *client) hasty(q history.Request) history.Request {
	if c.oneIn(25) {
		q.Timeout = 1 + c.upTo(8*c.run.latency)
	} else if c.oneIn(2) {
		q.Timeout = time.Second
	}
	return q
}

func (c *client) call(m *member, q history.Request) *history.Call {
	return c.timed(m, q, m.Do)
}

func (c *client) timed(m *member, q history.Request, do func(history.Request) history.Reply) *history.Call {
	q.ID, q.Timeout = int(c.run.ids.Add(1)), cmp.Or(q.Timeout, patience)
	call := &history.Call{Workload: c.workload.name, Client: c.number, Round: c.round, Member: m.number, In: q}
	call.Start = c.run.recorder.Now()
	call.Out = do(q)
	c.run.recorder.Amend(func(h *history.History, now time.Duration) {
		call.End = now
		h.Calls = append(h.Calls, call)
	})
	return call
}

func succeeded(call *history.Call) bool { return call.Out.Outcome == history.OK }

// onEachMember shows that work has resumed: every member does all that script asks.
func (c *client) onEachMember(script func(must func(history.Request) *history.Call)) (err error) {
	for _, m := range c.run.liveMembers() {
		c.nextRound()
		script(func(q history.Request) *history.Call {
			if err != nil {
				return &history.Call{}
			}
			call := c.call(m, q)
			if !succeeded(call) {
				err = fmt.Errorf("work has not resumed: %v", call)
			}
			return call
		})
	}
	return err
}

// names are the keys of registers or counters. One is given up after a few
// unknown outcomes, since each of those doubles Porcupine's search.
type names struct {
	mu       sync.Mutex
	unknowns map[string]int
	all      []string
	inUse    [2]string
}

func (n *names) pick(c *client) string {
	const unknownLimit = 3
	n.mu.Lock()
	defer n.mu.Unlock()
	name := &n.inUse[c.IntN(len(n.inUse))]
	if *name == "" || n.unknowns[*name] >= unknownLimit {
		*name = fmt.Sprint("k", c.run.ids.Add(1))
		n.all = append(n.all, *name)
	}
	return *name
}

func (n *names) note(call *history.Call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if call.Out.Outcome == history.Unknown {
		n.unknowns[call.Key()]++
	}
}
