package imap

import (
	"maps"
	"slices"
	"sync"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// message is a kind of message from a primary to a follower. On the wire it is
// followed by the partition, the follower's tie, and the fields listed here.
type message uint8

const (
	messageInvite   message = iota // epoch, branch: start an empty copy
	messageCopy                    // an age, then as messageChange: what the primary stored or read so long ago
	messageSeal                    // seq, clock: the copy is complete
	messageChange                  // a map's name and a record, if any; a journal's note
	messageHandOver                // epoch, followers with their ties: be primary
)

// instruction is a message as it was read.
type instruction struct {
	kind      message
	partition byte
	tie       uint64

	epoch, branch partition.Epoch
	seq           uint64
	clock         base.Version
	name, note    []byte
	age           int64
	record        store.Record
	followers     []*follower
}

func (m *instruction) read(in *wire.Reader) {
	m.kind, m.partition, m.tie = message(in.Byte()), in.Byte(), in.Fixed()
	switch m.kind {
	case messageInvite:
		m.epoch, m.branch = partition.Epoch(in.Fixed()), partition.Epoch(in.Fixed())
	case messageCopy, messageChange:
		if m.age = 0; m.kind == messageCopy {
			m.age = in.Int()
		}
		if m.record.Kind = store.Absent; in.Bool() {
			m.name = in.Bytes()
			m.record.Read(in)
		}
		m.note = in.Bytes()
	case messageSeal:
		m.seq, m.clock = in.Fixed(), base.Version(in.Fixed())
	case messageHandOver:
		m.epoch, m.followers = partition.Epoch(in.Fixed()), nil
		for range in.Count() {
			m.followers = append(m.followers, &follower{id: base.MemberID(in.Fixed()), tie: in.Fixed(), phase: complete})
		}
	default:
		in.Fail()
	}
}

// inbox applies the batches of other members' streams.
type inbox struct {
	*member
	replicas *replicas

	mu      sync.Mutex
	senders map[base.MemberID]*sender
}

// sender remembers a stream's latest batch, which comes again if its answer was lost.
type sender struct {
	mu      sync.Mutex
	number  uint64
	refused []uint64 // ties
	answer  []byte
}

func (ib *inbox) sender(id base.MemberID) *sender {
	ib.mu.Lock()
	defer ib.mu.Unlock()
	if ib.senders[id] == nil {
		ib.senders[id] = &sender{answer: []byte{0}}
	}
	return ib.senders[id]
}

// keep forgets all other senders. No tie to them is left, so a repeat would be refused.
func (ib *inbox) keep(members []base.MemberID) {
	ib.mu.Lock()
	defer ib.mu.Unlock()
	maps.DeleteFunc(ib.senders, func(id base.MemberID, _ *sender) bool { return !slices.Contains(members, id) })
}

func (ib *inbox) receive(call transport.Request) {
	s, in := ib.sender(call.From), wire.NewReader(call.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if number := in.Fixed(); number > s.number {
		s.number = number
		s.refused = ib.apply(call.From, &in)
		// A backup takes every change. Its primaries stop growing it once it is well past its limit.
		s.answer = wire.AppendBool(s.answer[:0], ib.stores.Bytes.Load()-ib.MaxBytes > ib.MaxBytes/8)
		for _, tie := range s.refused {
			s.answer = wire.AppendFixed(s.answer, tie)
		}
	}
	if err := in.Err(); err != nil {
		s.number = 0
		call.Fail(err)
		return
	}
	call.Reply(s.answer)
}

func (ib *inbox) apply(from base.MemberID, in *wire.Reader) (refused []uint64) {
	ib.replicas.warmChanges(*in)
	now := ib.now()
	var m instruction
	for in.Len() > 0 {
		if m.read(in); in.Err() != nil {
			break
		}
		if !ib.replicas[m.partition].obey(from, &m, now) && !slices.Contains(refused, m.tie) {
			refused = append(refused, m.tie)
		}
	}
	return refused
}

// obey takes the lock and carries out a primary's message, or reports false.
func (r *replica) obey(from base.MemberID, m *instruction, now int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.kind == messageInvite {
		// Under one table a partition has one primary, so no stale one can wipe a copy.
		if m.epoch != r.epoch || r.frozen() || r.role == partition.Primary || r.role == partition.Stray {
			return false
		}
		r.drop()
		r.role, r.branch, r.leader, r.tie, r.partial = partition.Follower, m.branch, from, m.tie, true
		return true
	}
	if r.role != partition.Follower || r.tie != m.tie {
		return false
	}
	switch m.kind {
	case messageSeal:
		r.seq, r.clock, r.partial = m.seq, max(r.clock, m.clock), false
		r.store.SortByUse() // which leaves little for a failover to do
	case messageHandOver:
		return r.takeOver(m, now)
	case messageChange:
		r.seq++
		r.leader = from
		fallthrough
	default:
		if m.record.Kind != store.Absent {
			r.apply(m.name, &m.record, now-m.age)
		}
		if len(m.note) > 0 && r.journal.Apply(m.note) != nil {
			r.drop()
			return false
		}
	}
	return true
}

func (r *replica) takeOver(m *instruction, now int64) bool {
	if m.epoch < r.reported {
		return false // a table is being planned on the word that this is a follower
	}
	// The hand-over can outrun the table that asked for it, and then stands in for it.
	r.epoch, r.want = max(r.epoch, m.epoch), partition.Pair{Primary: r.self}
	for _, f := range m.followers {
		f.stream, f.acked, r.want.Backup = r.streams.to(f.id), r.seq, f.id
		f.readsUpTo = r.store.Turn() // the last primary has told it
	}
	r.followers = m.followers
	r.stepUp(now)
	return true
}
