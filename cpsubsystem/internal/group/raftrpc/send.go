package raftrpc

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// MaxAppendEntries bounds the entries in one request.
const MaxAppendEntries = 64

const (
	chunkBytes    = 1 << 20 // of a snapshot, or of the entries after a request's first
	retryInterval = 20 * time.Millisecond
)

var (
	errNoRoute  = errors.New("no member in view has that seat")
	errTooEarly = errors.New("the follower's dismissal is not committed yet")
)

// call is one request and the wait for its answer.
type call struct {
	body   []byte
	answer answer
	done   chan error
}

func (c *call) Complete(b []byte, err error) {
	if err == nil {
		c.answer, err = decodeAnswer(b)
	}
	c.done <- err
}

func (e *Endpoint) peer(to raft.ServerID) (*transport.Peer, error) {
	if err := e.copy.Err(); err != nil {
		return nil, err
	}
	if member, found := (*e.routes.Load())[to]; found {
		return e.port.transport.Peer(member), nil
	}
	return nil, errNoRoute
}

// ask does not wait for room on the link, as users' calls do.
func (e *Endpoint) ask(to raft.ServerID, k kind, encode func([]byte) []byte) (answer, error) {
	peer, err := e.peer(to)
	if err != nil {
		return answer{}, err
	}
	c, pooled := e.calls.Get().(*call)
	if !pooled {
		c = &call{done: make(chan error, 1)}
	}
	c.body = encode(appendEnvelope(c.body[:0], k, e.group, to, e.seat))
	if err = peer.Go(methodRequest, c, c.body); err == nil {
		select {
		case err = <-c.done:
		case <-e.ctx.Done():
			return answer{}, errStopped
		}
	}
	defer e.calls.Put(c)
	return c.answer, err
}

// insist repeats try until the follower answers or is this leader's no more.
// Told of each failure, Raft would make a returning follower wait up to 10 s.
func (e *Endpoint) insist(to raft.ServerID, term uint64, try func() (answer, error)) (answer, error) {
	if e.raft.Load() == nil {
		return answer{}, errStopped // not serving yet
	}
	for {
		a, err := try()
		if err == nil || !e.leads(term) || !e.serves(to) && !errors.Is(err, errTooEarly) || !e.pause(retryInterval) {
			return a, err
		}
	}
}

func (e *Endpoint) leads(term uint64) bool {
	r := e.raft.Load()
	return r.State() == raft.Leader && r.CurrentTerm() == term
}

func (e *Endpoint) serves(follower raft.ServerID) bool {
	return has(e.raft.Load().GetConfiguration().Configuration(), follower)
}

func has(config raft.Configuration, seat raft.ServerID) bool {
	return slices.ContainsFunc(config.Servers, func(s raft.Server) bool { return s.ID == seat })
}

// dismissesEarly reports whether entries would tell a follower of its removal
// before that is committed. If it alone knew when the leader crashed, it would
// not stand, nor vote for the shorter logs of those who still need its vote.
func (e *Endpoint) dismissesEarly(to raft.ServerID, entries []*raft.Log) bool {
	r := e.raft.Load()
	return slices.ContainsFunc(entries, func(entry *raft.Log) bool {
		if entry.Type != raft.LogConfiguration || entry.Index <= r.CommitIndex() {
			return false
		}
		// An older configuration may lack a follower that was added since.
		return (entry.Index == r.LastIndex() || !e.serves(to)) && !has(raft.DecodeConfiguration(entry.Data), to)
	})
}

func (e *Endpoint) pause(d time.Duration) (running bool) {
	select {
	case <-time.After(d):
		return true
	case <-e.ctx.Done():
		return false
	}
}

// AppendEntries is part of raft.Transport.
func (e *Endpoint) AppendEntries(
	to raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	// Raft counts entries, not bytes. It goes on after the last one left in req.
	req.Entries = withinChunk(req.Entries)
	if e.commitsOnArrival(to, req) {
		req.LeaderCommitIndex = req.PrevLogEntry + uint64(len(req.Entries))
	}
	a, err := e.insist(to, req.Term, func() (answer, error) {
		if e.dismissesEarly(to, req.Entries) {
			return answer{}, errTooEarly
		}
		return e.ask(to, kindAppend, func(b []byte) []byte { return appendEntries(b, req) })
	})
	if err != nil {
		return err
	}
	*resp = raft.AppendEntriesResponse{Term: a.term, LastLog: a.lastLog, Success: a.yes, NoRetryBackoff: a.noBackoff}
	var match uint64
	if a.yes {
		match = req.PrevLogEntry + uint64(len(req.Entries))
	}
	e.followers.heard(to, req.Term, match)
	return nil
}

// commitsOnArrival reports whether the leader and this follower make a majority
// for the last entry. It is then committed the moment that the follower has stored
// it, so the follower may apply it a round trip before the leader could tell it to.
func (e *Endpoint) commitsOnArrival(to raft.ServerID, req *raft.AppendEntriesRequest) bool {
	r := e.raft.Load()
	if len(req.Entries) == 0 || r == nil {
		return false
	}
	// Only an entry of the leader's own term is committed by counting copies. And
	// Raft starts to send a configuration before it reports it as the latest.
	if last := req.Entries[len(req.Entries)-1]; last.Term != req.Term || last.Type != raft.LogCommand {
		return false
	}
	voters, pair := 0, 0
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters++
			if server.ID == to || server.ID == e.seat {
				pair++
			}
		}
	}
	// A deposed leader may have been sent its successor's configuration.
	return pair > voters/2 && r.CurrentTerm() == req.Term
}

func withinChunk(entries []*raft.Log) []*raft.Log {
	size := 0
	for i, entry := range entries {
		if size += len(entry.Data); i > 0 && size > chunkBytes {
			return entries[:i]
		}
	}
	return entries
}

// InstallSnapshot is part of raft.Transport.
func (e *Endpoint) InstallSnapshot(
	to raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, state io.Reader,
) error {
	body := bytes.NewBuffer(appendSnapshot(appendEnvelope(nil, kindSnapshot, e.group, to, e.seat), req))
	if _, err := io.Copy(body, state); err != nil {
		return err
	}
	a, err := e.insist(to, req.Term, func() (answer, error) { return e.askInChunks(to, body.Bytes()) })
	*resp = raft.InstallSnapshotResponse{Term: a.term, Success: a.yes}
	return err
}

func (e *Endpoint) askInChunks(to raft.ServerID, body []byte) (answer, error) {
	peer, err := e.peer(to)
	if err != nil {
		return answer{}, err
	}
	var reply []byte
	for offset := 0; offset < len(body); offset += chunkBytes {
		end := min(offset+chunkBytes, len(body))
		head := wire.AppendBool(wire.AppendUint(nil, uint64(offset)), end == len(body))
		if reply, err = peer.CallBulk(e.ctx, methodChunk, head, body[offset:end]); err != nil {
			return answer{}, err
		}
	}
	return decodeAnswer(reply)
}

// RequestVote is part of raft.Transport.
func (e *Endpoint) RequestVote(
	to raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	a, err := e.ask(to, kindVote, func(b []byte) []byte {
		return wire.AppendBool(appendUints(b, req.Term, req.LastLogIndex, req.LastLogTerm), req.LeadershipTransfer)
	})
	*resp = raft.RequestVoteResponse{Term: a.term, Granted: a.yes}
	return err
}

// RequestPreVote is raft.WithPreVote, without which Raft switches pre-votes off.
func (e *Endpoint) RequestPreVote(
	to raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	a, err := e.ask(to, kindPreVote, func(b []byte) []byte {
		return appendUints(b, req.Term, req.LastLogIndex, req.LastLogTerm)
	})
	*resp = raft.RequestPreVoteResponse{Term: a.term, Granted: a.yes}
	return err
}

// TimeoutNow is part of raft.Transport. It does not wait for an answer.
func (e *Endpoint) TimeoutNow(to raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	peer, err := e.peer(to)
	if err != nil {
		return err
	}
	return peer.Send(methodRequest, appendEnvelope(nil, kindTimeoutNow, e.group, to, e.seat))
}
