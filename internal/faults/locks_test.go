package faults

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/check"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

var lockChecks = []func(*history.History) error{check.Calls, check.Locks}

// locking makes a workload on the given names. whole takes all of one of them.
func locking(name string, lockNames []string, whole history.Request, round func(c *client, m *member)) *workload {
	return &workload{
		name: name, clients: 5, round: round, checks: lockChecks,
		finish: func(c *client) error {
			if err := c.awaitFree(lockNames); err != nil {
				return err
			}
			return c.onEachMember(func(must func(history.Request) *history.Call) {
				whole.Keys = lockNames[:1]
				must(on(must(whole), history.Unlock))
			})
		},
	}
}

func plainLocks() *workload {
	lockNames := []string{"a", "b"}
	return locking("locks", lockNames, history.Request{Op: history.Lock}, func(c *client, m *member) {
		q := c.lockRequest(history.Lock, c.someOf(lockNames, 1))
		if c.oneIn(4) {
			c.do(m, q.Keys)
		} else if grant := c.call(m, q); succeeded(grant) {
			c.useAlone(m, grant)
		}
	})
}

func multiLocks() *workload {
	lockNames := []string{"a", "b", "c", "d"}
	return locking("multi-locks", lockNames, history.Request{Op: history.Lock}, func(c *client, m *member) {
		if grant := c.call(m, c.lockRequest(history.Lock, c.someOf(lockNames, 1+c.IntN(3)))); succeeded(grant) {
			c.useAlone(m, grant)
		}
	})
}

func reentrantLocks() *workload {
	lockNames := []string{"a", "b"}
	return locking("reentrant-locks", lockNames, history.Request{Op: history.Lock}, func(c *client, m *member) {
		q := c.lockRequest(history.Lock, c.someOf(lockNames, 1))
		q.Owner, q.TTL = fmt.Sprint("owner", c.round), 0
		var grants []*history.Call
		for range 1 + c.IntN(3) {
			grant := c.call(m, q)
			if !succeeded(grant) {
				break
			}
			grants = append(grants, grant)
		}
		for _, grant := range slices.Backward(grants) {
			c.use(m, grant, true)
			c.call(m, c.hasty(on(grant, history.Unlock)))
		}
	})
}

func readWriteLocks() *workload {
	lockNames := []string{"a"}
	return locking("read-write-locks", lockNames, history.Request{Op: history.WriteLock}, func(c *client, m *member) {
		op := history.ReadLock
		if c.oneIn(3) {
			op = history.WriteLock
		}
		grant := c.call(m, c.lockRequest(op, lockNames))
		if !succeeded(grant) {
			return
		}
		c.use(m, grant, op == history.WriteLock)
		if op == history.ReadLock && c.oneIn(4) {
			upgrade := on(grant, history.Upgrade)
			upgrade.Timeout = time.Second
			if writer := c.call(m, upgrade); succeeded(writer) {
				c.use(m, writer, true)
				c.call(m, c.hasty(on(writer, history.Unlock)))
			}
		}
		c.call(m, c.hasty(on(grant, history.Unlock)))
	})
}

func semaphores() *workload {
	lockNames := []string{"a"}
	whole := history.Request{Op: history.Acquire, Value: history.Permits}
	return locking("semaphores", lockNames, whole, func(c *client, m *member) {
		q := c.lockRequest(history.Acquire, lockNames)
		q.Value = 1 + c.Int64N(2)
		if grant := c.call(m, q); succeeded(grant) {
			c.use(m, grant, false)
			c.letGo(m, grant)
		}
	})
}

func (c *client) someOf(all []string, n int) (some []string) {
	for _, i := range c.Perm(len(all))[:n] {
		some = append(some, all[i])
	}
	return some
}

// leaseTime is short enough to run out while its holder dawdles.
func (c *client) leaseTime() time.Duration { return 20*c.run.latency + c.upTo(time.Second) }

// lockRequest neither waits nor is hasty in one run of three. A waiter or an
// abandoned attempt can explain any refusal, so only those runs check them all.
func (c *client) lockRequest(op history.Op, lockNames []string) history.Request {
	q := history.Request{Op: op, Keys: lockNames}
	if c.oneIn(3) {
		q.TTL = c.leaseTime()
	}
	if c.run.seed%3 == 0 {
		return q
	}
	if !c.oneIn(3) {
		q.Wait = 1 + c.upTo(1500*time.Millisecond)
	}
	if q.TTL > 0 && q.Wait > 0 && c.oneIn(4) {
		q.TTL += c.run.sessionTTL // a waiter gets such a lease in two steps
	}
	return c.hasty(q)
}

// on is a request about what a call was granted.
func on(grant *history.Call, op history.Op) history.Request {
	return history.Request{
		Op: op, Name: grant.In.Name, Keys: grant.In.Keys, Owner: grant.In.Owner, Handle: grant.In.ID, Fence: grant.Out.Fence,
	}
}

// use works under a grant, sometimes for longer than it lasts, and then asks whether it still does.
func (c *client) use(m *member, grant *history.Call, exclusive bool) {
	switch {
	case c.oneIn(40):
		time.Sleep(c.upTo(2 * c.run.sessionTTL))
	case c.oneIn(8):
		time.Sleep(c.upTo(2 * grant.In.TTL))
	default:
		time.Sleep(c.upTo(4 * c.run.latency))
	}
	if exclusive {
		c.timed(m, on(grant, history.Write), c.run.resource.write)
	}
	c.call(m, on(grant, history.Probe))
}

func (c *client) useAlone(m *member, grant *history.Call) {
	c.use(m, grant, true)
	if c.oneIn(6) {
		c.call(c.another(m), c.hasty(on(grant, history.UnlockFence)))
		c.call(m, on(grant, history.Unlock))
		return
	}
	c.letGo(m, grant)
	if c.oneIn(4) {
		c.rest() // so that somebody else may have the lock
		c.call(c.another(m), c.hasty(on(grant, history.UnlockFence)))
	}
}

// letGo unlocks, or leaves a fixed lease to run out. It then looks at the first
// moment when that must be over, before word from the grid can hide a wrong count.
func (c *client) letGo(m *member, grant *history.Call) {
	latest := grant
	if grant.In.TTL > 0 && c.oneIn(2) {
		extend := on(grant, history.Extend)
		extend.TTL = grant.In.TTL
		latest = c.call(m, c.hasty(extend))
	}
	if grant.In.TTL == 0 || grant.In.TTL > c.run.sessionTTL || c.oneIn(2) {
		c.call(m, c.hasty(on(grant, history.Unlock)))
		return
	}
	time.Sleep(latest.End + grant.In.TTL - c.run.recorder.Now())
	c.call(m, on(grant, history.Probe))
}

func (c *client) do(m *member, lockNames []string) {
	if grant := c.call(m, history.Request{Op: history.Do, Keys: lockNames, Wait: 2 * time.Second}); succeeded(grant) {
		c.use(m, grant, true)
		c.finish(m, grant, true)
	}
}

// finish lets the function of a Do or a Confirm return.
func (c *client) finish(m *member, grant *history.Call, well bool) *history.Call {
	q := on(grant, history.Finish)
	if well {
		q.Value = 1
	}
	return c.call(m, q)
}

// awaitFree fails if a lock or a waiter has been left behind.
func (c *client) awaitFree(lockNames []string) error {
	return eventually(func() error {
		for _, name := range lockNames {
			info := c.run.ask(c.another(nil), history.Request{Op: history.Info, Keys: []string{name}})
			if info.Outcome != history.OK || info.Found {
				return fmt.Errorf("the lock %q is left behind: %+v", name, info)
			}
		}
		return nil
	})
}

// fencedResource is a database that refuses a fence lower than one it has seen.
type fencedResource struct {
	mu      sync.Mutex
	highest map[string]int64
}

func (f *fencedResource) write(q history.Request) history.Reply {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(q.Keys, func(key string) bool { return f.highest[key] > q.Fence }) {
		return history.Reply{Outcome: history.Conflict}
	}
	for _, key := range q.Keys {
		f.highest[key] = q.Fence
	}
	return history.Reply{Outcome: history.OK}
}
