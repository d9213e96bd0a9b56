package cpsubsystem

import (
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/state"
	"github.com/filbertgrid/filbert/internal/base"
)

var (
	errStopping = fmt.Errorf("%w: this member is shutting down; ask another", base.ErrClosed)
	errStopped  = fmt.Errorf("%w: this member has stopped", base.ErrClosed)
)

// LockedError names the keys that are in the way of a hold. Like the other
// errors of busy paths, it builds its text only when asked.
type LockedError struct {
	Map    string
	Keys   []string
	Pinned bool // a Confirm is running for them
}

func (e *LockedError) Error() string {
	if e.Pinned {
		return fmt.Sprintf("%v: a Confirm is running for %s; try again when it has returned", base.ErrLocked, quoted("key", e.Keys))
	}
	return fmt.Sprintf("%v: %s in %q: already taken", base.ErrLocked, quoted("key", e.Keys), e.Map)
}

func (e *LockedError) Unwrap() error { return base.ErrLocked }

// takenError refuses a request that would have to wait.
type takenError struct {
	kind  Kind
	names []string
}

func (e *takenError) Error() string {
	return fmt.Sprintf("%v: %s: taken or waited for by others", base.ErrLocked, quoted(e.kind.String(), e.names))
}

func (e *takenError) Unwrap() error { return base.ErrLocked }

// endedError is the cause of a lease's context.
type endedError struct {
	lease *Lease
	why   ending
}

func (e *endedError) Error() string { return e.lease.notHeld(e.why).Error() }

func (e *endedError) Unwrap() error { return base.ErrNotHeld }

func generalRefusal(status state.Status) error {
	if status == state.Full {
		return fmt.Errorf("%w: locks, holds and counters fill their %d MiB; release or delete some", base.ErrFull, state.MaxBytes>>20)
	}
	return fmt.Errorf("filbert: the group refused the command with status %d", status)
}

// about adds to an error what the call was for.
func about(err error, subject string) error { return fmt.Errorf("%w (%s)", err, subject) }

// quoted gives `lock "a"` or `locks ["a" "b"]`, and cuts a long list short.
func quoted(noun string, names []string) string {
	const shown = 8
	switch {
	case len(names) == 1:
		return fmt.Sprintf("%s %.200q", noun, names[0])
	case len(names) <= shown:
		return fmt.Sprintf("%ss %.200q", noun, names)
	default:
		return fmt.Sprintf("%ss %.200q and %d more", noun, names[:shown], len(names)-shown)
	}
}

func checkTTL(ttl time.Duration) error {
	if ttl <= 0 {
		return fmt.Errorf("filbert: a lease of %v would be over at once; give a positive duration", ttl)
	}
	return nil
}

func checkCount(what string, n int) error {
	if n > base.MaxLocks {
		return fmt.Errorf("%w: %d %s in one call; the most is %d", base.ErrTooLarge, n, what, base.MaxLocks)
	}
	return nil
}

func checkEach(what string, names []string) error {
	for _, name := range names {
		if err := base.CheckName(what, name); err != nil {
			return err
		}
	}
	return nil
}

func checkLocks(names []string) error {
	if len(names) == 0 {
		return errors.New("filbert: a MultiLock needs at least one name")
	}
	if err := checkCount("locks", len(names)); err != nil {
		return err
	}
	return checkEach("lock", names)
}

// checkHeldLocks also admits the lock of a hold, whose name joins two others.
func checkHeldLocks(names []string) error {
	if len(names) == 1 && len(names[0]) <= 2*base.MaxNameBytes+1 {
		return nil
	}
	return checkLocks(names)
}

func checkKeys(mapName string, keys []string) error {
	if err := base.CheckName("map", mapName); err != nil {
		return err
	}
	if err := checkCount("keys", len(keys)); err != nil {
		return err
	}
	return checkEach("key", keys)
}

// gaveUp is the error of a call that stopped waiting. ctxErr is nil unless its context ended.
func gaveUp(kind error, why string, ctxErr error) error {
	if ctxErr != nil {
		return fmt.Errorf("%w: %s: %w", kind, why, ctxErr)
	}
	return fmt.Errorf("%w: %s", kind, why)
}
