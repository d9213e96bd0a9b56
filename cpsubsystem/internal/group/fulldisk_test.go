//go:build linux || darwin

package group

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

// fillDisks makes writes past the first bytes of any file fail, until it is undone.
func fillDisks(t *testing.T, bytes uint64) (undo func()) {
	t.Helper()
	var old syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: old.Max}))
	undo = func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }
	t.Cleanup(undo)
	return undo
}

func TestAFullDiskFailsWritesAndCorruptsNothing(t *testing.T) {
	for name, restart := range map[string]bool{"space returns": false, "all restart": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, true, func(c *cluster) {
				c.writeMany(3, 1<<20)
				undo := fillDisks(c.t, 2<<20)
				_, err := c.try(10*time.Second, 2<<20, c.members)
				require.Error(c.t, err)
				for _, m := range c.members() {
					require.ErrorIs(c.t, m.State().Err, base.ErrUnavailable)
					require.ErrorContains(c.t, m.State().Err, "cannot write to its DataDir")
				}

				all := c.members()
				if restart {
					c.crash(all...)
				}
				if undo(); restart {
					c.bringBack(all)
				}
				c.settle()
				c.requireNothingLost()
			})
		})
	}
}
