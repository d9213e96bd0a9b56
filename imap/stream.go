package imap

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	batchBytes     = 512 << 10 // a batch takes no more messages beyond this
	copyBacklog    = 128 << 10 // copies wait while more is queued, so that writes need not
	maxBacklog     = 16 << 20  // writes wait while more is queued
	batchHeadBytes = 8         // its number
)

// streams are this member's streams, one to each member that follows it.
type streams struct {
	transport *transport.Transport
	batches   atomic.Uint64 // numbers the batches of all of them
	all       atomic.Pointer[[]*stream]
	mu        sync.Mutex // for changing all
}

func (ss *streams) list() []*stream {
	if all := ss.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (ss *streams) to(id base.MemberID) *stream {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	all := ss.list()
	if i := slices.IndexFunc(all, func(s *stream) bool { return s.to == id }); i >= 0 {
		return all[i]
	}
	s := &stream{to: id, peer: ss.transport.Peer(id), batches: &ss.batches}
	all = append(slices.Clip(all), s)
	ss.all.Store(&all)
	return s
}

// keep forgets the streams to all but these members, with what they had queued.
func (ss *streams) keep(members []base.MemberID) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var all []*stream
	for _, s := range ss.list() {
		if slices.Contains(members, s.to) {
			all = append(all, s)
		} else {
			s.abandon()
		}
	}
	ss.all.Store(&all)
}

// flush sends what is queued. It takes no replica's lock.
func (ss *streams) flush() {
	for _, s := range ss.list() {
		if s.sendable.Load() {
			s.flush()
		}
	}
}

// handingOver reports whether one of these members has yet to answer a hand-over.
func (ss *streams) handingOver(members []base.MemberID) bool {
	return slices.ContainsFunc(ss.list(), func(s *stream) bool {
		return s.handOvers.Load() > 0 && slices.Contains(members, s.to)
	})
}

// stream carries the messages of all partitions to one member, once each and in
// order. One batch is under way at a time, and is repeated until it is answered;
// what queues meanwhile makes the next, so a lone write never waits for company.
type stream struct {
	to      base.MemberID
	peer    *transport.Peer
	batches *atomic.Uint64

	sendable  atomic.Bool // something is queued, and nothing is under way
	backlog   atomic.Int64
	handOvers atomic.Int32
	full      atomic.Bool // the member is well past its MaxBytes

	mu     sync.Mutex
	queue  []*batch
	flying bool
	spare  *batch
}

type batch struct {
	data     []byte
	receipts []receipt
	answers  []earlyAnswer
	number   uint64 // set when it is first sent, after which it must stay as it is
}

// receipt says whom to tell when a message has been answered.
type receipt struct {
	replica  *replica
	follower *follower
	kind     message
	seq      uint64
}

func (s *stream) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.queue {
		b.sendAnswers()
	}
}

func (s *stream) congested() bool { return s.backlog.Load() > maxBacklog }

// open locks the stream and returns the bytes to append messages to, until close.
func (s *stream) open() []byte {
	s.mu.Lock()
	if n := len(s.queue); n == 0 || s.queue[n-1].number != 0 || len(s.queue[n-1].data) > batchBytes {
		b := s.spare
		if s.spare = nil; b == nil {
			b = &batch{data: make([]byte, batchHeadBytes, 1024)}
		}
		s.queue = append(s.queue, b)
	}
	return s.queue[len(s.queue)-1].data
}

func (s *stream) close(data []byte, r receipt) {
	b := s.queue[len(s.queue)-1]
	s.backlog.Add(int64(len(data) - len(b.data)))
	if b.data = data; r.replica != nil {
		b.receipts, r.follower.latest = append(b.receipts, r), b
	}
	if !s.flying && !s.sendable.Load() {
		s.sendable.Store(true)
	}
	s.mu.Unlock()
}

// probe asks a member that was full whether it still is.
func (s *stream) probe() {
	if s.full.Load() {
		s.close(s.open(), receipt{})
	}
}

func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flying || len(s.queue) == 0 {
		return
	}
	b := s.queue[0]
	if b.number == 0 {
		b.number = s.batches.Add(1)
		binary.LittleEndian.PutUint64(b.data, b.number)
	}
	s.flying = s.peer.Go(methodBatch, s, b.data) == nil
	s.sendable.Store(!s.flying)
	b.sendAnswers()
}

// Complete implements transport.Completion. The answer says whether the member
// is full, and lists the ties whose messages it refused.
func (s *stream) Complete(answer []byte, err error) {
	s.mu.Lock()
	b := s.queue[0]
	if err == nil {
		s.queue = slices.Delete(s.queue, 0, 1)
	}
	s.flying = false
	s.sendable.Store(len(s.queue) > 0)
	s.mu.Unlock()
	if err != nil {
		if errors.Is(err, transport.ErrNoAnswer) {
			s.flush() // a new link may be up already
		}
		return
	}
	s.backlog.Add(int64(batchHeadBytes - len(b.data)))
	in := wire.NewReader(answer)
	s.full.Store(in.Bool())
	var refused []uint64
	for in.Len() > 0 {
		refused = append(refused, in.Fixed())
	}
	for _, r := range b.receipts {
		r.replica.answered(r, slices.Contains(refused, r.follower.tie))
	}
	if cap(b.data) <= 4*batchBytes {
		clear(b.receipts)
		*b = batch{data: b.data[:batchHeadBytes], receipts: b.receipts[:0], answers: b.answers}
		s.mu.Lock()
		s.spare = b
		s.mu.Unlock()
	}
}
