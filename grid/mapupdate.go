package grid

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/filbertgrid/filbert/imap"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

// Update replaces key's value with what fn makes of it, atomically, and returns
// the new value. The entry keeps its deadline and its lock.
//
// fn runs on the calling goroutine, and again whenever another write came
// between, so it should have no other effect. If it returns an error, Update
// returns that and writes nothing. If other writes keep coming between until ctx
// ends, or for 15 seconds if it has no deadline, the error is ErrConflict.
func (m *Map[V]) Update(ctx context.Context, key string, fn func(old V, found bool) (V, error), opts ...PutOption) (V, error) {
	var zero V
	w, err := readPutOptions(0, opts)
	if err == nil && fn == nil {
		err = errors.New("the function given to Update is nil")
	}
	if err != nil {
		return zero, m.refuse(ctx, key, opts, err)
	}
	w.KeepTTL = true
	rivals := backoff{began: time.Now()}
	for {
		v, overtaken, err := m.updateOnce(ctx, key, fn, w.Write)
		if err != nil {
			return zero, err
		}
		if !overtaken {
			return v, nil
		}
		if err := rivals.wait(ctx); err != nil {
			return zero, fmt.Errorf("%w: other writes to key %.64q of map %.64q kept overtaking Update (%w); use Incr, or a lock",
				ErrConflict, key, m.name, err)
		}
	}
}

func (m *Map[V]) updateOnce(ctx context.Context, key string, fn func(V, bool) (V, error), w imap.Write) (v V, overtaken bool, err error) {
	old, err := m.Entry(ctx, key)
	found := old.Version != 0
	if err != nil && (found || !errors.Is(err, ErrNotFound)) {
		return v, false, err
	}
	if w.IfAbsent && found || w.IfVersion != 0 && w.IfVersion != base.Version(old.Version) {
		return v, false, fmt.Errorf("%w: key %.64q of map %.64q is not as IfAbsent or IfVersion asks; read it again", ErrConflict, key, m.name)
	}
	if v, err = fn(old.Value, found); err != nil {
		return v, false, err
	}
	data, err := m.encode(key, v)
	if err != nil {
		return v, false, err
	}
	w.IfAbsent, w.IfVersion = !found, base.Version(old.Version)
	if _, err = m.node.maps.Put(ctx, m.name, key, data, w); errors.Is(err, ErrConflict) {
		return v, true, nil
	}
	return v, false, err
}

// backoff spreads rivals out in time. If all tried again at once, n of them
// would need n² attempts.
type backoff struct {
	began  time.Time
	window time.Duration
}

func (b *backoff) wait(ctx context.Context) error {
	const narrowest, widest = 100 * time.Microsecond, 250 * time.Millisecond
	spent := time.Since(b.began)
	if _, bounded := ctx.Deadline(); !bounded && spent >= base.Patience {
		return context.DeadlineExceeded
	}
	// The time spent so far reflects how long an attempt takes, fn included.
	b.window = min(max(2*b.window, spent, narrowest), widest)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(rand.N(b.window)):
		return nil
	}
}

// Incr adds delta to the whole number under key, or to 0 if there is none, and
// returns the sum. It runs at the key's owner, so it takes one round trip however
// many call it at once. The entry keeps its deadline and its lock. A sum that
// does not fit V, or an int64, is ErrTooLarge and changes nothing.
func (m *Map[V]) Incr(ctx context.Context, key string, delta int64, opts ...PutOption) (int64, error) {
	w, err := readPutOptions(0, opts)
	if err != nil {
		return 0, m.refuse(ctx, key, opts, err)
	}
	lowest, highest, numeric := wholeRange(reflect.TypeFor[V]())
	if !numeric {
		return 0, m.failed("adding to", key, fmt.Errorf("a %s is no number; use MapOf[int64]", reflect.TypeFor[V]()))
	}
	return m.node.maps.Incr(ctx, m.name, key, delta, lowest, highest, w.Write)
}

// wholeRange is the range of int64 within which t holds every number.
func wholeRange(t reflect.Type) (lowest, highest int64, numeric bool) {
	switch t.Kind() {
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		highest = math.MaxInt64 >> (64 - t.Bits())
		return -highest - 1, highest, true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return 0, math.MaxInt64 >> max(63-t.Bits(), 0), true
	case reflect.Float32:
		return -1 << 24, 1 << 24, true
	case reflect.Float64:
		return -1 << 53, 1 << 53, true
	case reflect.Interface:
		return math.MinInt64, math.MaxInt64, t.NumMethod() == 0
	default:
		return 0, 0, false
	}
}

// GetOrLoad returns key's value. If there is none it calls load, on the calling
// goroutine, and stores the result for ttl. In the whole grid one load runs at a
// time for a key, and other callers wait for its result, until ctx ends or for 15
// seconds if it has no deadline. If it fails, its caller gets the error and the
// next one loads.
//
// A write or Remove of the key during the load wins over it. The loaded value is
// returned even if it could not be stored.
func (m *Map[V]) GetOrLoad(ctx context.Context, key string, ttl time.Duration, load func(context.Context) (V, error)) (V, error) {
	var zero, loaded V
	err := checkTTL(ttl)
	if load == nil {
		err = errors.New("the function given to GetOrLoad is nil")
	}
	if err != nil {
		return zero, m.failed("loading", key, err)
	}
	loadedHere := false
	data, err := m.node.maps.GetOrLoad(ctx, m.name, key, ttl, func(ctx context.Context) ([]byte, error) {
		v, err := load(ctx)
		if err != nil {
			return nil, err
		}
		loaded, loadedHere = v, true
		data, err := codec.Marshal(m.codec, v)
		if err != nil {
			m.node.log.Warn("a loaded value cannot be stored, so each call loads it again", "map", m.name, "key", key, "error", err)
		}
		return data, err
	})
	switch {
	case loadedHere:
		return loaded, nil
	case err != nil:
		return zero, err
	}
	return m.decode(key, data)
}
