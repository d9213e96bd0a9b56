package main

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFormReachesALiveInstance(t *testing.T) {
	f, _ := mustStart(t, emptyDatabase(t, "sqlite"))
	require.NoError(t, f.processes[0].Process.Kill())
	for range 30 { // each goes first to a random instance
		request, err := http.NewRequest(http.MethodPost, "http://boxoffice/pick", strings.NewReader("seats=Z99"))
		require.NoError(t, err)
		request.GetBody = nil // as in a request that a server has received
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := f.RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusBadRequest, response.StatusCode, "the instance has read the seat's name")
	}
}

func TestTheDatabaseIsInNoInstancesArguments(t *testing.T) {
	database := emptyDatabase(t, "sqlite")
	f, _ := mustStart(t, database)
	assert.NotContains(t, f.processes[0].Args, database)
	assert.FileExists(t, database)
}

func TestBadFlagsNameTheirCause(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	for flags, cause := range map[string]string{
		"-hold 0":                               "-hold must be",
		"-join 127.0.0.1:1":                     "-join needs -grid",
		"-join 127.0.0.1:1, 127.0.0.1:2":        "without spaces",
		"-db missing/sales.db":                  "opening the database",
		"-db postgre://ann:sesame@localhost/db": "must start with postgres://",
		"-db postgres://ann:sesame@:port/db":    "opening the database",
	} {
		command := exec.CommandContext(t.Context(), self, strings.Fields("-http 127.0.0.1:0 "+flags)...)
		command.Dir = t.TempDir()
		output, err := command.CombinedOutput()
		assert.Error(t, err, flags)
		assert.Contains(t, string(output), cause)
		assert.NotContains(t, string(output), "sesame")
	}
}
