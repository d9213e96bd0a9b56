package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/filbertgrid/filbert/internal/base"
)

// Bounds on the bytes queued for one link.
const (
	roomyBytes     = 4 << 20   // above it, users' calls wait
	congestedBytes = 32 << 20  // above it, handlers hold large answers back
	maxQueueBytes  = 512 << 20 // above it, the link is broken
)

// Waking the writer costs a lone caller a third of its round trip. So on a link
// whose latest reads brought few frames each, senders write small frames
// themselves, a few for each read. A burst or a crowd is batched as ever.
const (
	calmReads     = 4
	calmFrames    = 2
	hastyPerRead  = 2
	maxHastyBytes = 4 << 10
)

// link multiplexes calls in both directions over one stream.
type link struct {
	t       *Transport
	stream  *stream
	ctx     context.Context // ends with the link
	purpose purpose
	peer    base.MemberID
	addr    netip.AddrPort

	wake    chan struct{}
	crowded atomic.Bool  // room is not nil
	silence atomic.Int32 // pings sent since the peer was last heard
	hasty   atomic.Int32 // frames that senders may still write themselves
	shrink  atomic.Bool  // the writer should let a large buffer go
	bulk    chan *link   // holds the bulk link, or nil; empty while one is dialled

	mu       sync.Mutex
	queue    []byte
	calls    openCalls
	awake    bool          // the writer will look at the queue again unasked
	room     chan struct{} // closed when a crowded queue is taken
	draining bool          // a goodbye is sent, and no more calls start
	broken   bool
}

func (t *Transport) newLink(s *stream, h hello) *link {
	l := &link{
		t: t, stream: s, ctx: s.ctx, purpose: h.purpose, peer: h.from, addr: h.addr,
		wake: make(chan struct{}, 1), bulk: make(chan *link, 1),
	}
	l.bulk <- nil
	return l
}

// request queues a call, or a one-way message if done is nil.
func (l *link) request(m Method, done Completion, parts [][]byte) error {
	size := bodySize(parts)
	if size > MaxBody {
		return fmt.Errorf("%w: %w: a message of %d bytes", ErrNotSent, base.ErrTooLarge, size)
	}
	l.mu.Lock()
	var call uint32
	refused := l.broken || l.draining
	if !refused && done != nil {
		call = l.calls.add(done)
		refused = call == 0
	}
	if refused {
		l.mu.Unlock()
		return ErrNotSent
	}
	l.queueAndUnlock(m, call, size, parts)
	return nil
}

// send queues an answer, or one of the link's own frames.
func (l *link) send(m Method, call uint32, parts [][]byte) {
	l.mu.Lock()
	if l.broken {
		l.mu.Unlock()
		return
	}
	l.queueAndUnlock(m, call, bodySize(parts), parts)
}

func (l *link) queueAndUnlock(m Method, call uint32, size int, parts [][]byte) {
	l.queue = appendFrame(l.queue, m, call, size, parts)
	if len(l.queue) > roomyBytes {
		l.crowd()
	}
	wake := !l.awake && !l.writeHastily()
	l.awake = l.awake || wake
	l.mu.Unlock()
	if wake {
		l.t.turn.wake(l)
	}
}

// writeHastily reports whether it left nothing for the writer, which is asleep.
func (l *link) writeHastily() bool {
	if len(l.queue) > maxHastyBytes || l.hasty.Load() <= 0 {
		return false
	}
	l.hasty.Add(-1)
	frame := l.queue
	l.queue = frame[:0]
	return l.stream.socket.writeHastily(l.stream.Conn, frame)
}

func (l *link) crowd() {
	if l.room == nil {
		l.room = make(chan struct{})
		l.crowded.Store(true)
	}
	if len(l.queue) > maxQueueBytes {
		l.broken = true
		_ = l.stream.Close()
	}
}

func (l *link) waitForRoom(ctx context.Context) error {
	for l.crowded.Load() {
		l.mu.Lock()
		room := l.room
		l.mu.Unlock()
		if room == nil {
			break
		}
		select {
		case <-room:
		case <-l.ctx.Done():
			return ErrNotSent
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrNotSent, ctx.Err())
		}
	}
	return nil
}

func (l *link) congested() bool {
	if !l.crowded.Load() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) > congestedBytes
}

// sayGoodbye reports whether one had been said before.
func (l *link) sayGoodbye() (already bool) {
	l.mu.Lock()
	already, l.draining = l.draining, true
	l.mu.Unlock()
	if !already {
		l.send(frameGoodbye, 0, nil)
	}
	return already
}

func (l *link) write() {
	var batch []byte
	for range l.wake {
		// Callers that are ready to run add their frames first.
		runtime.Gosched()
		var err error
		if batch = l.swapQueue(batch[:0]); len(batch) > 0 {
			_, err = l.stream.Write(batch)
		} else if l.stream.socket != nil {
			_, err = l.stream.socket.Write(nil) // what a hasty write left
		}
		if err != nil || !l.rest() {
			return // the reader ends the link, after the answers that have already arrived
		}
		if cap(batch) > restingBytes && len(batch) < restingBytes && l.shrink.Swap(false) {
			batch = nil
		}
	}
}

// rest lets the writer sleep until more is to be sent. It reports false once the link has ended.
func (l *link) rest() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awake = len(l.queue) > 0 || l.broken; l.awake && !l.broken {
		l.t.turn.wake(l)
	}
	return !l.broken
}

func (l *link) swapQueue(empty []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := l.queue
	l.queue = empty
	if l.room != nil {
		l.crowded.Store(false)
		close(l.room)
		l.room = nil
	}
	return batch
}

func (l *link) read() {
	var frames frameReader
	var bodies [][]byte
	for calm := 0; ; {
		if err := frames.fill(l.stream); err != nil {
			if errors.Is(err, ErrRefused) {
				l.t.complaints.report("dropped a connection", l.stream.RemoteAddr().String(), err)
			}
			return
		}
		if l.silence.Load() != 0 {
			l.silence.Store(0)
		}
		if calm >= calmReads && l.stream.socket != nil {
			l.hasty.Store(hastyPerRead)
		}
		bodies = l.t.preview.show(frames, bodies)
		count, open := l.handleFrames(&frames)
		if !open {
			return
		}
		if calm = min(calm+1, calmReads); count > calmFrames {
			calm = 0
		}
	}
}

// handleFrames handles all that has been read, as part of a turn.
func (l *link) handleFrames(frames *frameReader) (count int, open bool) {
	l.t.turn.enter()
	defer l.t.turn.leave(readWeight)
	for f, ok := frames.next(); ok; f, ok = frames.next() {
		switch count++; f.method {
		case frameReply, frameFailure:
			l.complete(f)
		case framePing:
			frames.shrink()
		case frameGoodbye:
			if l.sayGoodbye() {
				l.send(frameEnd, 0, nil)
			}
		case frameEnd:
			return count, false
		default:
			l.dispatch(f)
		}
	}
	return count, true
}

func (l *link) complete(f frame) {
	l.mu.Lock()
	done := l.calls.take(f.call)
	l.mu.Unlock()
	switch {
	case done == nil:
	case f.method == frameReply:
		done.Complete(f.body, nil)
	default:
		done.Complete(nil, base.DecodeError(f.body))
	}
}

func (l *link) dispatch(f frame) {
	r := Request{From: l.peer, Body: f.body, link: l, call: f.call}
	if l.purpose == forAdmin && (f.method < AdminMethods || f.method >= endOfMethods) {
		r.Fail(fmt.Errorf("filbert: method %d is for members only", f.method))
		return
	}
	l.t.handle(f.method, r)
}

// end fails the open calls and stops the writer. It runs once, after read.
func (l *link) end() {
	_ = l.stream.Close()
	l.mu.Lock()
	open := l.calls.slots
	asleep := !l.awake
	l.broken, l.awake, l.queue, l.calls = true, true, nil, openCalls{}
	l.mu.Unlock()
	if asleep {
		l.wake <- struct{}{}
	}
	for _, slot := range open {
		if slot.done != nil {
			slot.done.Complete(nil, ErrNoAnswer)
		}
	}
}
