package gridprom_test

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
	"github.com/filbertgrid/filbert/grid/gridprom"
	"github.com/filbertgrid/filbert/grid/gridtest"
)

func TestMetricsFollowTheMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := gridtest.New(t, 1).Node(0)
		collector := gridprom.NewCollector(node)
		registry := prometheus.NewPedanticRegistry()
		require.NoError(t, registry.Register(collector))
		series := testutil.CollectAndCount(collector)

		require.NoError(t, node.Map("seats").Put(t.Context(), "7", "ann"))
		_, err := node.FencedLock("seat:7").Lock(t.Context())
		require.NoError(t, err)
		require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP filbert_cp_leases Leases held through this member.
# TYPE filbert_cp_leases gauge
filbert_cp_leases 1
# HELP filbert_map_entries Entries kept on this member.
# TYPE filbert_map_entries gauge
filbert_map_entries{role="backup"} 0
filbert_map_entries{role="primary"} 1
# HELP filbert_map_puts_total Writes served as primary.
# TYPE filbert_map_puts_total counter
filbert_map_puts_total 1
`), "filbert_cp_leases", "filbert_map_entries", "filbert_map_puts_total"))
		require.Equal(t, series, testutil.CollectAndCount(collector), "users' names make no series")
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		require.Empty(t, problems)

		for _, ready := range []string{"1", "0"} {
			require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP filbert_ready 1 if this member has joined and knows a CP leader.
# TYPE filbert_ready gauge
filbert_ready `+ready+"\n"), "filbert_ready"))
			require.NoError(t, node.Close())
		}
	})
}

func TestEveryFigureOfStatsHasASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		figures := 0
		for field := range reflect.TypeFor[grid.Stats]().Fields() {
			if strings.HasSuffix(field.Type.Name(), "Stats") {
				figures += field.Type.NumField()
			} else {
				figures++
			}
		}
		const ready = 1
		require.Equal(t, figures+ready, testutil.CollectAndCount(gridprom.NewCollector(gridtest.New(t, 1).Node(0))))
	})
}

func TestOnlyTheMembersThatFormedTheGridSayWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, c := time.Now(), gridtest.New(t, 3)
		time.Sleep(time.Minute)
		c.Add()
		c.WaitSafe()
		founded := c.Node(0).Stats().Founded
		require.WithinDuration(t, began, founded, 5*time.Second)
		for member, want := range []int64{founded.Unix(), founded.Unix(), founded.Unix(), 0} {
			require.NoError(t, testutil.CollectAndCompare(gridprom.NewCollector(c.Node(member)), strings.NewReader(fmt.Sprintf(`
# HELP filbert_founded_timestamp_seconds When this member helped to form a new grid; 0 if it joined a running one.
# TYPE filbert_founded_timestamp_seconds gauge
filbert_founded_timestamp_seconds %d
`, want)), "filbert_founded_timestamp_seconds"))
		}
	})
}

func TestEveryMetricThatTheAlertsNameIsExported(t *testing.T) {
	rules, err := os.ReadFile("../../deploy/alerts.yaml")
	require.NoError(t, err)
	names := regexp.MustCompile(`filbert_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, names)
	synctest.Test(t, func(t *testing.T) {
		collector := gridprom.NewCollector(gridtest.New(t, 1).Node(0))
		for _, name := range names {
			require.NotZero(t, testutil.CollectAndCount(collector, name), name)
		}
	})
}
