package grid_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/rig"
	"github.com/filbertgrid/filbert/internal/transport/memnet"
)

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func loopback(last byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, last}) }

func inMemory(ctx context.Context) context.Context {
	return rig.With(ctx, &rig.Rig{Network: memnet.New().Host(loopback(1))})
}

// portBench is a grid of two, with a network on which a test can play a stranger.
type portBench struct {
	t       *testing.T
	network *memnet.Network
	log     logBuffer
	nodes   []*grid.Node
}

func onPortBench(t *testing.T, secret string, test func(*testing.T, *portBench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &portBench{t: t, network: memnet.New()}
		t.Cleanup(func() { time.Sleep(membership.LastProbe) })
		b.start(grid.Config{Secret: secret})
		require.NoError(t, b.start(grid.Config{Secret: secret}).Ready(t.Context()))
		test(t, b)

		takeSeats(t, b.nodes[0].Holds("afterwards"), "bob", time.Minute, "1")
		status, err := b.nodes[1].Status(t.Context())
		require.NoError(t, err)
		assert.Len(t, status.Members, 2)
		assert.NotContains(t, fmt.Sprint(b.log.String(), status), testSecret)
	})
}

func (b *portBench) start(cfg grid.Config) *grid.Node {
	ip := loopback(byte(len(b.nodes) + 1))
	cfg.Addr, cfg.Join, cfg.Expect = ip.String(), []string{"127.0.0.1"}, 2
	cfg.Logger = slog.New(slog.NewTextHandler(&b.log, &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", ip)
	cfg.Logger.Debug("starting", "config", cfg)
	node, err := grid.Start(rig.With(b.t.Context(), &rig.Rig{Network: b.network.Host(ip)}), cfg)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { assert.NoError(b.t, node.Close()) })
	b.nodes = append(b.nodes, node)
	return node
}

func (b *portBench) dial() net.Conn {
	conn, err := b.network.Host(loopback(99)).Dial(b.t.Context(), netip.MustParseAddrPort(b.nodes[0].Addr()))
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// warnings counts the first member's log lines that give a cause.
func (b *portBench) warnings(cause string) (n int) {
	for line := range strings.Lines(b.log.String()) {
		if strings.Contains(line, "level=WARN") && strings.Contains(line, "at=127.0.0.1 ") && strings.Contains(line, cause) {
			n++
		}
	}
	return n
}

func TestAMemberOfAnotherGridIsRefused(t *testing.T) {
	for _, stranger := range []struct {
		gridSecret   string
		config       grid.Config
		logged, told string
	}{
		{testSecret, grid.Config{Secret: "another " + testSecret}, "Secret differs", "Secret differs"},
		{testSecret, grid.Config{}, "it has no Secret", "it has a Secret"},
		{"", grid.Config{Secret: testSecret}, "it has a Secret", "it has no Secret"},
		{testSecret, grid.Config{Secret: testSecret, Name: "other"}, "names differ", "names differ"},
	} {
		onPortBench(t, stranger.gridSecret, func(t *testing.T, b *portBench) {
			err := b.start(stranger.config).Ready(context.Background())
			require.ErrorContains(t, err, stranger.told)
			assert.Less(t, strings.Index(err.Error(), stranger.told), strings.Index(err.Error(), "start more"), "the cause comes first")
			assert.NotContains(t, err.Error(), testSecret)
			assert.Equal(t, 2, b.warnings(stranger.logged), "one line in ten seconds, for a knock each second")
		})
	}
}

func TestWhatIsNotFilbertIsRefusedAtOnce(t *testing.T) {
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	const preamble = "FLBT\x04" // the protocol and its version
	// A client's hello: its length, its purpose, two IDs, and no name, address or refusal.
	hello := "\x16\x00" + "\x05" + "someone!" + strings.Repeat("\x00", 8) + "\x00\x02\x00\x00\x00"
	for _, stranger := range []struct{ secret, sends, cause string }{
		{"", "GET / HTTP/1.1\r\nHost: grid\r\n\r\n", "does not speak"},
		{"", string(noise), "does not speak"},
		{"", "FLBT\x01\x00", "protocol version 1"},
		{"", preamble + "\x00\xff\xff", "claims 65535 bytes"},
		{"", preamble + "\x00" + hello + "\xff\xff\xff\xff\x70\x01\x00\x00\x00", "claims 4294967295 bytes"},
		{testSecret, preamble + "\x01" + string(noise), "TLS handshake"},
	} {
		onPortBench(t, stranger.secret, func(t *testing.T, b *portBench) {
			began := time.Now()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range 50 {
				conn := b.dial()
				_, err := io.WriteString(conn, stranger.sends)
				require.NoError(t, err)
				_, err = io.ReadAll(conn)
				require.NoError(t, err)
			}
			runtime.ReadMemStats(&after)
			assert.Zero(t, time.Since(began))
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(50<<20))
			synctest.Wait()
			assert.Equal(t, 1, b.warnings(stranger.cause), stranger.cause)
		})
	}
}

func TestSilentConnectionsKeepNoMemberOut(t *testing.T) {
	onPortBench(t, testSecret, func(t *testing.T, b *portBench) {
		var closed sync.WaitGroup
		began := time.Now()
		for range 1000 {
			conn := b.dial()
			closed.Go(func() { _, _ = io.ReadAll(conn) })
		}
		late := b.start(grid.Config{Secret: testSecret})
		require.NoError(t, late.Ready(t.Context()))
		assert.Less(t, time.Since(began), 2*time.Second)
		closed.Wait()
		assert.LessOrEqual(t, time.Since(began), 3*time.Second)
		synctest.Wait()
		assert.Equal(t, 1, b.warnings("stayed silent"))
		assert.Equal(t, 1, b.warnings("waiting to shake hands"))
		require.NoError(t, late.Close())
		synctest.Wait()
	})
}

func TestStrayPacketsNeverReachGossip(t *testing.T) {
	onPortBench(t, "", func(t *testing.T, b *portBench) {
		_, packets, err := b.network.Host(loopback(99)).Listen(netip.AddrPort{})
		require.NoError(t, err)
		defer packets.Close()
		noise := rand.NewChaCha8([32]byte{})
		for size := range 500 {
			packet := make([]byte, size)
			_, _ = noise.Read(packet)
			_, err := packets.WriteToUDPAddrPort(packet, netip.MustParseAddrPort(b.nodes[0].Addr()))
			require.NoError(t, err)
		}
		synctest.Wait()
		assert.Equal(t, 1, b.warnings("not sealed"))
		assert.NotContains(t, b.log.String(), "[ERR] memberlist")
	})
}

func TestWithASecretTheTrafficShowsNoKeyOrValue(t *testing.T) {
	for _, secret := range []string{"", testSecret} {
		onPortBench(t, secret, func(t *testing.T, b *portBench) {
			var capture logBuffer
			b.network.Tap(func(sent []byte) { _, _ = capture.Write(sent) })
			require.NoError(t, b.nodes[0].Map("m").Put(t.Context(), "telltale-key", "telltale-value"))
			takeSeats(t, b.nodes[1].Holds("seats"), "telltale-holder", time.Minute, "1")
			late := b.start(grid.Config{Secret: secret})
			require.NoError(t, late.Ready(t.Context()))
			time.Sleep(10 * time.Second)
			require.NoError(t, late.Close())
			synctest.Wait()
			for _, word := range []string{"telltale-key", "telltale-value", "telltale-holder"} {
				assert.Equal(t, secret == "", strings.Contains(capture.String(), word), word)
			}
			assert.NotContains(t, capture.String(), testSecret)
			assert.False(t, secret != "" && strings.Contains(capture.String(), "SeqNo"), "a field of gossip's pings")
		})
	}
}
