package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

const (
	rows        = 17
	seatsPerRow = 30
)

// allSeats runs from A1 to Q30.
var allSeats = func() (names []string) {
	for i := range rows * seatsPerRow {
		names = append(names, fmt.Sprintf("%c%d", 'A'+i/seatsPerRow, i%seatsPerRow+1))
	}
	return names
}()

// hall is this instance's live copy of the seat map. One listener feeds it, and
// every browser here reads it.
type hall struct {
	mu      sync.RWMutex
	taken   map[string]grid.Event[grid.Claim]
	changed chan struct{}
}

// view is the hall as one user may see it: it names no other user.
type view struct {
	// Seats has a letter for each seat: free, held, sold, mine (held) or yours (sold).
	Seats   string `json:"seats"`
	LeftMs  int64  `json:"leftMs"` // of the user's hold; relative, as a browser's clock may be off
	Coupons int64  `json:"coupons"`
}

func watchHall(ctx context.Context, seats *grid.Map[grid.Claim]) (*hall, error) {
	h := &hall{taken: map[string]grid.Event[grid.Claim]{}, changed: make(chan struct{})}
	_, err := seats.Listen(ctx, h.update, grid.Existing())
	return h, err
}

func (h *hall) update(e grid.Event[grid.Claim]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case e.Kind == grid.Gap:
		clear(h.taken) // Existing sends all of them again
	case e.Exists:
		h.taken[e.Key] = e
	default:
		delete(h.taken, e.Key)
	}
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *hall) viewFor(user string) (v view, changed <-chan struct{}) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	letters := make([]byte, len(allSeats))
	for i, seat := range allSeats {
		entry, taken := h.taken[seat]
		switch mine := entry.Value.Holder == user; {
		case !taken:
			letters[i] = 'f'
		case mine && entry.Value.Confirmed:
			letters[i] = 'y'
		case mine:
			letters[i] = 'm'
			// A seat from the waitlist has a deadline of its own.
			if left := max(time.Until(entry.Expires).Milliseconds(), 1); v.LeftMs == 0 || left < v.LeftMs {
				v.LeftMs = left
			}
		case entry.Value.Confirmed:
			letters[i] = 's'
		default:
			letters[i] = 'h'
		}
	}
	v.Seats = string(letters)
	return v, h.changed
}
