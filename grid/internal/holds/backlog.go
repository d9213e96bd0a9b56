package holds

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	maxBacklog = 1 << 16
	// An entry that cannot be written must leave a Shutdown the time for its hand-over.
	flushTime = 3 * time.Second
)

var errBacklogFull = errors.New("too many entries are waiting to be written")

// backlog runs the writes that have to follow after their call has returned.
type backlog struct {
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu      sync.Mutex
	running int
	idle    chan struct{} // closed while nothing runs
}

func newBacklog() *backlog {
	b := &backlog{idle: make(chan struct{})}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	close(b.idle)
	return b
}

// add reports whether there was room for work.
func (b *backlog) add(work func(context.Context)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil || b.running == maxBacklog {
		return false
	}
	if b.running++; b.running == 1 {
		b.idle = make(chan struct{})
	}
	go func() {
		work(b.ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.running--; b.running == 0 {
			close(b.idle)
		}
	}()
	return true
}

func (b *backlog) emptied() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.idle
}

// Flush waits a short while, within ctx, for the backlog to empty.
func (b *backlog) Flush(ctx context.Context) {
	select {
	case <-b.emptied():
	case <-ctx.Done():
	case <-time.After(flushTime):
	}
}

// Close abandons the backlog.
func (b *backlog) Close() {
	b.cancel()
	<-b.emptied()
}
