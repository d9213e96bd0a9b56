package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/cpsubsystem"
	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
)

// PutReleasing writes an entry that takes the lease's lock over. If the put
// fails, the lock is released.
func (l *Layer) PutReleasing(ctx context.Context, name, key string, value []byte, w imap.Write, lease *cpsubsystem.Lease) error {
	entry, err := lease.Bind(ctx, name, key, w.TTL)
	if errors.Is(err, base.ErrConflict) {
		return err // the lock belongs to another entry, and must stay with it
	}
	if err == nil {
		err = l.maps.PutBound(ctx, name, []imap.BoundWrite{{
			Bound: bound(entry), Value: value, TTL: entry.Left, Strict: true,
			IfAbsent: w.IfAbsent, IfVersion: w.IfVersion,
		}})
	}
	if err == nil {
		return nil
	}
	change, _ := lease.Unlock(ctx) // it goes on by itself until it is committed
	l.Show(ctx, change)
	return err
}

// Remove removes an entry, and first frees its lock if it has one.
func (l *Layer) Remove(ctx context.Context, name, key string) (bool, error) {
	removed, err := l.maps.Remove(ctx, name, key)
	found, isBound := errors.AsType[*imap.BoundError](err)
	if !isBound {
		return removed, err
	}
	freed, err := l.free(ctx, name, []imap.Bound{found.Bound}, 0)
	return freed > 0, err
}

// RemoveVersion is Remove for an entry that has that version until its lock is
// free. The map holds off changes to the value, and the group notices any to the lock.
func (l *Layer) RemoveVersion(ctx context.Context, name, key string, version base.Version) error {
	return l.maps.RemoveVersion(ctx, name, key, version, func(entry imap.Bound) error {
		freed, err := l.free(ctx, name, []imap.Bound{entry}, entry.Renewal)
		if err == nil && freed == 0 {
			return gone(name, key)
		}
		return err
	})
}

// Clear removes every entry of a map, and frees their locks.
func (l *Layer) Clear(ctx context.Context, name string) error {
	return l.maps.Clear(ctx, name, func(ctx context.Context, entries []imap.Bound) error {
		var errs []error
		for batch := range slices.Chunk(entries, base.MaxLocks) {
			_, err := l.free(ctx, name, batch, 0)
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

// free releases the locks of entries and removes them. It counts the locks
// that were still held: of two callers that race, one has freed each.
func (l *Layer) free(ctx context.Context, name string, entries []imap.Bound, ifRenewal uint64) (int, error) {
	grants := make([]cpsubsystem.Grant, len(entries))
	for i, entry := range entries {
		grants[i] = grant(entry.Binding)
	}
	change, err := l.cp.Free(ctx, grants, ifRenewal)
	freed := len(change.Remove)
	if err == nil && freed < len(entries) {
		// Entries whose locks were already free go too.
		change.Remove = change.Remove[:0]
		for _, e := range entries {
			change.Remove = append(change.Remove, cpsubsystem.Entry{Map: name, Key: e.Key, Lock: e.Lock, Fence: e.Fence, Renewal: e.Renewal})
		}
	}
	l.Show(ctx, change)
	return freed, err
}

// SetTTL gives an entry a new deadline, and first its lock if it has one.
func (l *Layer) SetTTL(ctx context.Context, name, key string, ttl time.Duration) error {
	err := l.maps.SetTTL(ctx, name, key, ttl)
	found, isBound := errors.AsType[*imap.BoundError](err)
	if !isBound {
		return err
	}
	entry, err := l.cp.Retime(ctx, grant(found.Binding), ttl)
	if errors.Is(err, base.ErrNotHeld) {
		return errors.Join(gone(name, key), l.maps.RemoveBound(ctx, name, []imap.Bound{found.Bound}))
	}
	if err == nil {
		l.Show(ctx, cpsubsystem.Change{Write: []cpsubsystem.Entry{entry}})
	}
	return err
}

func gone(name, key string) error {
	return fmt.Errorf("%w: key %q of map %q ended with its lock", base.ErrNotFound, key, name)
}
