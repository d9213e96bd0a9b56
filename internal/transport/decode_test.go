package transport

import (
	"bytes"
	"net/netip"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func FuzzHandshake(f *testing.F) {
	seed := hello{purpose: forCalls, from: 1, to: 2, grid: "hall", addr: netip.MustParseAddrPort("[::1]:5701"), refusal: "no"}
	preamble := magic + string([]byte{protocolVersion, 0})
	f.Add(append([]byte(preamble), seed.encode()...))
	f.Add([]byte(preamble + "\xff\xff"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn := bytes.NewReader(sent)
		if readPreamble(conn, false) != nil {
			return
		}
		if h, err := readHello(conn); err == nil {
			again, err := readHello(bytes.NewReader(h.encode()))
			require.NoError(t, err)
			require.Equal(t, h, again)
		}
	})
}

func FuzzFrames(f *testing.F) {
	failure := base.AppendError(nil, base.ErrLocked)
	f.Add(appendFrame(appendFrame(nil, framePing, 0, 0, nil), frameFailure, 7, len(failure), [][]byte{failure}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 1, 0, 0, 0, 0, 1})
	f.Add([]byte{0xff, 0xff, 0xff, 0x01, 1, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, sent []byte) {
		var frames frameReader
		var again []byte
		for conn := iotest.HalfReader(bytes.NewReader(sent)); frames.fill(conn) == nil; {
			for got, ok := frames.next(); ok; got, ok = frames.next() {
				again = appendFrame(again, got.method, got.call, len(got.body), [][]byte{got.body})
				require.NotPanics(t, func() { _ = base.DecodeError(got.body).Error() })
			}
		}
		require.True(t, bytes.HasPrefix(sent, again))
		require.LessOrEqual(t, len(frames.buf), 2*len(sent)+restingBytes, "a length alone claimed memory")
	})
}
