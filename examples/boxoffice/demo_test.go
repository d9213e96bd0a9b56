package main

import (
	"net/http"
	"strings"
	"testing"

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
