package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

const connectTimeout = 2 * time.Second

// Identity is who answered at an address, and where it wants to be dialled.
type Identity struct {
	ID   base.MemberID
	Addr netip.AddrPort
}

// Knock asks who is at addr, and makes this member known there.
func (t *Transport) Knock(ctx context.Context, addr netip.AddrPort) (Identity, error) {
	return t.knock(ctx, addr, 0)
}

// Connect brings up the call link to a member. Only the lower ID dials it, so
// two members never race to make two; the higher knocks, and is dialled back.
func (t *Transport) Connect(ctx context.Context, id base.MemberID, addr netip.AddrPort) error {
	if t.self > id {
		_, err := t.knock(ctx, addr, id)
		return err
	}
	s, answer, err := t.dial(ctx, addr, forCalls, id)
	if err == nil {
		t.adopt(t.newLink(s, answer))
	}
	return err
}

func (t *Transport) knock(ctx context.Context, addr netip.AddrPort, id base.MemberID) (Identity, error) {
	s, answer, err := t.dial(ctx, addr, forKnock, id)
	if err != nil {
		return Identity{}, err
	}
	_ = s.Close()
	return Identity{answer.from, answer.addr}, nil
}

func (t *Transport) hello(why purpose, to base.MemberID) hello {
	return hello{purpose: why, from: t.self, to: to, grid: t.cfg.Grid, addr: t.addr}
}

func (t *Transport) dial(ctx context.Context, addr netip.AddrPort, why purpose, to base.MemberID) (*stream, hello, error) {
	if t.tls == nil && !addr.Addr().IsLoopback() {
		return nil, hello{}, fmt.Errorf("%v is not a loopback address, so reaching it needs a Secret", addr)
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	raw, err := t.cfg.Network.Dial(connecting, addr)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, hello{}, fmt.Errorf("%w: nothing listens there", ErrRefused)
	}
	if err != nil {
		return nil, hello{}, err
	}
	s := newStream(t.ctx, raw)
	keep := context.AfterFunc(ctx, func() { _ = s.Close() })
	answer, err := t.sayHello(s, t.hello(why, to))
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = s.Close()
		if errors.Is(err, ErrRefused) && to == 0 && why != forAdmin {
			t.complaints.report("cannot join a member", addr.String(), err)
		}
		return nil, hello{}, err
	}
	return s, answer, nil
}

func (t *Transport) sayHello(s *stream, h hello) (hello, error) {
	conn, err := t.secure(s.raw, tls.Client)
	if err != nil {
		return hello{}, err
	}
	if _, err := conn.Write(h.encode()); err != nil {
		return hello{}, err
	}
	answer, err := readHello(conn)
	if err != nil {
		return hello{}, err
	}
	if answer.refusal != "" {
		return hello{}, fmt.Errorf("%w: %s", ErrRefused, answer.refusal)
	}
	return answer, s.open(conn)
}
