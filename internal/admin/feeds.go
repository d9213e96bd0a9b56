package admin

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

const (
	pageBytes = 1 << 20
	// pageTime is how long the first item of a page waits for company.
	pageTime = 5 * time.Millisecond
)

// feed is a scan or a watch in progress. The client pulls it a page at a time,
// so a slow one makes the source wait and costs the member no memory.
type feed struct {
	items chan json.RawMessage // closed after err is set
	err   error
}

// feeds are the open feeds: at most one for each connection.
type feeds struct {
	mu       sync.Mutex
	byClient map[base.MemberID]*feed
}

type page[T any] struct {
	Items []T
	End   bool
}

// feedFrom makes the handler that opens a feed of source's items.
func feedFrom[T any](open *feeds, source func(context.Context, Key) iter.Seq2[T, error]) func(context.Context, base.MemberID, Key) (nothing, error) {
	return func(ctx context.Context, client base.MemberID, prefix Key) (nothing, error) {
		open.mu.Lock()
		defer open.mu.Unlock()
		if open.byClient[client] != nil {
			return nothing{}, errors.New("filbert: this connection has had its scan or watch")
		}
		f := &feed{items: make(chan json.RawMessage)}
		open.byClient[client] = f
		context.AfterFunc(ctx, func() { open.forget(client) })
		go func() {
			f.err = pour(ctx, source(ctx, prefix), f.items)
			close(f.items)
		}()
		return nothing{}, nil
	}
}

func pour[T any](ctx context.Context, source iter.Seq2[T, error], into chan<- json.RawMessage) error {
	for item, err := range source {
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(item)
		if err != nil {
			return err
		}
		select {
		case into <- encoded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *feeds) forget(client base.MemberID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byClient, client)
}

// next waits for the client's next page. A feed's error comes after its items.
func (s *feeds) next(_ context.Context, client base.MemberID, _ nothing) (page[json.RawMessage], error) {
	s.mu.Lock()
	f := s.byClient[client]
	s.mu.Unlock()
	var p page[json.RawMessage]
	if f == nil {
		return p, errors.New("filbert: this connection has no scan or watch")
	}
	item, more := <-f.items
	if !more {
		return page[json.RawMessage]{End: true}, f.err
	}
	due := time.After(pageTime)
	for size := 0; more; {
		p.Items = append(p.Items, item)
		if size += len(item); size >= pageBytes {
			break
		}
		select {
		case item, more = <-f.items:
		case <-due:
			more = false
		}
	}
	return p, nil
}
