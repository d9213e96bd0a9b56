package imap

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	chunkBytes = 64 << 10
	// A member refuses an invitation until it has the same table, or has merged its own copy.
	inviteAgain = 10 * time.Millisecond
)

// phase is how far a follower has come.
type phase uint8

const (
	invited  phase = iota
	filling        // it gets every change, and the existing records in between
	sealed         // it has been sent everything, and may know that
	complete       // it has confirmed that
)

// follower is a primary's view of another copy. The replica's lock guards it.
type follower struct {
	id     base.MemberID
	tie    uint64 // drawn anew for each copy, so that messages to an earlier one are refused
	stream *stream
	phase  phase
	acked  uint64
	latest *batch // that has a message to it; valid while that is unanswered
	cursor *store.Cursor
	// readsUpTo is the store's turn up to which it has been told of reads.
	readsUpTo uint64
	// refusedAt is set once it has refused a message.
	refusedAt time.Time
}

// message starts a message to f, which must be posted.
func (r *replica) message(f *follower, kind message) []byte {
	return r.appendHeading(f.stream.open(), f, kind)
}

func (r *replica) appendHeading(b []byte, f *follower, kind message) []byte {
	return wire.AppendFixed(append(b, byte(kind), r.number), f.tie)
}

func (r *replica) post(f *follower, kind message, b []byte) {
	f.stream.close(b, receipt{r, f, kind, r.seq})
}

// answered takes the lock and notes a follower's answer to a message.
func (r *replica) answered(to receipt, refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := to.follower
	switch {
	case to.kind == messageHandOver:
		f.stream.handOvers.Add(-1)
		if r.noteProgress(); refused {
			r.needTable()
		}
		return
	case !slices.Contains(r.followers, f):
		return
	case refused && f.phase >= sealed:
		// It may have been promoted. Only a table can say whether this member may go on without it.
		f.refusedAt, r.disowned = time.Now(), true
		r.needTable()
		return
	case refused:
		f.refusedAt, f.phase = time.Now(), invited
	case to.kind == messageInvite:
		f.phase, f.acked, f.cursor = filling, r.seq, r.store.Cursor()
	case to.kind == messageSeal:
		f.phase = complete
		r.counts.moves++
		r.progressed.Store(true)
		fallthrough
	default:
		f.acked = max(f.acked, to.seq)
	}
	if r.commit(); refused || to.kind != messageChange {
		r.wakeMover.raise()
	}
}

// move takes this member's primaries to where the table wants them.
func move(m *member, rs *replicas) {
	for wait := forever; m.wakeMover.wait(m.ctx, wait); {
		busy := rs.count((*replica).advance) > 0
		m.streams.flush()
		if wait = inviteAgain; !busy {
			if wait = forever; m.progressed.Load() && !m.streams.handingOver(m.table.Load().Members) {
				m.progressed.Store(false)
				m.needTable()
			}
		}
	}
}

// frozen reports whether a new table is on its way.
func (r *replica) frozen() bool { return r.epoch != partition.Epoch(r.promised.Load()) }

// advance takes the next step of a move, and reports whether more are to come.
func (r *replica) advance() (busy bool) {
	if r.role != partition.Primary || r.disowned {
		return false
	}
	for _, f := range r.followers {
		for f.phase == filling && f.stream.backlog.Load() < copyBacklog {
			r.sendChunk(f)
		}
		busy = busy || f.phase == filling
	}
	if r.frozen() {
		return busy
	}
	r.dismiss(func(f *follower) bool {
		return f.phase != complete && !r.want.Has(f.id) || !f.refusedAt.IsZero() && time.Since(f.refusedAt) >= inviteAgain
	})
	for _, id := range [...]base.MemberID{r.want.Primary, r.want.Backup} {
		if id != 0 && id != r.self && r.follower(id) == nil {
			r.invite(id)
		}
	}
	if slices.ContainsFunc(r.followers, func(f *follower) bool { return f.phase != complete }) {
		return true
	}
	// Only now that the wanted copies are complete can the others go.
	if r.dismiss(func(f *follower) bool { return !r.want.Has(f.id) }) {
		r.progressed.Store(true)
	}
	// A merge comes first, since it needs to know what was read here.
	merging := len(r.table.Load().Placements[r.number].Strays) > 0
	if r.pausing = r.want.Primary != r.self && !merging; r.pausing && r.committed == r.seq {
		r.handOver()
	}
	return r.pausing
}

func (r *replica) follower(id base.MemberID) *follower {
	if i := slices.IndexFunc(r.followers, func(f *follower) bool { return f.id == id }); i >= 0 {
		return r.followers[i]
	}
	return nil
}

// dismiss goes on without the followers that match, and reports whether there were any.
func (r *replica) dismiss(matches func(*follower) bool) bool {
	before := len(r.followers)
	r.followers = slices.DeleteFunc(r.followers, matches)
	r.commit()
	return len(r.followers) < before
}

func (r *replica) invite(id base.MemberID) {
	f := &follower{id: id, tie: rand.Uint64(), stream: r.streams.to(id)}
	r.followers = append(r.followers, f)
	b := r.message(f, messageInvite)
	r.post(f, messageInvite, wire.AppendFixed(wire.AppendFixed(b, uint64(r.epoch)), uint64(r.branch)))
}

// sendChunk sends records as they are now. Changes go by the same stream, so the
// follower ends with the latest state of each key, whichever reaches it first.
func (r *replica) sendChunk(f *follower) {
	b, now := f.stream.open(), r.now()
	more := r.store.Walk(f.cursor, chunkBytes, func(name []byte, record *store.Record) {
		// If each copy began its life anew, a grid that keeps changing would never forget it.
		b = r.appendCopy(b, f, name, record, r.store.Age(name, record, now))
	})
	if r.post(f, messageCopy, b); more {
		return
	}
	for _, note := range r.journal.Snapshot() {
		r.post(f, messageCopy, wire.AppendBytes(wire.AppendBool(wire.AppendInt(r.message(f, messageCopy), 0), false), note))
	}
	f.phase, f.cursor = sealed, nil
	r.shareReads()
	r.post(f, messageSeal, wire.AppendFixed(wire.AppendFixed(r.message(f, messageSeal), r.seq), uint64(r.clock)))
}

func (r *replica) appendCopy(b []byte, f *follower, name []byte, record *store.Record, age int64) []byte {
	b = wire.AppendBool(wire.AppendInt(r.appendHeading(b, f, messageCopy), age), true)
	return wire.AppendBytes(record.Append(wire.AppendBytes(b, name)), "")
}

// handOver makes the wanted primary, which has every change, take this one's
// place. Should the message be lost with it, this copy is still there to promote.
func (r *replica) handOver() {
	heir, backup, tie := r.follower(r.want.Primary), r.follower(r.want.Backup), rand.Uint64()
	if r.want.Backup == r.self {
		backup = &follower{id: r.self, tie: tie}
	}
	r.shareReads()
	heir.stream.handOvers.Add(1)
	b := wire.AppendFixed(r.message(heir, messageHandOver), uint64(r.epoch))
	if backup == nil {
		b = wire.AppendUint(b, 0)
	} else {
		b = wire.AppendFixed(wire.AppendFixed(wire.AppendUint(b, 1), uint64(backup.id)), backup.tie)
	}
	r.post(heir, messageHandOver, b)
	r.stepDown(partition.Follower)
	r.leader, r.tie = heir.id, tie
	r.journal.HandOver(uint64(r.epoch), heir.id)
}
