package holds

import (
	"context"
	"sync"
)

const maxBacklog = 1 << 14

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

// Flush waits until the backlog is empty, or ctx ends.
func (b *backlog) Flush(ctx context.Context) {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

// Close abandons the backlog.
func (b *backlog) Close() {
	b.cancel()
	b.Flush(context.Background())
}
