package cpsubsystem

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
)

func TestInARushACopyThatIsBehindRefusesNoFreeSeat(t *testing.T) {
	withEngines(t, func(t *testing.T, c *membertest.Cluster, m []testMember) {
		leader, behind := m[0], m[1]
		_, err := leader.Take(t.Context(), "seats", "ann", time.Hour, []string{"1", "2"})
		require.NoError(t, err)
		c.Network.Delay(leader.member.IP, behind.member.IP, 5*time.Millisecond)
		c.Network.Delay(leader.member.IP, m[2].member.IP, 5*time.Millisecond)
		rush := func() {
			var users sync.WaitGroup
			for i := range 4 * rushRefusals {
				users.Go(func() {
					_, err := behind.Take(t.Context(), "seats", strconv.Itoa(i), time.Hour, []string{"3", "2", "2"})
					assert.Equal(t, &LockedError{Map: "seats", Keys: []string{"2"}}, err)
				})
				synctest.Wait() // the first goes alone, and the others make up the next frame
			}
			users.Wait()
		}
		rushing := func() bool {
			behind.client.mu.Lock()
			defer behind.client.mu.Unlock()
			return behind.client.rush
		}
		rush()
		require.True(t, rushing())

		c.Network.Delay(leader.member.IP, m[2].member.IP, 0)
		_, err = leader.Release(t.Context(), "seats", "ann", []string{"1"})
		require.NoError(t, err)
		_, err = behind.Take(t.Context(), "seats", "bob", time.Hour, []string{"1"})
		require.NoError(t, err, "the release has returned, though this copy had not seen it")

		rush()
		_, err = behind.Take(t.Context(), "seats", "ann", time.Hour, []string{"2"})
		require.NoError(t, err, "a holder's own key is not in its way")
	})
}

func TestInARushATakeFollowsItsMembersEarlierCalls(t *testing.T) {
	withEngines(t, func(t *testing.T, c *membertest.Cluster, m []testMember) {
		leader := m[0]
		many := make([]string, base.MaxLocks)
		for i := range many {
			many[i] = fmt.Sprintf("%0900d", i)
		}
		_, err := leader.Take(t.Context(), "seats", "ann", time.Hour, many)
		require.NoError(t, err)
		for _, other := range m[1:] {
			c.Network.Delay(leader.member.IP, other.member.IP, 5*time.Millisecond)
		}
		var users sync.WaitGroup
		start := func(call func()) {
			users.Go(call)
			synctest.Wait()
		}
		for range 2 * rushRefusals {
			start(func() {
				_, err := leader.Take(t.Context(), "seats", "bob", time.Hour, many[:1])
				assert.ErrorIs(t, err, base.ErrLocked)
			})
		}
		users.Wait()

		ctx, cancel := context.WithCancel(t.Context())
		start(func() {
			_, err := leader.Acquire(ctx, Request{Names: []string{"seats:free"}})
			assert.ErrorIs(t, err, base.ErrUnavailable)
		})
		for range 2 { // their answers end the next frame before it takes the lock back
			start(func() {
				_, err := leader.Of(t.Context(), "seats", "ann")
				assert.NoError(t, err)
			})
		}
		cancel()
		synctest.Wait()
		_, err = leader.Take(t.Context(), "seats", "bob", time.Hour, []string{"free"})
		assert.NoError(t, err, "the call that failed has had no effect")
		users.Wait()
	})
}
