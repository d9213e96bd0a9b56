package grid_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// inCluster runs test in a synctest bubble, which also fails it if a goroutine is left.
func inCluster(t *testing.T, members int, test func(*testing.T, *gridtest.Cluster), configure ...func(*grid.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, gridtest.New(t, members, configure...)) })
}

func eventually(t *testing.T, within time.Duration, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(min(within/100, 10*time.Millisecond)) {
		require.False(t, time.Now().After(deadline), "still not so after %v", within)
	}
}
