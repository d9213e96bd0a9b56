package transport

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/filbertgrid/filbert/internal/base"
)

const maxSlowHandlers = 1 << 16

// Request is one call or one-way message. Body is valid until its handler returns.
type Request struct {
	From base.MemberID
	Body []byte
	Responder
}

// Responder answers a Request, once, from any goroutine and without blocking.
// For a one-way message it does nothing.
type Responder struct {
	link  *link
	call  uint32
	local Completion // in place of link, for a member's call to itself
}

// Reply answers with a copy of parts, joined.
func (r Responder) Reply(parts ...[]byte) {
	switch {
	case r.local != nil:
		answer := joinPooled(parts)
		r.local.Complete(*answer, nil)
		recycle(answer)
	case r.call == 0:
	case bodySize(parts) > MaxBody:
		r.Fail(fmt.Errorf("%w: an answer of %d bytes", base.ErrTooLarge, bodySize(parts)))
	default:
		r.link.send(frameReply, r.call, parts)
	}
}

// Fail answers with an error. The caller can still tell base's errors apart.
func (r Responder) Fail(err error) {
	if r.local != nil {
		// Through the wire's form, so that a caller sees the same from every member.
		r.local.Complete(nil, base.DecodeError(base.AppendError(nil, err)))
	} else if r.call != 0 {
		r.link.send(frameFailure, r.call, [][]byte{base.AppendError(nil, err)})
	}
}

// Congested reports that so much is queued for the caller that a large answer
// should be held back.
func (r Responder) Congested() bool { return r.link != nil && r.link.congested() }

// Handle registers h, which runs on the link's reader, in the order sent, and
// must not block.
func (t *Transport) Handle(m Method, h func(Request)) { t.handlers[m] = h }

// preview is the look that one method's handler gets at what is coming.
type preview struct {
	method Method
	look   func(bodies [][]byte)
}

// Preview shows look the bodies of the requests for m that one read has brought,
// before any is handled. It must not block. Only one method can have a preview.
func (t *Transport) Preview(m Method, look func(bodies [][]byte)) { t.preview = preview{m, look} }

// show returns bodies for the next use.
func (p *preview) show(frames frameReader, bodies [][]byte) [][]byte {
	for f, ok := frames.next(); ok && p.look != nil; f, ok = frames.next() {
		if f.method == p.method {
			bodies = append(bodies, f.body)
		}
	}
	if len(bodies) > 0 {
		p.look(bodies)
	}
	clear(bodies)
	return bodies[:0]
}

// HandleSlow registers h, which gets a goroutine and a body of its own. Its
// context ends with the caller's link.
func (t *Transport) HandleSlow(m Method, h func(ctx context.Context, from base.MemberID, body []byte) ([]byte, error)) {
	t.Handle(m, func(r Request) {
		ctx, body := t.ctx, bytes.Clone(r.Body)
		if r.link != nil {
			ctx = r.link.ctx
		}
		started := t.slow.Add(1) <= maxSlowHandlers && t.spawn(func() {
			defer t.slow.Add(-1)
			if answer, err := h(ctx, r.From, body); err != nil {
				r.Fail(err)
			} else {
				r.Reply(answer)
			}
		})
		if !started {
			t.slow.Add(-1)
			r.Fail(fmt.Errorf("%w: the member is stopping or overloaded", base.ErrUnavailable))
		}
	})
}

// OnLink registers a hook, which must not block, for a call link that comes up
// or breaks. After a break, one-way messages may have been lost.
func (t *Transport) OnLink(hook func(id base.MemberID, up bool)) {
	t.onLink = append(t.onLink, hook)
}

// OnKnock sets the hook, which must not block, for a member that asks to be dialled.
func (t *Transport) OnKnock(hook func(id base.MemberID, addr netip.AddrPort)) { t.onKnock = hook }

func (t *Transport) handle(m Method, r Request) {
	if h := t.handlers[m]; h != nil {
		h(r)
	} else {
		r.Fail(fmt.Errorf("filbert: this member knows no method %d", m))
	}
}

var localBodies = sync.Pool{New: func() any { return new([]byte) }}

func joinPooled(parts [][]byte) *[]byte {
	body, _ := localBodies.Get().(*[]byte)
	*body = appendParts((*body)[:0], parts)
	return body
}

func recycle(body *[]byte) { localBodies.Put(body) }
