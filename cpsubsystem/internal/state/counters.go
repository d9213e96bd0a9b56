package state

import "strings"

type counter struct {
	value   int64
	takings map[string]taking // by the id given to TakeOnce
}

// taking is what an id took, and what that left.
type taking struct{ amount, left int64 }

func (m *Machine) addCounter(name string) *counter {
	n := &counter{}
	m.counters.put(strings.Clone(name), n)
	m.bytes += int64(counterBytes + len(name))
	return n
}

func (m *Machine) addTaking(n *counter, id string, t taking) {
	if n.takings == nil {
		n.takings = map[string]taking{}
	}
	n.takings[strings.Clone(id)] = t
	m.bytes += int64(takingBytes + len(id))
}

func (m *Machine) deleteCounter(name string, n *counter) {
	m.counters.remove(name)
	m.bytes -= int64(counterBytes + len(name))
	for id := range n.takings {
		m.bytes -= int64(takingBytes + len(id))
	}
}

// count serves the commands of counters. A missing counter reads as 0.
func (m *Machine) count(c *Command, a *Answer) Status {
	name := c.Names[0]
	n := m.counters.items[name]
	if n != nil {
		a.Value = n.value
		if t, taken := n.takings[c.Owner]; taken && c.Op == OpCounterTakeOnce {
			if t.amount != c.Amount {
				a.Value = t.amount
				return OtherAmount
			}
			a.Value = t.left
			return OK
		}
	}
	switch {
	case c.Op == OpCounterGet, c.Op == OpCounterDelete && n == nil, c.Op == OpCounterTake && c.Amount == 0:
		return OK
	case c.Op == OpCounterDelete:
		m.deleteCounter(name, n)
		return OK
	case c.Op == OpCounterInit && n != nil:
		return Unchanged
	}

	value, status := nextValue(c, a.Value)
	if status != OK {
		return status
	}
	if (n == nil || c.Op == OpCounterTakeOnce) && m.full() {
		return Full
	}
	if n == nil {
		n = m.addCounter(name)
	}
	if c.Op == OpCounterTakeOnce {
		m.addTaking(n, c.Owner, taking{c.Amount, value})
	}
	n.value, a.Value = value, value
	return OK
}

func nextValue(c *Command, old int64) (int64, Status) {
	switch c.Op {
	case OpCounterAdd:
		sum := old + c.Amount
		if (sum < old) != (c.Amount < 0) {
			return 0, Overflow
		}
		return sum, OK
	case OpCounterTake, OpCounterTakeOnce:
		if old < c.Amount {
			return 0, Exhausted
		}
		return old - c.Amount, OK
	default:
		if c.Op == OpCounterSwap && old != c.Expected {
			return 0, Unchanged
		}
		return c.Amount, OK
	}
}
