package transport

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWritersWaitForTheEndOfATurnButNotForEver(t *testing.T) {
	var current turn
	l := &link{wake: make(chan struct{}, 1)}
	current.wake(l)
	require.Len(t, l.wake, 1, "with no turn under way")
	<-l.wake

	current.enter()
	current.wake(l)
	require.Empty(t, l.wake)
	current.leave(readWeight)
	require.Len(t, l.wake, 1)
	<-l.wake

	current.enter() // and never leaves
	current.wake(l)
	for range turnLength / readWeight {
		current.enter()
		current.leave(readWeight)
	}
	require.Len(t, l.wake, 1)
}

func TestAWaitThatIsCancelledAsItIsSignalledLeavesNoTurnOpen(t *testing.T) {
	var transport Transport
	for range 5000 {
		w := transport.NewWakeup()
		ctx, cancel := context.WithCancel(t.Context())
		var racing sync.WaitGroup
		racing.Go(w.Signal)
		racing.Go(cancel)
		woken := w.Wait(ctx)
		racing.Wait()
		assert.True(t, woken || w.Wait(t.Context()), "the signal is kept")
		require.Zero(t, transport.turn.busy.Load())
	}
}
