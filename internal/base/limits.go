package base

import (
	"fmt"
	"time"
)

// The stated limits. Past one, a call fails with ErrTooLarge.
const (
	MaxNameBytes  = 1 << 10 // a key, or the name of a map, lock, counter or holder
	MaxValueBytes = 8 << 20 // an encoded value
	MaxNesting    = 100     // levels within a value
	MaxLocks      = 1000    // locks in one call
)

// LocksPerPage is the most that a listing returns at once. Each page costs the
// leader a pass over all locks.
const LocksPerPage = 10_000

// Patience is how long a call without a deadline waits for this member to
// join, for an owner or for a leader.
const Patience = 15 * time.Second

// WorrisomeSkew is how far members' wall clocks may differ before operators are told.
const WorrisomeSkew = time.Second

// CheckName refuses a key or name past the limit. what says which it is.
func CheckName(what, name string) error {
	if len(name) > MaxNameBytes {
		return fmt.Errorf("%w: %s %.32q... has %d bytes; shorten it to %d or fewer",
			ErrTooLarge, what, name, len(name), MaxNameBytes)
	}
	return nil
}
