package listeners

import (
	"context"
	"time"
)

// The pause before a failed event is delivered again doubles between these.
const (
	firstRetry   = 50 * time.Millisecond
	slowestRetry = 5 * time.Second
)

// Consume hands this member's share of the group's events to handler, until it
// returns nil for each. It ends with ctx.
func (h *Hub) Consume(ctx context.Context, q Query, handler Handler) (*Subscription, error) {
	return h.client.subscribe(ctx, q, handler, func(ctx context.Context, s *subscriber) {
		c := consumer{subscriber: s, setbacks: map[uint8]setback{}}
		c.run(ctx)
	})
}

type consumer struct {
	*subscriber
	setbacks map[uint8]setback // by partition
}

// A setback holds up one partition, to keep the order of its keys, while the others go on.
type setback struct {
	pause time.Duration
	until time.Time
}

func (c *consumer) run(ctx context.Context) {
	c.setAllModes(reading)
	for ctx.Err() == nil {
		c.resume()
		items, err := c.next(ctx)
		if err != nil && ctx.Err() == nil {
			c.complain("a consumer cannot read its events", "error", err)
		}
		c.handle(ctx, items)
	}
}

func (c *consumer) handle(ctx context.Context, items []item) {
	warned := false // one Gap stands for all in an answer
	for _, it := range items {
		p, kind := it.partition, it.event.Kind
		switch {
		case c.modes[p] == resting:
			continue
		case kind == 0, kind == Gap && warned:
		case c.deliver(ctx, it.event):
			warned = warned || kind == Gap
			delete(c.setbacks, p)
		default:
			pause := min(max(2*c.setbacks[p].pause, firstRetry), slowestRetry)
			c.setbacks[p] = setback{pause, time.Now().Add(pause)}
			c.setMode(p, resting)
			continue
		}
		c.cursors[p].moveTo(it.cursor)
	}
}

// resume reads again from the partitions whose pause is over.
func (c *consumer) resume() {
	for p, s := range c.setbacks {
		switch {
		case c.modes[p] == reading:
		case time.Now().Before(s.until):
			c.wakeBy(s.until)
		default:
			c.setMode(p, reading)
		}
	}
}
