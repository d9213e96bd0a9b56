package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
)

func TestMain(m *testing.M) {
	if os.Getenv(addrVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestTheSaleIsRightThoughTheLeaderIsKilled(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out, true))
	t.Log(out.String())
	assert.Equal(t, 3, strings.Count(out.String(), " sold\n"), "the hall is drawn at each stage")
}

func TestTheChecksCatchAWrongSale(t *testing.T) {
	_, err := hallOf([]grid.Hold{{Holder: "a", Keys: []string{"A1", "A2"}}, {Holder: "b", Keys: []string{"A2"}}})
	require.ErrorContains(t, err, "A2 is held twice")

	told := Hall{"Q30": {Holder: "a"}}
	require.ErrorContains(t, Hall{}.agreesWith(told), "Q30")
	require.ErrorContains(t, told.agreesWith(Hall{}), "Q30")
}
