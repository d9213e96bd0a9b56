package transport

import (
	"context"
	"errors"
	"fmt"

	"github.com/filbertgrid/filbert/internal/base"
)

// What became of a call that got no answer.
var (
	ErrNotSent  = errors.New("the call was not sent")
	ErrNoAnswer = errors.New("the call was sent but not answered")
)

// Completion receives the outcome of Go. answer is valid until it returns.
type Completion interface {
	Complete(answer []byte, err error)
}

// Peer sends to one member, over whichever link to it is up at the time.
// Every method joins and copies its parts before it returns.
type Peer struct {
	t  *Transport
	id base.MemberID
}

// Peer addresses a member. For this member itself, the handler runs on the
// calling goroutine.
func (t *Transport) Peer(id base.MemberID) *Peer { return &Peer{t, id} }

// Go starts a call without blocking. If it returns nil, done runs exactly once.
func (p *Peer) Go(m Method, done Completion, parts ...[]byte) error {
	if p.id == p.t.self {
		body := joinPooled(parts)
		p.t.handle(m, Request{From: p.id, Body: *body, local: done})
		recycle(body)
		p.t.turn.endIfIdle()
		return nil
	}
	l := p.t.links.to(p.id)
	if l == nil {
		return ErrNotSent
	}
	return l.request(m, done, parts)
}

// Send sends a one-way message without blocking.
func (p *Peer) Send(m Method, parts ...[]byte) error { return p.Go(m, nil, parts...) }

// Room waits while much is queued for the member. Users' calls wait here, so
// that backups and answers never have to.
func (p *Peer) Room(ctx context.Context) error {
	if l := p.t.links.to(p.id); l != nil {
		return l.waitForRoom(ctx)
	}
	return nil
}

// Call waits for room, and then for the answer.
func (p *Peer) Call(ctx context.Context, m Method, parts ...[]byte) ([]byte, error) {
	if p.id != p.t.self {
		return p.t.links.to(p.id).call(ctx, m, parts)
	}
	return await(ctx, func(done Completion) error { return p.Go(m, done, parts...) })
}

// CallBulk is Call over a connection of its own, for copies that would hold up
// other calls.
func (p *Peer) CallBulk(ctx context.Context, m Method, parts ...[]byte) ([]byte, error) {
	l := p.t.links.to(p.id)
	if l == nil {
		return p.Call(ctx, m, parts...)
	}
	bulk, err := l.bulkLink(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return bulk.call(ctx, m, parts)
}

func (l *link) bulkLink(ctx context.Context) (*link, error) {
	var bulk *link
	select {
	case bulk = <-l.bulk:
		defer func() { l.bulk <- bulk }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if bulk == nil || bulk.ctx.Err() != nil {
		s, answer, err := l.t.dial(ctx, l.addr, forBulk, l.peer)
		if err != nil {
			return nil, err
		}
		s.endWith(l.ctx)
		bulk = l.t.newLink(s, answer)
		l.t.run(bulk)
	}
	return bulk, nil
}

func (l *link) call(ctx context.Context, m Method, parts [][]byte) ([]byte, error) {
	if l == nil {
		return nil, ErrNotSent
	}
	if err := l.waitForRoom(ctx); err != nil {
		return nil, err
	}
	return await(ctx, func(done Completion) error { return l.request(m, done, parts) })
}

type outcome struct {
	answer []byte
	err    error
}

type waiter chan outcome

func (w waiter) Complete(answer []byte, err error) {
	select {
	case w <- outcome{append([]byte(nil), answer...), err}:
	default:
	}
}

func await(ctx context.Context, start func(Completion) error) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	w := make(waiter, 1)
	if err := start(w); err != nil {
		return nil, err
	}
	select {
	case o := <-w:
		return o.answer, o.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, ctx.Err())
	}
}
