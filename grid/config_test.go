package grid_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestAPrintedConfigShowsAllButTheSecret(t *testing.T) {
	cfg := grid.Config{Name: "shop", Secret: testSecret}
	for _, value := range []any{cfg, &cfg, []grid.Config{cfg}, struct{ Grid grid.Config }{cfg}} {
		var text, asJSON strings.Builder
		slog.New(slog.NewTextHandler(&text, nil)).Info("starting", "config", value)
		slog.New(slog.NewJSONHandler(&asJSON, nil)).Info("starting", "config", value)
		printed := []string{text.String(), asJSON.String()}
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
			printed = append(printed, fmt.Sprintf(verb, value))
		}
		for _, line := range printed {
			assert.NotContains(t, line, testSecret)
			assert.Contains(t, line, "shop")
		}
	}
	assert.Contains(t, fmt.Sprintf("%#v", cfg), `grid.Config{Addr:""`)
	assert.Contains(t, fmt.Sprintf("%+v", grid.Config{}), "Secret: ", "one that is not set shows as that")
}

func TestAConfigIsReadFromJSONButAHiddenSecretIsRefused(t *testing.T) {
	var cfg grid.Config
	require.NoError(t, json.Unmarshal([]byte(`{"Secret": "`+testSecret+`"}`), &cfg))
	require.Equal(t, testSecret, cfg.Secret)
	written, err := json.Marshal(cfg)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(written, &cfg))
	_, err = grid.Start(t.Context(), cfg)
	assert.ErrorContains(t, err, "Config.Secret")
}

func TestAPrintedNodeDoesNotShowTheSecret(t *testing.T) {
	node, err := grid.Start(t.Context(), grid.Config{Secret: testSecret})
	require.NoError(t, err)
	require.NoError(t, node.Close())
	for _, value := range []any{node, node.Map("m"), node.Holds("h"), node.FencedLock("l")} {
		for _, verb := range []string{"%+v", "%#v", "%s", "%q"} {
			assert.NotContains(t, fmt.Sprintf(verb, value), testSecret, "%s of %T", verb, value)
		}
	}
}
