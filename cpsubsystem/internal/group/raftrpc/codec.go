package raftrpc

import (
	"bytes"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/wire"
)

type kind byte

const (
	kindAppend kind = iota
	kindVote
	kindPreVote
	kindTimeoutNow
	kindSnapshot
)

// envelope starts every request.
type envelope struct {
	kind     kind
	group    uint64
	to, from []byte
}

func appendEnvelope(b []byte, k kind, group uint64, to, from raft.ServerID) []byte {
	b = wire.AppendFixed(append(b, byte(k)), group)
	return wire.AppendBytes(wire.AppendBytes(b, to), from)
}

func appendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = wire.AppendUint(b, v)
	}
	return b
}

func appendEntries(b []byte, req *raft.AppendEntriesRequest) []byte {
	b = appendUints(b, req.Term, req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex, uint64(len(req.Entries)))
	for _, entry := range req.Entries {
		b = wire.AppendUint(append(b, byte(entry.Type)), entry.Term)
		b = wire.AppendBytes(wire.AppendBytes(b, entry.Extensions), entry.Data)
	}
	return b
}

func appendSnapshot(b []byte, req *raft.InstallSnapshotRequest) []byte {
	b = appendUints(b, req.Term, req.LastLogIndex, req.LastLogTerm, req.ConfigurationIndex)
	return wire.AppendBytes(b, req.Configuration)
}

// decodeRequest returns what Raft is to handle, which points into b.
func decodeRequest(b []byte) (envelope, raft.RPC, error) {
	r := wire.NewReader(b)
	e := envelope{kind: kind(r.Byte()), group: r.Fixed(), to: r.Bytes(), from: r.Bytes()}
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: e.from, Addr: e.from}
	var rpc raft.RPC
	switch e.kind {
	case kindAppend:
		rpc.Command = readEntries(&r, header)
	case kindVote:
		rpc.Command = &raft.RequestVoteRequest{
			RPCHeader: header, Term: r.Uint(), LastLogIndex: r.Uint(), LastLogTerm: r.Uint(), LeadershipTransfer: r.Bool(),
		}
	case kindPreVote:
		rpc.Command = &raft.RequestPreVoteRequest{RPCHeader: header, Term: r.Uint(), LastLogIndex: r.Uint(), LastLogTerm: r.Uint()}
	case kindTimeoutNow: // the envelope says it all
	case kindSnapshot:
		req := &raft.InstallSnapshotRequest{
			RPCHeader: header, SnapshotVersion: raft.SnapshotVersionMax, Term: r.Uint(),
			LastLogIndex: r.Uint(), LastLogTerm: r.Uint(), ConfigurationIndex: r.Uint(), Configuration: r.Bytes(),
		}
		checkConfig(&r, req.Configuration)
		req.Size = int64(r.Len())
		rpc.Command, rpc.Reader = req, bytes.NewReader(r.Rest())
	default:
		r.Fail()
	}
	return e, rpc, r.End()
}

func readEntries(r *wire.Reader, header raft.RPCHeader) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{
		RPCHeader: header, Term: r.Uint(), PrevLogEntry: r.Uint(), PrevLogTerm: r.Uint(), LeaderCommitIndex: r.Uint(),
	}
	count := r.Count()
	if count > MaxAppendEntries {
		r.Fail()
		return req
	}
	entries := make([]raft.Log, count)
	req.Entries = make([]*raft.Log, count)
	for i := range entries {
		entries[i] = raft.Log{
			Index: req.PrevLogEntry + uint64(i) + 1,
			Type:  raft.LogType(r.Byte()), Term: r.Uint(), Extensions: r.Bytes(), Data: r.Bytes(),
		}
		req.Entries[i] = &entries[i]
		// Raft panics on a type or a configuration that it cannot read.
		if t := entries[i].Type; t == raft.LogConfiguration {
			checkConfig(r, entries[i].Data)
		} else if t != raft.LogCommand && t != raft.LogNoop {
			r.Fail()
		}
	}
	// Raft would commit up to its own last entry, which may be a deposed leader's.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(count))
	return req
}

func checkConfig(r *wire.Reader, b []byte) {
	if _, err := store.DecodeConfig(b); err != nil {
		r.Fail()
	}
}

// answer has the fields of all of Raft's responses.
type answer struct {
	term, lastLog uint64
	yes           bool
	noBackoff     bool
}

func answerOf(response raft.RPCResponse) answer {
	switch r := response.Response.(type) {
	case *raft.AppendEntriesResponse:
		return answer{term: r.Term, lastLog: r.LastLog, yes: r.Success, noBackoff: r.NoRetryBackoff}
	case *raft.RequestVoteResponse:
		return answer{term: r.Term, yes: r.Granted}
	case *raft.RequestPreVoteResponse:
		return answer{term: r.Term, yes: r.Granted}
	case *raft.InstallSnapshotResponse:
		return answer{term: r.Term, yes: r.Success}
	default:
		return answer{}
	}
}

func (a answer) append(b []byte) []byte {
	return wire.AppendBool(wire.AppendBool(appendUints(b, a.term, a.lastLog), a.yes), a.noBackoff)
}

func decodeAnswer(b []byte) (answer, error) {
	r := wire.NewReader(b)
	a := answer{term: r.Uint(), lastLog: r.Uint(), yes: r.Bool(), noBackoff: r.Bool()}
	return a, r.End()
}
