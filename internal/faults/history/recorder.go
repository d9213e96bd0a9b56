package history

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Recorder builds a History from many goroutines.
type Recorder struct {
	mu      sync.Mutex
	began   time.Time
	last    time.Duration
	history History
}

// NewRecorder starts the clock of a history that begins as h.
func NewRecorder(h History) *Recorder {
	h.Left = map[int]time.Duration{}
	return &Recorder{began: time.Now(), history: h}
}

// Now never gives one time twice, so that what happens in one instant of a
// simulated clock still has an order.
func (r *Recorder) Now() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tick()
}

func (r *Recorder) tick() time.Duration {
	r.last = max(r.last+1, time.Since(r.began))
	return r.last
}

// Amend changes the history, and tells the change what time it is.
func (r *Recorder) Amend(change func(h *History, now time.Duration)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history, r.tick())
}

// History is the record so far.
func (r *Recorder) History() *History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Left, h.Windows = maps.Clone(h.Left), slices.Clone(h.Windows)
	h.Calls, h.Events = slices.Clip(h.Calls), slices.Clip(h.Events)
	return &h
}
