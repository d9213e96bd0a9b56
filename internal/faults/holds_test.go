package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

const hall = "seats"

var seats = []string{"1", "2", "3", "4", "5", "6"}

// holds has a new customer in each round, who takes seats and then pays,
// changes them, releases them or walks away.
func holds() *workload {
	return &workload{
		name: "holds", clients: 5, round: customer, finish: finishHolds, checks: lockChecks,
		subscribe: func(c *client, m *member) { c.subscribe(m, history.Listen, hall) },
	}
}

func customer(c *client, m *member) {
	q := history.Request{
		Op: history.Take, Name: hall, Owner: fmt.Sprint("customer", c.round), Keys: c.someOf(seats, 1+c.IntN(2)), TTL: c.leaseTime(),
	}
	first := c.call(m, c.hasty(q))
	hold := first
	if !first.Out.Answered() || succeeded(first) && c.oneIn(4) {
		hold = c.call(c.another(m), q)
	}
	// A Take that may still be on its way would undo a change of seats.
	if succeeded(hold) && first.Out.Answered() && c.oneIn(4) {
		hold = c.changeSeats(m, hold)
	}
	if !succeeded(hold) {
		return
	}
	next := func(op history.Op) history.Request {
		time.Sleep(c.upTo(q.TTL) / time.Duration(1+c.IntN(8)))
		request := on(hold, op)
		request.TTL = q.TTL
		return request
	}
	if c.oneIn(4) {
		c.call(c.another(m), c.hasty(next(history.ExtendHold)))
	}
	switch c.IntN(4) {
	case 0:
		c.call(c.another(m), c.hasty(next(history.Release)))
	case 1:
		c.pay(c.another(m), next(history.Confirm))
	case 2:
		c.payTwice(m, next(history.Confirm))
	}
}

func (c *client) changeSeats(m *member, hold *history.Call) *history.Call {
	others := slices.DeleteFunc(slices.Clone(seats), func(seat string) bool { return slices.Contains(hold.In.Keys, seat) })
	q := hold.In
	q.Op, q.Keys = history.Replace, append(c.someOf(others, 1), hold.In.Keys[1:]...)
	if changed := c.call(c.another(m), q); changed.Out.Outcome != history.Locked {
		return changed
	}
	return hold
}

// pay confirms with a commit that writes to the fenced resource, and may be slower than the hold.
func (c *client) pay(m *member, confirm history.Request) {
	confirm.Timeout = 4 * patience // it covers this commit, and the wait for another
	commit := c.call(m, confirm)
	if commit.Out.Fence == 0 {
		return
	}
	c.use(m, commit, true)
	if succeeded(c.finish(m, commit, !c.oneIn(4))) {
		c.call(m, on(commit, history.Of))
	}
}

// payTwice is a double click that reaches two members.
func (c *client) payTwice(m *member, confirm history.Request) {
	twin := *c
	twin.Rand = rand.New(rand.NewPCG(c.Uint64(), 0))
	var clicks sync.WaitGroup
	clicks.Go(func() { twin.pay(twin.another(m), confirm) })
	c.pay(m, confirm)
	clicks.Wait()
}

// finishHolds checks that the map agrees with the locks: empty, full, and empty again.
func finishHolds(c *client) error {
	var lockNames []string
	for _, seat := range seats {
		lockNames = append(lockNames, hall+":"+seat)
	}
	if err := c.awaitFree(lockNames); err != nil {
		return err
	}
	shows := func(taken int) error {
		scan := c.run.ask(c.another(nil), history.Request{Op: history.Scan, Name: hall, Keys: []string{""}})
		if scan.Outcome != history.OK || len(scan.Entries) != taken {
			return fmt.Errorf("%d seats are taken, but the map shows %+v", taken, scan)
		}
		return nil
	}
	// By a wrong clock, a stale entry's deadline may be minutes away.
	if !c.run.wrongClocks {
		if err := eventually(func() error { return shows(0) }); err != nil {
			return err
		}
	}
	return c.onEachMember(func(must func(history.Request) *history.Call) {
		hold := must(history.Request{Op: history.Take, Name: hall, Owner: fmt.Sprint("usher", c.round), Keys: seats, TTL: time.Hour})
		c.run.fail(shows(len(seats)))
		must(on(hold, history.Release))
		c.run.fail(shows(0))
	})
}
