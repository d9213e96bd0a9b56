package grid_test

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

const testSecret = "a secret of more than sixteen bytes"

func TestTheZeroConfigIsAGridOfOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		node, err := grid.Start(t.Context(), grid.Config{})
		require.NoError(t, err)
		assert.Empty(t, node.Addr())
		takeSeats(t, node.Holds("seats"), "bob", fiveMinutes, "7")
		assert.Less(t, time.Since(began), 100*time.Millisecond, "a grid of one has nobody to wait for")

		time.Sleep(fiveMinutes + expiryBound)
		status, err := node.Status(t.Context())
		require.NoError(t, err)
		assert.True(t, status.Safe, status.Problems)
		assert.False(t, isLocked(t, node, "seats:7"))

		require.NoError(t, node.Close())
		require.NoError(t, node.Close())
		require.ErrorIs(t, node.Healthy(), grid.ErrClosed)
		require.ErrorIs(t, node.Ready(t.Context()), grid.ErrClosed)
		require.ErrorIs(t, node.Map("m").Put(t.Context(), "k", 1), grid.ErrClosed)
		_, err = node.Holds("seats").Take(t.Context(), "bob", time.Minute, "7")
		require.ErrorIs(t, err, grid.ErrClosed)
	})
}

func TestABadConfigIsRefusedWithItsFieldAndRemedy(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	peers := []string{"127.0.0.1:1"}
	for want, cfg := range map[string]grid.Config{
		`Addr: .*needs a port`:         {Addr: "127.0.0.1:grid"},
		`Addr: .*has no host`:          {Addr: "5701"},
		`Addr: .*port that is free`:    {Addr: taken.Addr().String()},
		`Advertise: .*set Addr too`:    {Advertise: "127.0.0.1:1"},
		`Advertise: .*cannot dial`:     {Addr: "127.0.0.1:0", Advertise: "0.0.0.0:1", Secret: testSecret},
		`Join: .*is a URL`:             {Join: []string{"http://127.0.0.1:1"}},
		`Join: .*host and port`:        {Join: []string{":5701"}},
		`Expect: .*without Join`:       {Expect: 3},
		`Expect: .*2 or more`:          {Join: peers, Expect: 1},
		`Name: .*or fewer`:             {Name: strings.Repeat("n", 2000)},
		`Secret: .*too short; use 16`:  {Secret: "hunter2"},
		`Secret: .*too short.*openssl`: {Secret: "\r\n"},
		`SessionTTL: .*time.Second`:    {SessionTTL: 10},
		`MaxBytes: .*negative`:         {MaxBytes: -1},
	} {
		_, err := grid.Start(t.Context(), cfg)
		require.Error(t, err, want)
		assert.Regexp(t, "Config."+want, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOffLoopbackStartNeedsASecret(t *testing.T) {
	for _, cfg := range []grid.Config{
		{Addr: ":0"}, {Addr: "[::]:0"}, {Addr: "192.0.2.1"},
		{Addr: "127.0.0.1:0", Advertise: "192.0.2.1"}, {Addr: "127.0.0.1:0", Join: []string{"192.0.2.1"}},
	} {
		// On the in-memory network, so that a broken guard opens and dials nothing real.
		_, err := grid.Start(inMemory(t.Context()), cfg)
		assert.ErrorContains(t, err, "Config.Secret: it is required", cfg)
	}
}

func TestConfigIsReadAsPeopleTypeIt(t *testing.T) {
	joins := [][]string{{"127.1.0.1, 127.1.0.2 ,127.1.0.3:5701,"}, {" 127.1.0.1", "", "127.1.0.3\r\n"}, {"127.1.0.1 127.1.0.2"}}
	endings := []string{"", "\n", "\r\n"}
	member := 0
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		status, err := c.Node(0).Status(t.Context())
		require.NoError(t, err)
		assert.Len(t, status.Members, 3)
	}, func(cfg *grid.Config) {
		cfg.Addr = " " + strings.TrimSuffix(cfg.Addr, ":5701")
		cfg.Join, cfg.Secret, cfg.Name = joins[member], testSecret+endings[member], "hall"+endings[member]
		member++
	})
}

func TestAMemberServesOnlyStatusUntilItHasJoined(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for i := range 3 {
			c.Crash(i)
		}
		node := c.Restart(0)
		calls := map[string]func(context.Context) error{
			"Ready": node.Ready,
			"Put":   func(ctx context.Context) error { return node.Map("m").Put(ctx, "k", 1) },
			"Get":   func(ctx context.Context) error { _, err := node.Map("m").Get(ctx, "k"); return err },
			"Lock":  func(ctx context.Context) error { _, err := node.FencedLock("l").Lock(ctx); return err },
			"Take": func(ctx context.Context) error {
				_, err := node.Holds("h").Take(ctx, "bob", time.Hour, "k")
				return err
			},
		}
		for name, call := range calls {
			began := time.Now()
			err := call(context.Background())
			require.ErrorIs(t, err, grid.ErrUnavailable, name)
			assert.Contains(t, err.Error(), "1 of the 3 members", name)
			assert.InDelta(t, 15, time.Since(began).Seconds(), 0.5, name)

			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			began = time.Now()
			require.ErrorIs(t, call(ctx), context.DeadlineExceeded, name)
			assert.Equal(t, time.Second, time.Since(began), name)
			cancel()
		}
		status, err := node.Status(t.Context())
		require.NoError(t, err)
		assert.False(t, status.Safe)
		assert.Contains(t, status.Problems[0], "1 of the 3 members")

		time.AfterFunc(5*time.Second, func() { c.Restart(1); c.Restart(2) })
		require.NoError(t, calls["Take"](context.Background()), "a call waits for the grid to form")
	})
}

func TestALatecomerServesEveryCall(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "alice", time.Hour, "1")
		late := c.Add()
		require.NoError(t, late.Healthy())
		takeSeats(t, late.Holds("seats"), "bob", time.Hour, "2")
		assert.Equal(t, map[string]string{"1": "alice", "2": "bob"}, holdersShown(t, late.Holds("seats")))

		c.WaitSafe()
		status, err := late.Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Members, 4)
		assert.Equal(t, late.Addr(), status.Members[3].Addr)
		assert.False(t, status.Members[3].Voter)
		assert.True(t, status.Members[0].Voter)
		assert.Equal(t, c.Node(c.Leader()).Addr(), status.Leader)
	})
}

func TestAClusterOfOneCanGrow(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *gridtest.Cluster) {
		takeSeats(t, seatsOn(c, 0), "alice", time.Hour, "1")
		c.Add()
		require.NoError(t, c.Stop(0))
		assert.Equal(t, map[string]string{"1": "alice"}, holdersShown(t, seatsOn(c, 1)))
		assert.True(t, isLocked(t, c.Node(1), "seats:1"))
	})
}

func TestAHealthyGridLogsNothing(t *testing.T) {
	var log logBuffer
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		assert.NotContains(t, log.String(), "level=WARN")
		assert.NotContains(t, log.String(), "level=ERROR")
		time.Sleep(time.Second)
		formed := log.String()
		takeSeats(t, seatsOn(c, 0), "alice", time.Minute, "1")
		time.Sleep(fiveMinutes)
		assert.Equal(t, formed, log.String())

		require.NoError(t, c.Stop(2))
		c.WaitSafe()
		assert.Equal(t, 2, strings.Count(strings.TrimPrefix(log.String(), formed), `members changed" count=2`))
	}, func(cfg *grid.Config) { cfg.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
}

func TestClockSkewIsMeasuredAndReported(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		assert.Zero(t, c.Node(0).Stats().ClockSkew)
		c.SetClock(2, -time.Minute)
		time.Sleep(11 * time.Second)
		assert.Equal(t, time.Minute, c.Node(0).Stats().ClockSkew)
	})
}
