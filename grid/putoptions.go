package grid

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
)

// PutOption sets a condition on a write, or changes its deadline. The zero
// value does nothing.
type PutOption struct {
	kind    putOptionKind
	version Version
	ttl     time.Duration
	lease   *Lease
}

type putOptionKind uint8

const (
	putIfAbsent putOptionKind = iota + 1
	putIfVersion
	putKeepTTL
	putTTLIfNew
	putReleases
)

// IfAbsent writes only if the key has no entry, and else returns ErrConflict.
func IfAbsent() PutOption { return PutOption{kind: putIfAbsent} }

// IfVersion writes only if the entry still has version v, and else returns
// ErrConflict. A missing entry has version 0, so the Version that [Map.Entry]
// returns beside ErrNotFound makes it [IfAbsent].
func IfVersion(v Version) PutOption {
	if v == 0 {
		return IfAbsent()
	}
	return PutOption{kind: putIfVersion, version: v}
}

// KeepTTL leaves an existing entry its deadline, and its lock if it has one.
func KeepTTL() PutOption { return PutOption{kind: putKeepTTL} }

// TTLIfNew gives a new entry the lifetime d, and leaves an existing one its deadline.
func TTLIfNew(d time.Duration) PutOption { return PutOption{kind: putTTLIfNew, ttl: d} }

// Releases hands l's lock over to the entry that [Map.PutTTL] writes: the lock
// is released when the entry expires or is removed, also if this member is gone
// by then. If the put fails, the lock is released at once. A lease from
// another grid is ErrNotHeld.
func Releases(l *Lease) PutOption { return PutOption{kind: putReleases, lease: l} }

// write is what a call and its options ask for.
type write struct {
	imap.Write
	lease *Lease
}

// readPutOptions applies opts to a write with that TTL, where 0 means none given.
func readPutOptions(ttl time.Duration, opts []PutOption) (write, error) {
	w := write{TTL: ttl}
	for _, opt := range opts {
		if err := w.apply(opt); err != nil {
			return w, err
		}
	}
	switch {
	case w.IfAbsent && w.IfVersion != 0:
		return w, errors.New("IfAbsent and IfVersion can never both hold; give one")
	case w.lease != nil && (ttl == 0 || w.KeepTTL):
		return w, errors.New("a lock lasts for its entry's new TTL, so Releases goes only with PutTTL, and without KeepTTL")
	}
	return w, nil
}

func (w *write) apply(opt PutOption) error {
	switch opt.kind {
	case putIfAbsent:
		w.IfAbsent = true
	case putIfVersion:
		if w.IfVersion != 0 && w.IfVersion != base.Version(opt.version) {
			return errors.New("two IfVersion can never both hold; give one")
		}
		w.IfVersion = base.Version(opt.version)
	case putKeepTTL:
		w.KeepTTL = true
	case putTTLIfNew:
		if w.TTL != 0 {
			return errors.New("the call has two TTLs; use TTLIfNew once, and with Put in place of PutTTL")
		}
		w.TTL, w.KeepTTL = opt.ttl, true
		return checkTTL(opt.ttl)
	case putReleases:
		if opt.lease == nil || w.lease != nil {
			return errors.New("an entry releases exactly one lease; give Releases once, with what Lock returned")
		}
		w.lease = opt.lease
	}
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl <= 0 {
		return fmt.Errorf("the TTL is %v; give one above zero", ttl)
	}
	return nil
}

// refuse ends a write before it was sent, and keeps the promise of Releases.
func (m *Map[V]) refuse(ctx context.Context, key string, opts []PutOption, err error) error {
	releaseLeases(ctx, opts)
	return m.failed("writing", key, err)
}

func releaseLeases(ctx context.Context, opts []PutOption) {
	for _, opt := range opts {
		if opt.lease != nil {
			_ = opt.lease.Unlock(ctx) // it goes on by itself until it is committed
		}
	}
}
