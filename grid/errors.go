package grid

import "github.com/filbertgrid/filbert/internal/base"

// These errors keep their identity between members. Test for them with
// errors.Is; the text of the error returned names the key or lock.
var (
	// ErrNotFound means that there is no such entry.
	ErrNotFound = base.ErrNotFound
	// ErrConflict means that a condition of the call did not hold.
	ErrConflict = base.ErrConflict
	// ErrLocked means that someone else has the lock or the key.
	ErrLocked = base.ErrLocked
	// ErrNotHeld means that the caller does not have the lock or hold, or no longer.
	ErrNotHeld = base.ErrNotHeld
	// ErrDeadlock means that waiting would never end, as for a second reader that upgrades.
	ErrDeadlock = base.ErrDeadlock
	// ErrExhausted means that a counter has less than was asked for.
	ErrExhausted = base.ErrExhausted
	// ErrUnavailable means no majority, no owner, fewer members than MinMembers, or
	// not yet joined. The call had no effect.
	ErrUnavailable = base.ErrUnavailable
	// ErrUnknownOutcome means that the call may or may not have taken effect.
	// If the context ended first, its error is wrapped too.
	ErrUnknownOutcome = base.ErrUnknownOutcome
	// ErrTooLarge means that a key, name, value or call is past its limit.
	ErrTooLarge = base.ErrTooLarge
	// ErrFull means that a member has reached Config.MaxBytes, or that locks,
	// holds and counters have reached their 1 GiB.
	ErrFull = base.ErrFull
	// ErrClosed means that the node has stopped.
	ErrClosed = base.ErrClosed
)
