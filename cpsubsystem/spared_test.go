package cpsubsystem

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/membership/membertest"
)

func TestAWaiterHearsOfItsGrantThoughItsOwnCopyHasJustStopped(t *testing.T) {
	withEngines(t, func(t *testing.T, c *membertest.Cluster, m []testMember) {
		leader, waiter := m[0], m[1]
		for _, follower := range m[1:] {
			c.Network.Delay(leader.member.IP, follower.member.IP, time.Millisecond)
			c.Network.Delay(follower.member.IP, leader.member.IP, time.Millisecond)
		}
		request := Request{Names: []string{"x"}, MaxWait: Forever}
		first, err := leader.Acquire(t.Context(), request)
		require.NoError(t, err)
		_, err = waiter.Info(t.Context(), request.Names) // its own copy proves the quicker
		require.NoError(t, err)
		granted := make(chan error)
		go func() {
			_, err := waiter.Acquire(t.Context(), request)
			granted <- err
		}()
		time.Sleep(5 * time.Millisecond)

		require.NoError(t, waiter.Leave(t.Context()))
		_, err = first.Unlock(t.Context())
		require.NoError(t, err)
		released := time.Now()
		require.NoError(t, <-granted)
		assert.Less(t, time.Since(released), 3*tendEvery)
	})
}
