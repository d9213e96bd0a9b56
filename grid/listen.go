package grid

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/filbertgrid/filbert/listeners"
)

// Listen calls fn with every event of the map, whichever member caused it: once,
// one at a time, and in order for each key. Where events cannot be delivered,
// because fn fell too far behind or the network was split, fn gets a [Gap].
//
// Listen returns once all later events will be delivered. The subscription lasts
// until ctx ends or it is closed. fn may call the grid, and may be slow without
// holding up anybody else. If it panics, that is logged and the next event follows.
func (m *Map[V]) Listen(ctx context.Context, fn func(Event[V]), opts ...ListenOption) (*Subscription, error) {
	o, err := readListenOptions(m.name, fn != nil, opts)
	if err != nil {
		return nil, err
	}
	var existing listeners.Scan
	if o.existing {
		existing = func(ctx context.Context) iter.Seq2[listeners.Event, error] { return m.existing(ctx, o.query.Prefix) }
	}
	return subscribed(m.node.maps.Listeners().Listen(ctx, o.query, existing, func(_ context.Context, e listeners.Event) error {
		fn(m.event(e))
		return nil
	}))
}

// Consume shares the map's events among the members that register for group: one
// of them handles each event, at least once. An event for which fn returns an
// error, or panics, is delivered again after a pause, and the later events of its
// key wait. fn's context ends with the subscription.
//
// A new group begins with the events that follow Consume's return. The grid keeps
// its place, so it goes on after a deploy, or gets a [Gap] if it was away too long.
// Give every consumer of a group the same options. [Existing] is not among them.
func (m *Map[V]) Consume(ctx context.Context, group string, fn func(context.Context, Event[V]) error, opts ...ListenOption) (*Subscription, error) {
	o, err := readListenOptions(m.name, fn != nil, opts)
	switch {
	case err != nil:
		return nil, err
	case group == "":
		return nil, fmt.Errorf("filbert: consuming map %q: the group needs a name, the same on every member", m.name)
	case o.existing:
		return nil, fmt.Errorf("filbert: consuming map %q: Existing is for Listen; a consumer reads current entries with Scan", m.name)
	}
	o.query.Group = group
	return subscribed(m.node.maps.Listeners().Consume(ctx, o.query, func(ctx context.Context, e listeners.Event) error {
		return fn(ctx, m.event(e))
	}))
}

func (m *Map[V]) existing(ctx context.Context, prefix string) iter.Seq2[listeners.Event, error] {
	return func(yield func(listeners.Event, error) bool) {
		for entry, err := range m.node.maps.Scan(ctx, m.name, prefix) {
			e := listeners.Event{Kind: listeners.Added, Key: entry.Key, Value: entry.Value, Version: entry.Version, Fence: entry.Fence}
			if e.Value == nil {
				e.Value = []byte{} // a codec may encode a value as no bytes
			}
			if !entry.Expires.IsZero() {
				e.Expires = entry.Expires.UnixNano()
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// Subscription is a running [Map.Listen] or [Map.Consume].
type Subscription struct{ running *listeners.Subscription }

func subscribed(running *listeners.Subscription, err error) (*Subscription, error) {
	if err != nil {
		return nil, err
	}
	return &Subscription{running}, nil
}

// Close ends the subscription. It does not wait for a call of the handler that is
// under way, so the handler itself may call it; to wait, use Done. It returns nil.
func (s *Subscription) Close() error {
	s.running.Close()
	return nil
}

// Done is closed once the subscription has ended, with its context, Close or the
// node, and its handler has returned for the last time.
func (s *Subscription) Done() <-chan struct{} { return s.running.Done() }

// ListenOption changes what a subscription delivers.
type ListenOption func(*listenOptions)

type listenOptions struct {
	query    listeners.Query
	existing bool
	err      error
}

// Kinds delivers only events of these kinds, and [Gap].
func Kinds(kinds ...EventKind) ListenOption {
	return func(o *listenOptions) {
		if len(kinds) == 0 || slices.ContainsFunc(kinds, func(k EventKind) bool { return eventKindNames[k] == "" }) {
			o.err = fmt.Errorf("want one or more kinds of event, such as Kinds(grid.Expired), not %v", kinds)
		}
		for _, k := range kinds {
			o.query.Kinds = o.query.Kinds.With(listeners.Kind(k))
		}
	}
}

// Prefix delivers only the events of keys that start with p, and [Gap].
func Prefix(p string) ListenOption {
	return func(o *listenOptions) { o.query.Prefix = p }
}

// Existing first delivers the current entries, as [Added] whatever [Kinds] says,
// and does so again after each [Gap]. A listener that applies every event, and
// forgets all it has at a Gap, keeps a live view of the map.
func Existing() ListenOption {
	return func(o *listenOptions) { o.existing = true }
}

func readListenOptions(mapName string, hasHandler bool, opts []ListenOption) (listenOptions, error) {
	o := listenOptions{query: listeners.Query{Map: mapName}}
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	if o.query.Kinds == 0 {
		o.query.Kinds = listeners.AllKinds
	}
	if !hasHandler {
		o.err = errors.New("the handler is nil")
	}
	if o.err != nil {
		return o, fmt.Errorf("filbert: subscribing to map %q: %w", mapName, o.err)
	}
	return o, nil
}
