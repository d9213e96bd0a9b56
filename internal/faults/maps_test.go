package faults

import (
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/check"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// registers has all clients read and write the same few keys.
func registers() *workload {
	const name = "registers"
	keys := names{unknowns: map[string]int{}}
	ops := []history.Op{
		history.Get, history.Get, history.Get, history.Put, history.Put,
		history.PutIfAbsent, history.PutIfVersion, history.Incr, history.Remove,
	}
	return &workload{
		name: name, clients: 5,
		round: func(c *client, m *member) {
			q := history.Request{Op: ops[c.IntN(len(ops))], Name: name, Keys: []string{keys.pick(c)}, Value: c.value()}
			if q.Op == history.PutIfVersion {
				read := c.call(m, c.hasty(history.Request{Op: history.Get, Name: name, Keys: q.Keys}))
				// Only a value that was put stands for one version: a sum may come twice.
				if !succeeded(read) || read.Out.Value%history.Stride != 0 {
					return
				}
				q.Old, q.Version = read.Out.Value, read.Out.Version
			}
			keys.note(c.call(m, c.hasty(q)))
		},
		finish: finishMap,
		checks: []func(*history.History) error{check.Calls, check.Registers},
	}
}

// entries writes ever new keys, changes or removes some and lets others expire,
// while every member listens and consumes.
func entries() *workload {
	const name = "entries"
	return &workload{
		name: name, clients: 5,
		subscribe: func(c *client, m *member) {
			c.subscribe(m, history.Listen, name)
			c.subscribe(m, history.Consume, name)
		},
		round: func(c *client, m *member) {
			q := history.Request{Op: history.Put, Name: name, Keys: []string{fmt.Sprint("k", c.round)}, Value: c.value()}
			if c.oneIn(4) {
				q.TTL = 50*time.Millisecond + c.upTo(3*time.Second)
			}
			c.call(m, c.hasty(q))
			if q.TTL > 0 {
				c.readAroundDeadline(m, q)
				return
			}
			for c.oneIn(2) {
				c.rest()
				if q.Op, q.Value = history.Put, c.value(); c.oneIn(2) {
					q.Op = history.Remove
				}
				c.call(c.another(m), c.hasty(q))
			}
		},
		finish: finishEvents,
		checks: []func(*history.History) error{check.Calls, check.Entries, check.Events},
	}
}

// readAroundDeadline leaves the client free for its next round.
func (c *client) readAroundDeadline(m *member, put history.Request) {
	for _, after := range []time.Duration{c.upTo(put.TTL), put.TTL + c.upTo(30*c.run.latency) - 15*c.run.latency} {
		reader, through := *c, c.another(m)
		c.run.clients.Go(func() {
			time.Sleep(after)
			reader.call(through, history.Request{Op: history.Get, Name: put.Name, Keys: put.Keys})
		})
	}
}

// subscribe tries until it succeeds, or the member or the work has ended.
func (c *client) subscribe(m *member, op history.Op, mapName string) {
	for !succeeded(c.call(m, history.Request{Op: op, Name: mapName})) {
		if !c.run.recorder.History().Stayed(m.number, history.Never) || c.run.working.Err() != nil {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// finishMap has every member write, and then read all there is.
func finishMap(c *client) error {
	name := c.workload.name
	err := c.onEachMember(func(must func(history.Request) *history.Call) {
		must(history.Request{Op: history.Put, Name: name, Keys: []string{fmt.Sprint("k", c.round)}, Value: c.value()})
	})
	if err != nil {
		return err
	}
	return c.onEachMember(func(must func(history.Request) *history.Call) {
		must(history.Request{Op: history.Scan, Name: name, Keys: []string{""}})
	})
}

func finishEvents(c *client) error {
	if err := finishMap(c); err != nil {
		return err
	}
	// What is still missing after this wait is for the check itself to report.
	_ = eventually(func() error { return check.Events(c.run.recorder.History().Of(c.workload.name)) })
	return nil
}
