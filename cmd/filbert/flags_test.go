package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/grid"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]size{"512": 512, "512MiB": 512 << 20, " 1.5 gb ": 1.5e9, "2Gi": 2 << 30, "100 B": 100} {
		var got size
		require.NoError(t, got.UnmarshalText([]byte(text)))
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1GiB", "GiB", "1PiB", "1gig", "NaN", "1e30"} {
		assert.ErrorContains(t, new(size).UnmarshalText([]byte(text)), "not a size", text)
	}
	assert.Equal(t, "1.5 GiB", size(3<<29).String())
}

func TestMapSettingsAddUp(t *testing.T) {
	var got mapSettings
	require.NoError(t, got.UnmarshalText([]byte("a, ttl = 1m, max-idle=1s; b,codec=json;")))
	require.NoError(t, got.UnmarshalText([]byte("a,max-entries=5,min-members=2")))
	assert.Equal(t, mapSettings{
		"a": {TTL: time.Minute, MaxIdle: time.Second, MaxEntries: 5, MinMembers: 2}, "b": {Codec: grid.JSON()},
	}, got)
}

func FuzzFlags(f *testing.F) {
	f.Add("1.5GiB")
	f.Add("a,ttl=1m;b,codec=json")
	f.Fuzz(func(t *testing.T, text string) {
		var s size
		if s.UnmarshalText([]byte(text)) == nil {
			require.Positive(t, s)
			require.NotEmpty(t, s.String())
		}
		_ = new(mapSettings).UnmarshalText([]byte(text))
	})
}
