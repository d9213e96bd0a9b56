package filbert_test

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestApplicationsLinkNoOperatorsLibraries(t *testing.T) {
	heavy := regexp.MustCompile(`(?m)^(database/sql|.*(prometheus|sqlite|pgx|chromedp|kong|testscript)).*$`)
	linked := func(pkg string) []string {
		listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		return heavy.FindAllString(string(listing), -1)
	}
	assert.Empty(t, linked("./grid"))
	assert.Subset(t, linked("./cmd/filbert"), []string{"github.com/alecthomas/kong", "github.com/prometheus/client_golang/prometheus"})
}
