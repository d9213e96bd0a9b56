package agent

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/faults/history"
)

// A consumer declines one delivery in this many, to have it delivered again.
const declineEvery = 16

var errDeclined = errors.New("declined on purpose")

func (a *Agent) onMap(ctx context.Context, q history.Request, r *history.Reply) (err error) {
	m, key := grid.MapOf[int64](a.node, q.Name), q.Keys[0]
	switch q.Op {
	case history.Get:
		var entry grid.Entry[int64]
		entry, err = m.Entry(ctx, key)
		if r.Value, r.Version = entry.Value, uint64(entry.Version); !entry.Expires.IsZero() {
			r.Expires = entry.Expires.UnixNano()
		}
	case history.PutIfAbsent:
		err = m.Put(ctx, key, q.Value, grid.IfAbsent())
	case history.PutIfVersion:
		err = m.Put(ctx, key, q.Value, grid.IfVersion(grid.Version(q.Version)))
	case history.Incr:
		r.Value, err = m.Incr(ctx, key, 1)
	case history.Remove:
		r.Found, err = m.Remove(ctx, key)
	case history.Scan:
		r.Entries = map[string]int64{}
		for entry, err := range a.node.Map(q.Name).Scan(ctx, key) {
			if err != nil {
				return err
			}
			r.Entries[entry.Key] = number(entry.Value)
		}
	default:
		if q.TTL > 0 {
			return m.PutTTL(ctx, key, q.Value, q.TTL)
		}
		err = m.Put(ctx, key, q.Value)
	}
	return err
}

// number is 0 for a claim, and where there is no value.
func number(value any) int64 {
	n, _ := value.(int64)
	return n
}

// subscribe makes a subscription that lasts as long as the member.
func (a *Agent) subscribe(q history.Request) (err error) {
	emit := func(e grid.Event[any]) {
		a.emit(history.Event{
			Subscription: q.ID, Kind: strings.ToLower(e.Kind.String()), Key: e.Key,
			Value: number(e.Value), Old: number(e.Old), Version: uint64(e.Version), Fence: int64(e.Fence),
		})
	}
	if q.Op == history.Listen {
		_, err = a.node.Map(q.Name).Listen(context.Background(), emit)
		return err
	}
	var deliveries atomic.Int64
	_, err = a.node.Map(q.Name).Consume(context.Background(), "group", func(_ context.Context, e grid.Event[any]) error {
		if deliveries.Add(1)%declineEvery == 0 {
			return errDeclined
		}
		emit(e)
		return nil
	})
	return err
}
