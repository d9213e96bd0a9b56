package imap

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Entry is a key with its value.
type Entry struct {
	Key     string
	Value   []byte
	Version base.Version
	Expires time.Time  // by its TTL, not by MaxIdle; zero for never
	Fence   base.Fence // of the lock that it releases, or zero
}

func (a *result) entry(key string) Entry {
	entry := Entry{Key: key, Value: a.value, Version: a.version, Fence: a.rank.Fence}
	if entry.Value == nil {
		entry.Value = []byte{}
	}
	if a.deadline != 0 {
		entry.Expires = time.Unix(0, a.deadline)
	}
	return entry
}

// Write says how a put treats the entry that is there. The zero value replaces
// it, under the map's default TTL.
type Write struct {
	TTL time.Duration
	// KeepTTL keeps an entry's deadline and lock, so that TTL applies only to a new one.
	KeepTTL   bool
	IfAbsent  bool
	IfVersion base.Version
}

func (w Write) request(o op, name, key string, value []byte) outgoing {
	q := keyed(o, name, key)
	q.value, q.ttl, q.ifVersion = value, w.TTL, w.IfVersion
	q.flags = keepTTL.when(w.KeepTTL) | ifAbsent.when(w.IfAbsent)
	return q
}

func (e *Engine) doKey(ctx context.Context, q *outgoing) (result, error) {
	a, err := e.router.do(ctx, q)
	return a, keyFailure(q.name, q.key, &a, err)
}

// Get returns an entry, or ErrNotFound.
func (e *Engine) Get(ctx context.Context, name, key string) (Entry, error) {
	q := keyed(opGet, name, key)
	a, err := e.doKey(ctx, &q)
	if err != nil {
		return Entry{}, err
	}
	return a.entry(key), nil
}

// Put stores a value and returns its version.
func (e *Engine) Put(ctx context.Context, name, key string, value []byte, w Write) (base.Version, error) {
	q := w.request(opPut, name, key, value)
	a, err := e.doKey(ctx, &q)
	return a.version, err
}

// Incr adds delta to an entry at its primary, and keeps its deadline. A sum
// outside lowest and highest is ErrTooLarge.
func (e *Engine) Incr(ctx context.Context, name, key string, delta, lowest, highest int64, w Write) (int64, error) {
	w.KeepTTL = true
	q := w.request(opIncr, name, key, nil)
	q.number, q.lowest, q.highest = delta, lowest, highest
	a, err := e.doKey(ctx, &q)
	return a.number, err
}

// SetTTL gives an entry a new deadline, and with it a new version.
func (e *Engine) SetTTL(ctx context.Context, name, key string, ttl time.Duration) error {
	q := Write{TTL: ttl}.request(opSetTTL, name, key, nil)
	_, err := e.doKey(ctx, &q)
	return err
}

// Remove removes an entry and reports whether there was one.
func (e *Engine) Remove(ctx context.Context, name, key string) (bool, error) {
	q := keyed(opRemove, name, key)
	a, err := e.doKey(ctx, &q)
	return a.number != 0, err
}

// GetAll returns the entries that exist. Beside a *KeysError it returns the rest.
func (e *Engine) GetAll(ctx context.Context, name string, keys []string) ([]Entry, error) {
	entries := make([]Entry, 0, len(keys))
	var failed KeysError
	e.router.each(ctx, len(keys), batchWindow,
		func(i int) outgoing { return keyed(opGet, name, keys[i]) },
		func(i int, a result, err error) bool {
			if (err != nil || a.status != statusNotFound) && failed.check(name, keys[i], &a, err) {
				entries = append(entries, a.entry(keys[i]))
			}
			return true
		})
	return entries, failed.orNil()
}

// PutAll stores values[i] under keys[i]. Its error is a *KeysError.
func (e *Engine) PutAll(ctx context.Context, name string, keys []string, values [][]byte, w Write) error {
	return e.writeAll(ctx, len(keys), func(i int) outgoing { return w.request(opPut, name, keys[i], values[i]) })
}

func (e *Engine) writeAll(ctx context.Context, n int, build func(i int) outgoing) error {
	var failed KeysError
	e.router.each(ctx, n, batchWindow, build, func(i int, a result, err error) bool {
		if err != nil || a.status != statusOK {
			q := build(i)
			failed.check(q.name, q.key, &a, err)
		}
		return true
	})
	return failed.orNil()
}

// check reports whether a request succeeded, and lists its key if not.
func (e *KeysError) check(name, key string, a *result, err error) bool {
	if err = keyFailure(name, key, a, err); err != nil {
		e.Keys, e.Errs = append(e.Keys, key), append(e.Errs, err)
	}
	return err == nil
}

func (e *KeysError) orNil() error {
	if len(e.Keys) == 0 {
		return nil
	}
	return e
}
