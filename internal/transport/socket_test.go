//go:build linux

package transport

import (
	"bytes"
	"io"
	"net"
	"testing"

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
