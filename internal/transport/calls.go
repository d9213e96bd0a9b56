package transport

// A call's number is a slot and how often that slot has been used, so that a
// second answer to one call cannot complete another.
const (
	slotBits     = 20
	maxOpenCalls = 1 << slotBits
)

// openCalls are the calls on one link that await an answer.
type openCalls struct {
	slots []callSlot
	free  []uint32
}

type callSlot struct {
	number uint32
	done   Completion
}

// add returns the call's number, or zero if too many are open.
func (c *openCalls) add(done Completion) uint32 {
	if len(c.free) == 0 {
		if len(c.slots) == maxOpenCalls {
			return 0
		}
		c.free = append(c.free, uint32(len(c.slots)))
		c.slots = append(c.slots, callSlot{number: uint32(len(c.slots))})
	}
	last := len(c.free) - 1
	slot := &c.slots[c.free[last]]
	c.free = c.free[:last]
	if slot.number += maxOpenCalls; slot.number == 0 {
		slot.number = maxOpenCalls
	}
	slot.done = done
	return slot.number
}

// take returns nil for a number that is not open.
func (c *openCalls) take(number uint32) Completion {
	index := number % maxOpenCalls
	if int(index) >= len(c.slots) {
		return nil
	}
	slot := &c.slots[index]
	done := slot.done
	if done == nil || slot.number != number {
		return nil
	}
	slot.done = nil
	c.free = append(c.free, index)
	return done
}
