package cpsubsystem

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
