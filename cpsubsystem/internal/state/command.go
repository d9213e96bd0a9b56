package state

import (
	"math"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Op says what a command does. The values are stored, so new ones go at the end.
type Op uint8

// The operations, each with the fields of Command that it reads.
const (
	OpNothing Op = iota

	OpAcquire // Ticket, Names, Kind, Capacity, Weight, Owner, TTL, Wait, Upgrades
	OpEnd     // Ticket: releases, unpins or stops waiting
	OpExtend  // Ticket, TTL
	OpUnlock  // Names, Fence, Expected (see UnlockAgain)
	OpProlong // Names, Fence, TTL
	OpInfo    // Names

	OpBind   // Ticket, Map, Names (the key), TTL
	OpRetime // Names, Fence, TTL
	OpFree   // Names, Fences, Expected (the renewal that they must have, or 0 for any)
	OpDue    // Names, Fences

	OpTake       // Map, Owner, Names (the keys), TTL
	OpReplace    // Map, Owner, Names, TTL
	OpExtendHold // Map, Owner, Names, TTL
	OpRelease    // Map, Owner, Names
	OpOf         // Map, Owner
	OpPin        // Ticket, Map, Owner, Names
	OpConfirm    // Ticket, Map, Owner, Names, Fence, TTL

	OpCounterInit     // Names, Amount
	OpCounterGet      // Names
	OpCounterSet      // Names, Amount
	OpCounterAdd      // Names, Amount
	OpCounterTake     // Names, Amount
	OpCounterTakeOnce // Names, Amount, Owner (the id)
	OpCounterSwap     // Names, Expected, Amount
	OpCounterDelete   // Names
)

// Kind is how a lock is shared. A name has one kind for as long as it is in use.
type Kind uint8

// The kinds of lock.
const (
	Mutex Kind = iota
	ReadWrite
	Semaphore
)

func (k Kind) String() string {
	switch k {
	case ReadWrite:
		return "read-write lock"
	case Semaphore:
		return "semaphore"
	default:
		return "lock"
	}
}

const (
	// MaxCapacity is the most permits of a semaphore, and the weight of a writer.
	MaxCapacity = math.MaxInt32
	// MaxHeldKeys is the most keys of one holder in one map.
	MaxHeldKeys = 10_000
	// MaxTTL stands in for any longer lease, so that no deadline overflows.
	MaxTTL = 100 * 365 * 24 * time.Hour
)

// Command is one call of a member.
type Command struct {
	Op     Op
	Ticket uint64 // the member's own number for a request, never reused
	Names  []string
	Map    string
	Owner  string
	TTL    time.Duration // for OpAcquire, 0 means as long as the session
	Fence  base.Fence
	Fences []base.Fence // one for each name

	Kind             Kind
	Capacity, Weight int64 // a lock is granted while the weights fit its capacity
	Wait             bool
	Upgrades         uint64 // the ticket of the read lock to upgrade

	Amount, Expected int64
}

// Append appends the command's encoding.
func (c *Command) Append(b []byte) []byte {
	b = wire.AppendUint(append(b, byte(c.Op)), c.Ticket)
	if c.Op == OpEnd {
		return b
	}
	b = appendTexts(b, c.Names)
	b = wire.AppendBytes(b, c.Owner)
	b = wire.AppendInt(b, int64(c.TTL))
	if c.Op == OpAcquire {
		b = wire.AppendBool(append(b, byte(c.Kind)), c.Wait)
		b = wire.AppendInt(b, c.Capacity)
		b = wire.AppendInt(b, c.Weight)
		return wire.AppendUint(b, c.Upgrades)
	}
	b = wire.AppendBytes(b, c.Map)
	b = wire.AppendInt(b, int64(c.Fence))
	b = appendInts(b, c.Fences)
	b = wire.AppendInt(b, c.Amount)
	return wire.AppendInt(b, c.Expected)
}

// read reuses c's slices. The strings point into r's text, so whatever the
// machine keeps it clones.
func (c *Command) read(r *reader) {
	*c = Command{Names: c.Names[:0], Fences: c.Fences[:0]}
	c.Op, c.Ticket = Op(r.Byte()), r.Uint()
	if c.Op == OpEnd {
		return
	}
	c.Names = r.texts(c.Names)
	c.Owner = r.text()
	c.TTL = min(time.Duration(r.Int()), MaxTTL)
	if c.Op == OpAcquire {
		c.Kind, c.Wait = Kind(r.Byte()), r.Bool()
		c.Capacity, c.Weight, c.Upgrades = r.Int(), r.Int(), r.Uint()
		return
	}
	c.Map = r.text()
	c.Fence = base.Fence(r.Int())
	c.Fences = readInts(r, c.Fences)
	c.Amount, c.Expected = r.Int(), r.Int()
}

// perhapsApplied is the Expected of an OpUnlock that is sent a second time.
const perhapsApplied = 1

// UnlockAgain rewrites an encoded OpUnlock whose answer is lost for good, so
// that it is safe to send again. It then leaves reentrant grants, of which the
// first may have ended one, and is Unchanged if it finds no other.
func UnlockAgain(command []byte) []byte {
	var c Command
	r := newReader(command)
	c.read(&r)
	c.Expected = perhapsApplied
	return c.Append(command[:0])
}

// valid repeats the checks of the sender that the machine relies on.
func (c *Command) valid() bool {
	names := len(c.Names)
	if names > base.MaxLocks || c.TTL < 0 {
		return false
	}
	switch c.Op {
	case OpNothing, OpEnd, OpUnlock, OpInfo, OpRelease, OpOf, OpConfirm:
		return true
	case OpAcquire:
		return c.Ticket != 0 && names > 0 && (names == 1 || c.Upgrades == 0) && c.Kind <= Semaphore &&
			0 < c.Weight && c.Weight <= c.Capacity && c.Capacity <= MaxCapacity
	case OpExtend, OpExtendHold:
		return c.TTL > 0
	case OpBind, OpRetime, OpProlong:
		return c.TTL > 0 && names == 1
	case OpFree, OpDue:
		return len(c.Fences) == names
	case OpTake, OpReplace:
		return c.TTL > 0 && c.Owner != "" && (names > 0 || c.Op == OpReplace)
	case OpPin:
		return c.Ticket != 0 && names > 0
	default:
		return c.Op <= OpCounterDelete && names == 1 &&
			(c.Amount >= 0 || c.Op != OpCounterTake && c.Op != OpCounterTakeOnce)
	}
}

// distinct drops the repeats from names, in place and in order.
func distinct(names []string) []string {
	const fewEnoughToCompare = 16
	kept := names[:0]
	if len(names) <= fewEnoughToCompare {
		for _, name := range names {
			if !slices.Contains(kept, name) {
				kept = append(kept, name)
			}
		}
		return kept
	}
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			kept = append(kept, name)
		}
	}
	return kept
}
