package listeners

import (
	"context"
	"iter"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// rescanPause separates a scan that failed from the next.
const rescanPause = 250 * time.Millisecond

// Scan yields the map's current entries that match the query, as Added events.
type Scan func(context.Context) iter.Seq2[Event, error]

// Listen hands every later event to handler, once. If existing is not nil, the entries
// that it yields come first, and again after each Gap. It ends with ctx.
func (h *Hub) Listen(ctx context.Context, q Query, existing Scan, handler Handler) (*Subscription, error) {
	return h.client.subscribe(ctx, q, handler, func(ctx context.Context, s *subscriber) {
		l := listener{subscriber: s, existing: existing}
		l.run(ctx)
	})
}

type listener struct {
	*subscriber
	existing Scan
	overlap  *overlap // nil once the events have passed the latest scan
}

func (l *listener) run(ctx context.Context) {
	if l.existing != nil && !l.load(ctx) {
		l.reload(ctx)
	}
	l.setAllModes(reading)
	for {
		if l.overlap != nil && l.overlap.passed(&l.cursors) {
			l.overlap = nil
		}
		items, err := l.next(ctx)
		if err != nil {
			return
		}
		if !l.handle(ctx, items) {
			l.reload(ctx)
			l.setAllModes(reading)
		}
	}
}

// handle returns false at a Gap that calls for a new scan.
func (l *listener) handle(ctx context.Context, items []item) bool {
	warned := false // one Gap stands for all in an answer
	for _, it := range items {
		switch kind := it.event.Kind; {
		case kind == Gap && l.existing != nil:
			return false
		case kind == 0, kind == Gap && warned, l.overlap.repeats(it):
		default:
			l.deliver(ctx, it.event)
			warned = warned || kind == Gap
		}
		l.cursors[it.partition].moveTo(it.cursor)
	}
	return true
}

// reload starts over: a Gap, which tells the handler to forget what it has, and
// then the current entries.
func (l *listener) reload(ctx context.Context) {
	for l.place(ctx) == nil {
		l.deliver(ctx, Event{Kind: Gap})
		if l.load(ctx) {
			return
		}
		select {
		case <-time.After(rescanPause):
		case <-ctx.Done():
		}
	}
}

// load delivers the current entries, and reports whether it got them all.
func (l *listener) load(ctx context.Context) bool {
	l.overlap = &overlap{versions: map[string]base.Version{}}
	for e, err := range l.existing(ctx) {
		if l.over(ctx) {
			return false
		}
		if err != nil {
			l.complain("a listener could not read the existing entries, and starts over", "error", err)
			return false
		}
		l.overlap.versions[e.Key] = e.Version
		l.deliver(ctx, e)
	}
	before := l.cursors
	err := l.place(ctx)
	l.overlap.ends, l.cursors = l.cursors, before
	return err == nil
}

// overlap tells which of the events recorded during a scan the scan has already
// shown, so that a key never goes back in time.
type overlap struct {
	versions map[string]base.Version
	ends     [partitions]cursor
}

func (o *overlap) repeats(it item) bool {
	if o == nil || it.cursor.number > o.ends[it.partition].number {
		return false
	}
	e := it.event
	shown := o.versions[e.Key]
	// An entry expires, or is evicted, under the version that it was written with.
	return e.Version < shown || e.Version == shown && (e.Kind == Added || e.Kind == Updated)
}

func (o *overlap) passed(cursors *[partitions]cursor) bool {
	for p, end := range &o.ends {
		if cursors[p].number < end.number {
			return false
		}
	}
	return true
}
