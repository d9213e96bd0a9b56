package grid

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
)

// untyped is a map's codec for an operator, who has none of the application's
// types. A codec written for one type may refuse any other, or panic, which
// must not take the host down. What it cannot decode is shown as bytes.
type untyped struct{ Codec }

func (c untyped) Marshal(v any) (data []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the map's codec does not take a %T: %v", v, cause)
		}
	}()
	return c.Codec.Marshal(v)
}

func (c untyped) Unmarshal(data []byte, v any) error {
	if target, ok := v.(*any); ok && !c.decodes(data, target) {
		*target = data
	}
	return nil
}

func (c untyped) decodes(data []byte, into *any) bool {
	defer func() { _ = recover() }()
	return c.Codec.Unmarshal(bytes.Clone(data), into) == nil
}

func (o operated) mapOf(k admin.Key) *Map[any] {
	m := o.n.Map(string(k.Map))
	m.codec = untyped{m.codec}
	return m
}

func adminEntry(e Entry[any]) admin.Entry {
	return admin.Entry{
		Key: admin.Text(e.Key), Value: admin.Value{Any: e.Value},
		Version: base.Version(e.Version), Expires: e.Expires, Fence: base.Fence(e.Fence),
	}
}

func (o operated) Get(ctx context.Context, k admin.Key) (admin.Entry, error) {
	entry, err := o.mapOf(k).Entry(ctx, string(k.Key))
	return adminEntry(entry), err
}

func (o operated) Put(ctx context.Context, w admin.Write) error {
	if w.TTL == 0 {
		return o.mapOf(w.Key).Put(ctx, string(w.Key.Key), w.Value.Any)
	}
	return o.mapOf(w.Key).PutTTL(ctx, string(w.Key.Key), w.Value.Any, w.TTL)
}

func (o operated) Remove(ctx context.Context, k admin.Key) (bool, error) {
	return o.mapOf(k).Remove(ctx, string(k.Key))
}

func (o operated) Scan(ctx context.Context, prefix admin.Key) iter.Seq2[admin.Entry, error] {
	return func(yield func(admin.Entry, error) bool) {
		for entry, err := range o.mapOf(prefix).Scan(ctx, string(prefix.Key)) {
			if !yield(adminEntry(entry), err) {
				return
			}
		}
	}
}

func (o operated) Watch(ctx context.Context, prefix admin.Key) iter.Seq2[admin.Event, error] {
	return func(yield func(admin.Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		events := make(chan Event[any])
		subscription, err := o.mapOf(prefix).Listen(ctx, func(e Event[any]) {
			select {
			case events <- e:
			case <-ctx.Done():
			}
		}, Prefix(string(prefix.Key)))
		for more := yield(admin.Event{Kind: admin.Listening}, err); more && err == nil; {
			select {
			case e := <-events:
				more = yield(admin.Event{
					Kind:  strings.ToLower(e.Kind.String()),
					Entry: adminEntry(Entry[any]{e.Key, e.Value, e.Version, e.Expires, e.Fence}),
					Old:   admin.Value{Any: e.Old},
				}, nil)
			case <-subscription.Done():
				err = cmp.Or(ctx.Err(), ErrClosed)
				yield(admin.Event{}, err)
			}
		}
	}
}
