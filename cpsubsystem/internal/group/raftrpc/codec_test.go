package raftrpc

import (
	"io"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/wire"
)

var config = raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}})

func encodedAppend(entries ...*raft.Log) []byte {
	return appendEntries(appendEnvelope(nil, kindAppend, 7, "b", "a"), &raft.AppendEntriesRequest{
		Term: 3, PrevLogEntry: 10, PrevLogTerm: 2, LeaderCommitIndex: 99, Entries: entries,
	})
}

func encodedSnapshot() []byte {
	req := &raft.InstallSnapshotRequest{Term: 3, LastLogIndex: 9, LastLogTerm: 2, ConfigurationIndex: 1, Configuration: config}
	return append(appendSnapshot(appendEnvelope(nil, kindSnapshot, 7, "b", "a"), req), "state"...)
}

func TestAnAppendArrivesAsSentButCommitsOnlyWhatItCovers(t *testing.T) {
	entry := &raft.Log{Index: 11, Term: 3, Data: []byte("data"), Extensions: []byte("tag")}
	to, rpc, err := decodeRequest(encodedAppend(entry))
	require.NoError(t, err)
	require.Equal(t, envelope{kindAppend, 7, []byte("b"), []byte("a")}, to)
	require.Equal(t, &raft.AppendEntriesRequest{
		ProtocolVersion: raft.ProtocolVersionMax, ID: to.from, Addr: to.from,
		Term: 3, PrevLogEntry: 10, PrevLogTerm: 2, LeaderCommitIndex: 11, Entries: []*raft.Log{entry},
	}, rpc.Command)
}

func TestEntriesThatRaftWouldPanicOnAreRefused(t *testing.T) {
	for _, entry := range []*raft.Log{{Type: 77}, {Type: raft.LogConfiguration, Data: []byte{0xc1}}} {
		_, _, err := decodeRequest(encodedAppend(entry))
		require.ErrorIs(t, err, wire.ErrMalformed)
	}
}

func TestARequestHasOneEntryOrFitsAChunk(t *testing.T) {
	large, half := &raft.Log{Data: make([]byte, 2*chunkBytes)}, &raft.Log{Data: make([]byte, chunkBytes/2)}
	require.Len(t, withinChunk([]*raft.Log{large, half}), 1)
	require.Len(t, withinChunk([]*raft.Log{half, half, half}), 2)
}

func chunk(offset int, last bool, data string) []byte {
	return append(wire.AppendBool(wire.AppendUint(nil, uint64(offset)), last), data...)
}

func TestChunksOfTwoSendersAreNeverMixed(t *testing.T) {
	var e Endpoint
	_, err := e.assemble(1, chunk(0, false, "ab"))
	require.NoError(t, err)
	_, err = e.assemble(2, chunk(0, false, "xy"))
	require.NoError(t, err)
	_, err = e.assemble(1, chunk(2, true, "c"))
	require.Error(t, err)
	whole, err := e.assemble(2, chunk(2, true, "z"))
	require.NoError(t, err)
	require.Equal(t, "xyz", string(whole))
}

func FuzzRequest(f *testing.F) {
	f.Add(encodedAppend(&raft.Log{Data: []byte("x")}, &raft.Log{Type: raft.LogConfiguration, Data: config}))
	f.Add(encodedSnapshot())
	f.Add(appendUints(appendEnvelope(nil, kindVote, 7, "b", "a"), 3, 9, 2, 1))
	f.Add(appendUints(appendEnvelope(nil, kindPreVote, 7, "b", "a"), 3, 9, 2))
	f.Fuzz(func(t *testing.T, b []byte) {
		_, rpc, err := decodeRequest(b)
		if err != nil {
			return
		}
		switch req := rpc.Command.(type) {
		case *raft.AppendEntriesRequest:
			_, again, err := decodeRequest(appendEntries(appendEnvelope(nil, kindAppend, 0, "", raft.ServerID(req.ID)), req))
			require.NoError(t, err)
			require.Equal(t, rpc, again)
		case *raft.InstallSnapshotRequest:
			state, _ := io.ReadAll(rpc.Reader)
			require.Len(t, state, int(req.Size))
			raft.DecodeConfiguration(req.Configuration)
		}
	})
}

func FuzzAnswerAndChunk(f *testing.F) {
	f.Add(answer{term: 3, lastLog: 9, yes: true}.append(nil))
	f.Add(chunk(0, true, "whole"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if a, err := decodeAnswer(b); err == nil {
			again, err := decodeAnswer(a.append(nil))
			require.NoError(t, err)
			require.Equal(t, a, again)
		}
		whole, _ := new(Endpoint).assemble(1, b)
		require.LessOrEqual(t, len(whole), len(b))
	})
}
