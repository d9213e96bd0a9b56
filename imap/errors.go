package imap

import (
	"fmt"
	"strings"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
)

var (
	errConflict = fmt.Errorf("%w: the entry is not as the call's condition expects", base.ErrConflict)
	errFull     = fmt.Errorf("%w: a member that holds the key is at its MaxBytes; remove entries, raise MaxBytes or add members", base.ErrFull)
	errTooFew   = fmt.Errorf("%w: fewer members are within reach than the map's MinMembers", base.ErrUnavailable)
)

// keyError is put into words only when asked, since a miss is no rare event.
type keyError struct {
	name, key string
	err       error
}

func (e *keyError) Error() string {
	return fmt.Sprintf("%v (key %.64q of map %.64q)", e.err, e.key, e.name)
}
func (e *keyError) Unwrap() error { return e.err }

// BoundError reports that a call met an entry that releases a lock, and changed
// nothing. The call's conditions held. It is an ErrLocked.
type BoundError struct {
	Map string
	Bound
}

func (e *BoundError) Error() string {
	return fmt.Sprintf("%v: key %.64q of map %.64q releases the lock %.64q; remove it first, or write with KeepTTL",
		base.ErrLocked, e.Key, e.Map, e.Lock)
}

func (e *BoundError) Unwrap() error { return base.ErrLocked }

// KeysError lists the keys for which a call on many failed, each with its error.
type KeysError struct {
	Keys []string
	Errs []error
}

func (e *KeysError) Error() string {
	const named = 20
	var text strings.Builder
	fmt.Fprintf(&text, "%v; the keys that failed are %.64q", e.Errs[0], e.Keys[:min(len(e.Keys), named)])
	if len(e.Keys) > named {
		fmt.Fprintf(&text, " and %d more", len(e.Keys)-named)
	}
	return text.String()
}

func (e *KeysError) Unwrap() []error { return e.Errs }

func checkLimits(q *outgoing) error {
	switch {
	case len(q.name) > base.MaxNameBytes:
		return base.CheckName("the map name", q.name)
	case len(q.key) > base.MaxNameBytes:
		return base.CheckName("the key", q.key)
	case len(q.lock) > store.MaxLockBytes:
		return base.CheckName("the lock name", q.lock)
	case len(q.value) > base.MaxValueBytes && q.op != opMerge:
		return errValueSize(len(q.value))
	}
	return nil
}

func errValueSize(size int) error {
	return fmt.Errorf("%w: the value has %d bytes; the limit is %d", base.ErrTooLarge, size, base.MaxValueBytes)
}

// failure is the error that the outcome of a request amounts to, if any.
func failure(a *result, err error) error {
	if err != nil {
		return err
	}
	switch a.status {
	case statusNotFound:
		return base.ErrNotFound
	case statusConflict:
		return errConflict
	case statusFull:
		return errFull
	case statusTooFew:
		return errTooFew
	case statusFailed:
		return base.DecodeError(a.value)
	default:
		return nil
	}
}

// keyFailure is failure for a request about one key.
func keyFailure(name, key string, a *result, err error) error {
	if err == nil && a.status == statusBound {
		binding := Binding{Lock: string(a.lock), Fence: a.rank.Fence, Renewal: a.rank.Renewal}
		return &BoundError{Map: name, Bound: Bound{key, binding}}
	}
	if err = failure(a, err); err != nil {
		return &keyError{name, key, err}
	}
	return nil
}

// mapFailure is failure for a request about a whole map.
func mapFailure(name string, a *result, err error) error {
	if err = failure(a, err); err != nil {
		return fmt.Errorf("%w (map %.64q)", err, name)
	}
	return nil
}
