package raftrpc

import (
	"bytes"
	"cmp"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// assembly is a request that arrives in chunks.
type assembly struct {
	from base.MemberID
	body []byte
}

func (e *Endpoint) receiveRequest(r transport.Request) error {
	return e.deliver(bytes.Clone(r.Body), r.Responder)
}

// receiveChunk answers the last chunk with Raft's response, and the others with nothing.
func (e *Endpoint) receiveChunk(r transport.Request) error {
	whole, err := e.assemble(r.From, r.Body)
	if whole != nil {
		return e.deliver(whole, r.Responder)
	}
	if err == nil {
		r.Reply()
	}
	return err
}

func (e *Endpoint) assemble(from base.MemberID, chunk []byte) (whole []byte, err error) {
	r := wire.NewReader(chunk)
	offset, last := r.Uint(), r.Bool()
	e.inbound.Lock()
	defer e.inbound.Unlock()
	if offset == 0 {
		e.assembly = assembly{from: from, body: []byte{}}
	}
	if r.Err() != nil || from != e.assembly.from || offset != uint64(len(e.assembly.body)) {
		return nil, wire.ErrMalformed
	}
	if e.assembly.body = append(e.assembly.body, r.Rest()...); last {
		whole, e.assembly = e.assembly.body, assembly{}
	}
	return whole, nil
}

func (e *Endpoint) deliver(body []byte, caller transport.Responder) error {
	to, rpc, err := decodeRequest(body)
	if err != nil {
		return err
	}
	if to.group != e.group || !bytes.Equal(to.to, e.addr) {
		return errNoSuchCopy
	}
	if s, ok := rpc.Command.(*raft.InstallSnapshotRequest); ok && e.copy.Holds(s.LastLogTerm, s.LastLogIndex) {
		// Raft would install it, and so take the machine and the voters back in time.
		caller.Reply(answer{term: e.raft.Load().CurrentTerm(), yes: true}.append(nil))
		return nil
	}
	if vote, ok := rpc.Command.(*raft.RequestVoteRequest); ok && e.isBehind(vote) {
		// Raft refuses a candidate that it does not know as a voter, unless it has no ID.
		// One with a later log may have been promoted since, and be the only one who can win.
		vote.ID = nil
	}
	if to.kind == kindTimeoutNow {
		e.Campaign(0)
		return nil
	}
	return e.enqueue(caller, rpc)
}

func (e *Endpoint) isBehind(candidate *raft.RequestVoteRequest) bool {
	term, index := e.copy.Last()
	return cmp.Or(cmp.Compare(term, candidate.LastLogTerm), cmp.Compare(index, candidate.LastLogIndex)) < 0
}

func (e *Endpoint) enqueue(caller transport.Responder, rpc raft.RPC) error {
	rpc.RespChan = e.responses
	e.inbound.Lock()
	defer e.inbound.Unlock()
	if e.ctx.Err() != nil {
		return errStopped
	}
	select {
	case e.callers <- caller:
		e.requests <- rpc // never fuller than callers
		return nil
	default:
		return errBusy
	}
}

func (e *Endpoint) respond() {
	var buffer []byte
	for {
		select {
		case <-e.ctx.Done():
			return
		case response := <-e.responses:
			caller := <-e.callers
			// A copy whose disk has failed may have forgotten what it would promise.
			if err := cmp.Or(response.Error, e.copy.Err()); err != nil {
				caller.Fail(err)
				continue
			}
			buffer = answerOf(response).append(buffer[:0])
			caller.Reply(buffer)
		}
	}
}

// Campaign has this copy stand for election at once, in a term above after, as if
// its leader had handed over to it. That skips the pre-vote, so the caller must
// know that a majority has lost its leader.
func (e *Endpoint) Campaign(after uint64) {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	r := e.raft.Load()
	if term := r.CurrentTerm(); after > term || r.State() == raft.Candidate {
		// A heartbeat from nobody raises the term. It also makes a follower of a
		// candidate, which would first wait out its timer, even after it has lost.
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: header, Term: max(term+1, after)}
		_ = e.enqueue(transport.Responder{}, raft.RPC{Command: heartbeat})
	}
	_ = e.enqueue(transport.Responder{}, raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: header}})
}
