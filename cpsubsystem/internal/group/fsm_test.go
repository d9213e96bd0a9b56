package group

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/wire"
)

func TestAnEntryAppendedInALaterTermIsVoid(t *testing.T) {
	var l ledger
	applyEntry(&l, &raft.Log{Term: 3, Extensions: tagFor(kindCommand, 3), Data: wire.AppendFixed(nil, 1)})
	applyEntry(&l, &raft.Log{Term: 5, Extensions: tagFor(kindCommand, 3), Data: wire.AppendFixed(nil, 2)})
	require.Equal(t, []uint64{1}, l.read())
}

func FuzzMarker(f *testing.F) {
	f.Add(wire.AppendInt(wire.AppendFixed(nil, 7), 99))
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, data []byte) {
		l := ledger{fence: 5}
		applyEntry(&l, &raft.Log{Term: 1, Extensions: tagFor(kindMarker, 1), Data: data})
		require.GreaterOrEqual(t, int64(l.fence), int64(5))
		require.Empty(t, l.numbers)
	})
}

func FuzzNote(f *testing.F) {
	f.Add([]byte(`{"group":1,"seat":"b","leads":2,"voters":["a","b"],"released":[1]}`))
	f.Add([]byte(`{"group":1,"seat":"b","orphan":{"term":1,"index":2},"resigned":true}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		c := takeCensus([]membership.Member{{ID: 1, Note: []byte(`{"group":1,"seat":"a"}`)}, {ID: 2, Note: encoded}})
		voters := []seat{"a", "b"}
		groupToJoin(c[0], c, 0)
		should, _ := shouldCampaign(c[0], c, voters)
		require.False(t, should)
		require.NotEqual(t, change{dismiss, "a"}, roster{leader: c[0], census: c, voters: voters}.next())
	})
}
