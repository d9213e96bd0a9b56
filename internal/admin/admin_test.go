package admin

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log/slog"
	"net/netip"
	"strings"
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

const testSecret = "a secret for these tests"

// fake has a map of 1,000 large entries whose scan then fails, and no quorum.
type fake struct {
	Backend
	scanned, scans atomic.Int64
}

func (f *fake) Scan(context.Context, Key) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		f.scans.Add(1)
		defer f.scans.Add(-1)
		for range 1000 {
			if f.scanned.Add(1); !yield(Entry{Value: Value{strings.Repeat("v", 4<<10)}}, nil) {
				return
			}
		}
		yield(Entry{}, base.ErrFull)
	}
}

func (f *fake) Lock(ctx context.Context, _ Text) (Lock, error) {
	<-ctx.Done()
	return Lock{}, errors.New("no quorum")
}

func (f *fake) Remove(context.Context, Key) (bool, error) { return true, nil }

func serveFake(t *testing.T, hosts ...string) (*memnet.Network, *fake, *Client) {
	network, backend := memnet.New(), new(fake)
	target := Target{Network: network.Host(netip.MustParseAddr("10.0.0.9")), Secret: testSecret}
	for _, host := range hosts {
		ip := netip.MustParseAddr(host)
		member, err := transport.New(transport.Config{
			Network: network.Host(ip), Listen: netip.AddrPortFrom(ip, 1), Secret: testSecret, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		Serve(member, backend)
		member.Serve()
		t.Cleanup(member.Close)
		target.Addrs = append(target.Addrs, transport.Address{Host: host, Port: 1})
	}
	client := NewClient(target)
	t.Cleanup(client.Close)
	return network, backend, client
}

func TestFeedWaitsForItsReaderAndEndsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, backend, client := serveFake(t, "10.0.0.1")
		for entries, err := range client.Scan(t.Context(), Key{}, time.Second) {
			require.NoError(t, err)
			time.Sleep(time.Minute)
			assert.Less(t, len(entries), 1000)
			assert.EqualValues(t, len(entries)+1, backend.scanned.Load())
			break
		}
		time.Sleep(time.Second)
		assert.Zero(t, backend.scans.Load())
	})
}

func TestFeedFailsOnlyAfterItsItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, client := serveFake(t, "10.0.0.1")
		var read int
		var last error
		for entries, err := range client.Scan(t.Context(), Key{}, time.Second) {
			read, last = read+len(entries), err
		}
		assert.Equal(t, 1000, read)
		assert.ErrorIs(t, last, base.ErrFull)
	})
}

func TestMemberGivesUpFirstAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, client := serveFake(t, "10.0.0.1")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.Lock(ctx, "nightly")
		assert.EqualError(t, err, "no quorum")
	})
}

func TestClientTurnsToAnotherMemberButRepeatsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, _, client := serveFake(t, "10.0.0.1", "10.0.0.2")
		_, err := client.Remove(t.Context(), Key{})
		require.NoError(t, err)
		network.Block(netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.9"))
		_, err = client.Remove(t.Context(), Key{})
		require.ErrorIs(t, err, base.ErrUnknownOutcome)

		began := time.Now()
		_, err = client.Remove(t.Context(), Key{})
		require.NoError(t, err)
		assert.Less(t, time.Since(began), time.Second, "it does not wait on the silent one again")
	})
}

func TestCutOffMemberDoesNotHideTheOthers(t *testing.T) {
	a, b := Member{Addr: "10.0.0.1:1"}, Member{Addr: "10.0.0.2:1"}
	client := NewClient(Target{})
	client.learn(Report{Members: []Member{a, b}})
	client.learn(Report{Members: []Member{a}, LockTrouble: "no majority"})
	assert.Len(t, client.members, 2)
	client.learn(Report{Members: []Member{a}})
	assert.Len(t, client.members, 1)
}

func TestDiagnose(t *testing.T) {
	voter := Member{Addr: "a", Roles: []string{Voter}, Vitals: &Vitals{MaxBytes: 100}}
	with := func(m Member) Report { return Report{Members: []Member{m}, LocksSafe: true} }
	assert.Empty(t, Diagnose(with(voter)))
	for want, report := range map[string]Report{
		"has not joined":       {Waiting: "why"},
		"filbert recover":      {Members: []Member{voter}, Seats: 2, LockTrouble: "why"},
		"An election takes":    {Members: []Member{voter, voter}, Seats: 3, LockTrouble: "why"},
		"Only 2 of 3 voters":   {Members: []Member{voter, voter}, Seats: 3},
		"voters are changing":  {Members: []Member{voter}, Seats: 1},
		"maps are not safe":    {LocksSafe: true, MapTrouble: "why"},
		"did not answer":       with(Member{}),
		"holds no partitions":  with(Member{Roles: []string{Excluded}, Vitals: voter.Vitals}),
		"95% of its MaxBytes":  with(Member{Vitals: &Vitals{Bytes: 95, MaxBytes: 100}}),
		"a clock 3s apart":     with(Member{Vitals: &Vitals{ClockSkew: 3 * time.Second, MaxBytes: 100}}),
		"4 partitions empty, ": with(Member{Vitals: &Vitals{LostPartitions: 4, MaxBytes: 100}}),
	} {
		problems := Diagnose(report)
		require.Len(t, problems, 1, want)
		assert.Contains(t, problems[0].What+problems[0].Do, want)
	}
}

func FuzzWrite(f *testing.F) {
	seed, err := json.Marshal(Write{Key{"m", "\xff"}, Value{map[string]any{"a": []any{int64(1), []byte{0}}}}, time.Second})
	require.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"Map":7,"Value":"3f////8="}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Write
		if json.Unmarshal(data, &first) != nil {
			return
		}
		again, err := json.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(again, &second))
		require.Equal(t, first.Key, second.Key)
	})
}
