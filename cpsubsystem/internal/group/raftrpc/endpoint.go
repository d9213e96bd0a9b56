package raftrpc

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	methodRequest = transport.GroupMethods + iota
	methodChunk
	// FreeMethods is the first of transport.GroupMethods that this package leaves to others.
	FreeMethods
)

// Each peer has two requests open at most, so this many mean that Raft is stuck.
const maxOpenRequests = 128

var (
	errNoSuchCopy = errors.New("the member keeps no such copy")
	errBusy       = errors.New("too many requests are waiting for Raft")
	errStopped    = errors.New("the copy has stopped")
)

// Port hands the requests that reach a member to its current Endpoint.
type Port struct {
	transport *transport.Transport
	current   atomic.Pointer[Endpoint]
}

// NewPort registers with the transport.
func NewPort(t *transport.Transport) *Port {
	p := &Port{transport: t}
	for method, receive := range map[transport.Method]func(*Endpoint, transport.Request) error{
		methodRequest: (*Endpoint).receiveRequest,
		methodChunk:   (*Endpoint).receiveChunk,
	} {
		t.Handle(method, func(r transport.Request) {
			err := errNoSuchCopy
			if e := p.current.Load(); e != nil {
				err = receive(e, r)
			}
			if err != nil {
				r.Fail(err)
			}
		})
	}
	return p
}

// Endpoint is the raft.Transport of one copy. A Raft address is a seat.
type Endpoint struct {
	port   *Port
	copy   *store.Copy
	group  uint64
	seat   raft.ServerID
	addr   []byte
	raft   atomic.Pointer[raft.Raft]
	routes atomic.Pointer[map[raft.ServerID]base.MemberID]
	calls  sync.Pool // of *call

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// Raft answers in the order asked, so the nth response is for the nth caller.
	requests  chan raft.RPC
	callers   chan transport.Responder
	responses chan raft.RPCResponse

	inbound  sync.Mutex // orders requests and callers alike, and guards assembly
	assembly assembly

	followers followers
}

// Open makes the endpoint for c. It answers once it is told its Raft.
func (p *Port) Open(c *store.Copy) *Endpoint {
	identity := c.Identity()
	e := &Endpoint{
		port: p, copy: c, group: identity.Group, seat: identity.Seat, addr: []byte(identity.Seat),
		requests:  make(chan raft.RPC, maxOpenRequests),
		callers:   make(chan transport.Responder, maxOpenRequests),
		responses: make(chan raft.RPCResponse, maxOpenRequests),
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.Route(nil)
	return e
}

// Serve starts to pass requests to r, which was made with this endpoint.
func (e *Endpoint) Serve(r *raft.Raft) {
	e.raft.Store(r)
	e.running.Go(e.respond)
	e.port.current.Store(e)
}

// Route says which member has which seat. It keeps routes.
func (e *Endpoint) Route(routes map[raft.ServerID]base.MemberID) { e.routes.Store(&routes) }

// Stop fails every call in both directions. Raft's Shutdown waits for its
// calls, so this comes first.
func (e *Endpoint) Stop() {
	e.port.current.CompareAndSwap(e, nil)
	e.inbound.Lock()
	e.cancel()
	e.inbound.Unlock()
	e.running.Wait()
	for len(e.callers) > 0 {
		(<-e.callers).Fail(errStopped)
	}
}

// Consumer is part of raft.Transport.
func (e *Endpoint) Consumer() <-chan raft.RPC { return e.requests }

// LocalAddr is part of raft.Transport.
func (e *Endpoint) LocalAddr() raft.ServerAddress { return raft.ServerAddress(e.seat) }

// EncodePeer is part of raft.Transport.
func (e *Endpoint) EncodePeer(id raft.ServerID, addr raft.ServerAddress) []byte {
	if id == e.seat {
		return e.addr
	}
	return []byte(addr)
}

// DecodePeer is part of raft.Transport.
func (e *Endpoint) DecodePeer(b []byte) raft.ServerAddress { return raft.ServerAddress(b) }

// SetHeartbeatHandler declines Raft's fast path, which changes the term beside
// the main loop and can make logs diverge.
func (e *Endpoint) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines to pipeline, which can deadlock.
func (e *Endpoint) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}
