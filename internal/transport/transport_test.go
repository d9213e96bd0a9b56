package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/transport/memnet"
)

const (
	echo = transport.MapMethods + iota
	refuse
	ignore
	answerTwice
	count
)

type end struct {
	*transport.Transport
	counted atomic.Int64
}

func newEnd(t *testing.T, network *memnet.Network, last byte, secret string) *end {
	ip := netip.AddrFrom4([4]byte{127, 1, 0, last})
	tr, err := transport.New(transport.Config{
		Network: network.Host(ip), Listen: netip.AddrPortFrom(ip, 0), Secret: secret, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(tr.Close)
	e := &end{Transport: tr}
	tr.Handle(echo, func(r transport.Request) { r.Reply(r.Body) })
	tr.Handle(transport.AdminMethods, func(r transport.Request) { r.Reply(r.Body) })
	tr.Handle(refuse, func(r transport.Request) { r.Fail(fmt.Errorf("%w: seat 7", base.ErrLocked)) })
	tr.Handle(ignore, func(transport.Request) {})
	tr.Handle(answerTwice, func(r transport.Request) { r.Reply(r.Body); time.AfterFunc(time.Second, func() { r.Reply(nil) }) })
	tr.Handle(count, func(r transport.Request) { e.counted.Add(1); r.Reply() })
	tr.Serve()
	return e
}

func linked(t *testing.T, secret string, test func(t *testing.T, network *memnet.Network, a, b *end)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		a, b := newEnd(t, network, 1, secret), newEnd(t, network, 2, secret)
		require.NoError(t, a.Connect(t.Context(), b.Self(), b.Addr()))
		require.NoError(t, b.Connect(t.Context(), a.Self(), a.Addr()))
		synctest.Wait()
		test(t, network, a, b)
	})
}

func TestEachCallGetsItsOwnAnswer(t *testing.T) {
	for _, secret := range []string{"", "sixteen bytes or more"} {
		linked(t, secret, func(t *testing.T, _ *memnet.Network, a, b *end) {
			var callers sync.WaitGroup
			for i := range 200 {
				callers.Go(func() {
					peer := []*transport.Peer{a.Peer(b.Self()), b.Peer(a.Self()), a.Peer(a.Self())}[i%3]
					call := []func(context.Context, transport.Method, ...[]byte) ([]byte, error){peer.Call, peer.CallBulk}[i%2]
					body := bytes.Repeat([]byte{byte(i)}, 1+i*i*4)
					answer, err := call(t.Context(), echo, body[:1], body[1:])
					assert.NoError(t, err)
					assert.True(t, bytes.Equal(body, answer))
				})
			}
			callers.Wait()
		})
	}
}

func TestErrorsKeepTheirIdentityBetweenMembers(t *testing.T) {
	linked(t, "", func(t *testing.T, _ *memnet.Network, a, b *end) {
		_, err := a.Peer(b.Self()).Call(t.Context(), refuse)
		require.ErrorIs(t, err, base.ErrLocked)
		require.NotErrorIs(t, err, base.ErrNotHeld)
		assert.EqualError(t, err, "filbert: locked: seat 7")
	})
}

func TestACallSaysWhetherItWasSent(t *testing.T) {
	linked(t, "", func(t *testing.T, network *memnet.Network, a, b *end) {
		peer := a.Peer(b.Self())
		_, err := peer.Call(t.Context(), echo, make([]byte, transport.MaxBody+1))
		require.ErrorIs(t, err, transport.ErrNotSent)
		require.ErrorIs(t, err, base.ErrTooLarge)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = peer.Call(ctx, ignore)
		require.ErrorIs(t, err, transport.ErrNoAnswer)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = peer.Call(ctx, echo)
		require.ErrorIs(t, err, transport.ErrNotSent)

		network.Block(b.Addr().Addr(), a.Addr().Addr())
		began := time.Now()
		_, err = peer.Call(t.Context(), echo)
		require.ErrorIs(t, err, transport.ErrNoAnswer)
		assert.Less(t, time.Since(began), 4*time.Second)
		_, err = peer.Call(t.Context(), echo)
		require.ErrorIs(t, err, transport.ErrNotSent)
	})
}

func TestASecondAnswerCompletesNoOtherCall(t *testing.T) {
	linked(t, "", func(t *testing.T, _ *memnet.Network, a, b *end) {
		_, err := a.Peer(b.Self()).Call(t.Context(), answerTwice)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err = a.Peer(b.Self()).Call(ctx, ignore)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestLeavingLeavesNoCallInDoubt(t *testing.T) {
	linked(t, "", func(t *testing.T, network *memnet.Network, a, b *end) {
		network.Delay(a.Addr().Addr(), b.Addr().Addr(), 3*time.Millisecond)
		network.Delay(b.Addr().Addr(), a.Addr().Addr(), 5*time.Millisecond)
		var answered atomic.Int64
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				for time.Sleep(time.Duration(i) * time.Millisecond); ; answered.Add(1) {
					if _, err := a.Peer(b.Self()).Call(t.Context(), count); err != nil {
						assert.ErrorIs(t, err, transport.ErrNotSent)
						return
					}
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		b.Leave(t.Context())
		b.Close()
		callers.Wait()
		assert.Equal(t, b.counted.Load(), answered.Load())
	})
}

func TestCallersWaitForRoomBehindASlowPeer(t *testing.T) {
	linked(t, "", func(t *testing.T, network *memnet.Network, a, b *end) {
		network.Block(a.Addr().Addr(), b.Addr().Addr())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		queued, body := 0, make([]byte, 1<<20)
		for ; queued < 100 && a.Peer(b.Self()).Room(ctx) == nil; queued++ {
			require.NoError(t, a.Peer(b.Self()).Send(count, body))
		}
		assert.Less(t, queued, 16)
		network.Heal()
		require.NoError(t, a.Peer(b.Self()).Room(t.Context()))
		synctest.Wait()
		assert.EqualValues(t, queued, b.counted.Load())
	})
}

func TestAClientCallsOnlyAdminMethods(t *testing.T) {
	linked(t, "", func(t *testing.T, _ *memnet.Network, a, b *end) {
		client, err := transport.DialClient(t.Context(), a.Network(), b.Addr(), "", "")
		require.NoError(t, err)
		defer client.Close()
		time.Sleep(time.Minute)
		answer, err := client.Call(t.Context(), transport.AdminMethods, []byte("hi"))
		require.NoError(t, err)
		assert.Equal(t, "hi", string(answer))
		_, err = client.Call(t.Context(), count)
		require.ErrorContains(t, err, "members only")
		assert.Zero(t, b.counted.Load())
	})
}

func TestAnotherMemberAtTheAddressIsARefusal(t *testing.T) {
	linked(t, "", func(t *testing.T, _ *memnet.Network, a, b *end) {
		for _, former := range []base.MemberID{1, 1<<64 - 1} {
			require.ErrorIs(t, a.Connect(t.Context(), former, b.Addr()), transport.ErrRefused)
		}
	})
}

func TestAddressesAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		" 10.0.0.1:7000\r\n": "10.0.0.1:7000", "grid-0.grid": "grid-0.grid:5701", "10.0.0.1": "10.0.0.1:5701",
		"::1": "[::1]:5701", "[::1]": "[::1]:5701", "[::1]:80": "[::1]:80", ":7000": ":7000",
	} {
		address, err := transport.ParseAddress(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, address.String())
	}
	for typed, cause := range map[string]string{
		"tcp://a:1": "is a URL", "5701": "has no host", "a:http": "needs a port", "a:70000": "needs a port",
		"a:": "needs a port", "a:1,b:2": "not one host:port", `"a":1`: "host name", "": "not one host:port",
	} {
		_, err := transport.ParseAddress(typed)
		assert.ErrorContains(t, err, cause, typed)
	}
}
