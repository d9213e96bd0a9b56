package grid_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestABlankJoinDoesNotMakeEachInstanceAGridOfItsOwn(t *testing.T) {
	for _, join := range [][]string{{""}, {" , ", "\r\n"}} {
		_, err := grid.Start(inMemory(t.Context()), grid.Config{Addr: "127.0.0.1", Join: join})
		assert.ErrorContains(t, err, "Config.Join: it is given, but blank", join)
	}
}

func TestAByteOrderMarkIsNoPartOfTheSecret(t *testing.T) {
	secrets := []string{testSecret, "\ufeff" + testSecret + "\r\n"}
	inCluster(t, 2, func(t *testing.T, c *gridtest.Cluster) {
		assert.Equal(t, 2, c.Node(0).Stats().Members)
	}, func(cfg *grid.Config) { cfg.Secret, secrets = secrets[0], secrets[1:] })
}

func TestAMemberThatCannotJoinLogsWhyUntilItHas(t *testing.T) {
	var log logBuffer
	warnings := func() int { return strings.Count(log.String(), "has not joined a grid") }
	inCluster(t, 3, func(t *testing.T, c *gridtest.Cluster) {
		for i := range 3 {
			c.Crash(i)
		}
		c.Restart(0)
		c.Restart(1)
		time.Sleep(10 * time.Second)
		assert.Equal(t, 2, warnings(), "one from each")
		assert.Contains(t, log.String(), "2 of the 3 members that a new grid needs have met")
		time.Sleep(time.Minute)
		assert.Equal(t, 4, warnings())

		c.Restart(2)
		c.WaitSafe()
		time.Sleep(2 * time.Minute)
		assert.Equal(t, 4, warnings())
	}, func(cfg *grid.Config) { cfg.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
}
