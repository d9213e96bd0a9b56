package cpsubsystem

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
)

// What applications can reach is tested through package grid.

type testMember struct {
	*Engine
	member *membertest.Member
	late   chan Change
}

// withEngines runs test on three members, the leader first.
func withEngines(t *testing.T, test func(*testing.T, *membertest.Cluster, []testMember)) {
	synctest.Test(t, func(t *testing.T) {
		c := membertest.New(t)
		members := make([]testMember, 3)
		for i := range members {
			m, late := c.Add(), make(chan Change, 1)
			e, err := New(Config{
				Transport: m.Transport, Members: m.Membership, Logger: slog.New(slog.DiscardHandler), Wall: time.Now,
				SessionTTL: 10 * time.Second, Late: func(change Change) { late <- change },
			})
			require.NoError(t, err)
			m.Start()
			e.Start()
			t.Cleanup(func() {
				m.Crash()
				e.Close()
			})
			members[i] = testMember{e, m, late}
		}
		time.Sleep(5 * time.Second)
		for i, m := range members {
			require.NoError(t, m.Ready())
			if m.group.State().Lead != nil {
				members[0], members[i] = m, members[0]
			}
		}
		test(t, c, members)
	})
}

func TestLocksAreListedByPage(t *testing.T) {
	withEngines(t, func(t *testing.T, _ *membertest.Cluster, m []testMember) {
		var want []string
		for i := range 25 {
			want = append(want, fmt.Sprintf("job:%02d\xff", i))
		}
		lease, err := m[1].Acquire(t.Context(), Request{Names: want, TTL: time.Minute})
		require.NoError(t, err)
		_, err = m[1].Take(t.Context(), "seats", "ann", time.Hour, []string{"7"})
		require.NoError(t, err)

		var got []string
		for after, more := "", true; more; after = got[len(got)-1] {
			var page []LockInfo
			page, more, err = m[2].Locks(t.Context(), "job:", after, 10)
			require.NoError(t, err)
			for _, l := range page {
				got = append(got, l.Name)
				assert.Equal(t, LockInfo{
					Name: l.Name, Holders: 1, Fence: lease.Fence(), Member: m[1].member.Transport.Self(),
					Left: time.Minute, Expires: time.Now().Add(time.Minute),
				}, l)
			}
		}
		assert.Equal(t, want, got)

		var holds []Entry
		for page, err := range m[0].Holds(t.Context()) {
			require.NoError(t, err)
			holds = append(holds, page...)
		}
		require.Len(t, holds, 1)
		assert.Equal(t, []string{"seats", "7", "seats:7", "ann"}, []string{holds[0].Map, holds[0].Key, holds[0].Lock, holds[0].Holder})
	})
}

func TestADetachedLeaseGoesOnThroughAnyMember(t *testing.T) {
	withEngines(t, func(t *testing.T, _ *membertest.Cluster, m []testMember) {
		fence, err := m[1].AcquireDetached(t.Context(), Request{Names: []string{"x"}, TTL: 5 * time.Second})
		require.NoError(t, err)
		assert.Zero(t, m[1].Stats().Leases)
		for i := range 6 {
			time.Sleep(4 * time.Second)
			require.NoError(t, m[i%3].Prolong(t.Context(), Grant{"x", fence}, 5*time.Second))
		}
		time.Sleep(5 * time.Second)
		require.ErrorIs(t, m[2].Prolong(t.Context(), Grant{"x", fence}, time.Second), base.ErrNotHeld)
	})
}

func TestATakeIsPassedOnButNeverSentAgainOnceItHasReturned(t *testing.T) {
	withEngines(t, func(t *testing.T, c *membertest.Cluster, m []testMember) {
		take := func(key string) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := m[1].Take(ctx, "seats", "ann", time.Hour, []string{key})
			require.ErrorIs(t, err, base.ErrUnknownOutcome)
		}
		_, err := m[1].Of(t.Context(), "seats", "ann")
		require.NoError(t, err)
		c.Network.Delay(m[1].member.IP, m[0].member.IP, 100*time.Millisecond)

		take("arrives")
		assert.Equal(t, "arrives", (<-m[1].late).Write[0].Key)

		take("is lost")
		c.Network.Reset(m[1].member.IP, m[0].member.IP)
		time.Sleep(5 * time.Second)
		entries, err := m[1].Of(t.Context(), "seats", "ann")
		require.NoError(t, err)
		assert.Len(t, entries, 1)
		assert.Empty(t, m[1].late)
	})
}

func TestErrReadsTheClockWhenTheTimerIsLate(t *testing.T) {
	withEngines(t, func(t *testing.T, _ *membertest.Cluster, m []testMember) {
		lease, err := m[1].Acquire(t.Context(), Request{Names: []string{"x"}, TTL: time.Second})
		require.NoError(t, err)
		ctx := lease.Context()
		lease.watch.timer.Stop() // as in a process that has just woken
		time.Sleep(995 * time.Millisecond)
		require.ErrorIs(t, ctx.Err(), context.Canceled)
		require.ErrorIs(t, context.Cause(ctx), base.ErrNotHeld)
	})
}

func TestAGrantThatIsOverOnArrivalIsNotHandedOut(t *testing.T) {
	withEngines(t, func(t *testing.T, c *membertest.Cluster, m []testMember) {
		c.Network.Delay(m[0].member.IP, m[1].member.IP, 50*time.Millisecond)
		_, err := m[1].Acquire(t.Context(), Request{Names: []string{"x"}, TTL: 10 * time.Millisecond, MaxWait: Forever})
		require.ErrorIs(t, err, base.ErrNotHeld)
		require.ErrorContains(t, err, "longer lease")
		assert.Zero(t, m[1].Stats().Leases)
	})
}
