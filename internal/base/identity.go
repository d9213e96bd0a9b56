package base

import (
	"fmt"
	"math/rand/v2"
)

// MemberID names one start of one member, so a restart is a new member even at
// the same address. Zero means nobody.
type MemberID uint64

// NewMemberID draws an ID for this start.
func NewMemberID() MemberID {
	return MemberID(rand.Uint64N(1<<64-1) + 1)
}

func (id MemberID) String() string {
	return fmt.Sprintf("%016x", uint64(id))
}

// Fence numbers a grant of a lock. A later grant has a higher fence.
type Fence int64

// Version orders the writes to one key of a map.
type Version uint64
