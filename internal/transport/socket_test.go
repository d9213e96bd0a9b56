//go:build linux

package transport

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHastyWriteToAFullSocketNeitherWaitsNorLosesItsPlace(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	peer, err := listener.Accept()
	require.NoError(t, err)
	defer peer.Close()

	s := newSocket(conn)
	var sent []byte
	for taken := true; taken; {
		frame := bytes.Repeat([]byte{byte(len(sent) % 251)}, 3001)
		sent, taken = append(sent, frame...), s.writeHastily(s, frame)
	}
	go func() {
		_, _ = s.Write([]byte("last"))
		_ = s.Close()
	}()
	received, err := io.ReadAll(peer)
	require.NoError(t, err)
	require.True(t, bytes.Equal(append(sent, "last"...), received))
}

func TestWhatAHastyWriteLeavesFollowsUnasked(t *testing.T) {
	for _, secret := range []string{"", "sixteen bytes or more"} {
		member, err := New(Config{
			Network: OS{}, Listen: netip.MustParseAddrPort("127.0.0.1:0"), Secret: secret, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		defer member.Close()
		var stalled sync.WaitGroup
		var received atomic.Uint64
		stalled.Add(1)
		member.Handle(AdminMethods, func(r Request) {
			stalled.Wait()
			assert.Equal(t, received.Add(1), binary.LittleEndian.Uint64(r.Body))
		})
		member.Serve()

		// The sender never serves, so no ping of its own takes the rest along.
		sender, err := New(Config{Network: OS{}, Secret: secret})
		require.NoError(t, err)
		defer sender.Close()
		s, answer, err := sender.dial(t.Context(), member.Addr(), forAdmin, 0)
		require.NoError(t, err)
		l := sender.newLink(s, answer)

		var sent uint64
		for frame := make([]byte, 3001); len(s.socket.unsent) == 0 && !l.awake; {
			sent++
			binary.LittleEndian.PutUint64(frame, sent)
			l.hasty.Store(1)
			l.send(AdminMethods, 0, [][]byte{frame})
		}
		sender.run(l)
		stalled.Done()
		require.Eventually(t, func() bool { return received.Load() == sent }, 3*time.Second, time.Millisecond)
	}
}
