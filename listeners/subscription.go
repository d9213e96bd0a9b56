package listeners

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

const (
	maxSubscriptions = 10_000 // on one member
	complaintPause   = time.Second
)

// Handler is the application's code. Its context ends with the subscription.
type Handler func(context.Context, Event) error

// Subscription is a running listener or consumer.
type Subscription struct {
	stop context.CancelFunc
	done chan struct{}
}

// Close ends the subscription without waiting, so its handler may call it.
func (s *Subscription) Close() { s.stop() }

// Done is closed when the subscription has ended and its handler has returned.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// A subscriber is the state of a subscription's goroutine.
type subscriber struct {
	*poller
	handler    Handler
	complained time.Time
}

// subscribe returns once every partition keeps events for it, and then calls run
// on a goroutine of its own.
func (c *client) subscribe(ctx context.Context, q Query, h Handler, run func(context.Context, *subscriber)) (*Subscription, error) {
	err := errors.Join(base.CheckName("map", q.Map), base.CheckName("group", q.Group), base.CheckName("prefix", q.Prefix))
	if err != nil {
		return nil, err
	}
	if c.open.Add(1) > maxSubscriptions {
		c.open.Add(-1)
		return nil, fmt.Errorf("%w: this member has %d subscriptions; close some, or share one among its users",
			base.ErrTooLarge, maxSubscriptions)
	}

	ctx, stop := context.WithCancel(ctx)
	unlink := context.AfterFunc(c.life, stop)
	s := &subscriber{poller: newPoller(c, q), handler: h}
	finish := func() {
		stop()
		unlink()
		s.close()
		c.open.Add(-1)
	}
	if err := s.start(ctx); err != nil {
		finish()
		return nil, fmt.Errorf("subscribing to map %q: %w", q.Map, err)
	}

	sub := &Subscription{stop: stop, done: make(chan struct{})}
	go func() {
		defer close(sub.done)
		defer finish()
		run(ctx, s)
	}()
	return sub, nil
}

func (s *subscriber) start(ctx context.Context) error {
	patient, cancel := base.Patient(ctx)
	defer cancel()
	switch err := s.begin(patient); {
	case s.client.life.Err() != nil:
		return base.ErrClosed
	case err == nil || errors.Is(err, base.ErrTooLarge):
		return err
	default:
		return fmt.Errorf("%w: this member has not joined, or a partition's owner does not answer: %w", base.ErrUnavailable, err)
	}
}

// deliver reports whether the handler took the event.
func (s *subscriber) deliver(ctx context.Context, e Event) (handled bool) {
	if s.over(ctx) {
		return false
	}
	if e.Kind == Gap {
		e = Event{Kind: Gap}
		s.client.gaps.Add(1)
	} else {
		s.client.events.Add(1)
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.complain("a map's listener panicked", "key", e.Key, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	err := s.handler(ctx, e)
	if err != nil && !s.over(ctx) {
		s.complain("a consumer failed, and will get the event again", "key", e.Key, "error", err)
	}
	return err == nil
}

// over looks at the hub too, whose Close reaches ctx only a moment later.
func (s *subscriber) over(ctx context.Context) bool {
	return ctx.Err() != nil || s.client.life.Err() != nil
}

// complain logs at a rate that a failing handler cannot raise.
func (s *subscriber) complain(message string, attrs ...any) {
	if now := time.Now(); now.Sub(s.complained) >= complaintPause {
		s.complained = now
		log := s.client.log.With("map", s.query.Map)
		if s.query.Group != "" {
			log = log.With("group", s.query.Group)
		}
		log.Error(message, attrs...)
	}
}
