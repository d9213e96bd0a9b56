package imap

import (
	"bytes"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/wire"
	"github.com/filbertgrid/filbert/listeners"
)

const (
	mergesAtOnce = 16
	// Listeners from the losing side need a moment to reach the new primaries, or
	// they would get a Gap in place of the Merged events.
	mergeDelay = 100 * time.Millisecond

	notRead  = int64(-1)          // in place of the age of a read that keeps an entry
	sameRead = int64(time.Second) // two copies' ages of one read differ by less
)

// mergeStrays sends each copy of a branch that lost to its partition's primary.
func mergeStrays(rt *router, rs *replicas) {
	for rt.wakeMerger.wait(rt.ctx, forever) && sleep(rt.ctx, mergeDelay) {
		var merges errgroup.Group
		merges.SetLimit(mergesAtOnce)
		for _, r := range rs {
			merges.Go(func() error { return r.mergeAway(rt) })
		}
		if merges.Wait() != nil {
			rt.wakeMerger.raise()
		}
		rt.noteProgress()
	}
}

// mergeAway drops a stray copy once the primary's followers too have all of it.
// It takes the lock for one chunk at a time.
func (r *replica) mergeAway(rt *router) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := outgoing{op: opMerge, partition: r.number, flags: firstChunk}
	var cursor *store.Cursor
	for branch, more := r.branch, true; r.role == partition.Stray && r.branch == branch; q.flags = 0 {
		if !more {
			r.drop()
			break
		}
		if cursor == nil {
			cursor = r.store.Cursor()
		}
		q.value = q.value[:0]
		now := r.now()
		more = r.store.Walk(cursor, chunkBytes, func(name []byte, record *store.Record) {
			readAgo := notRead
			if r.store.KeptByReads(name, record.Key, now) {
				readAgo = r.store.Age(name, record, now)
			}
			q.value = wire.AppendInt(record.Append(wire.AppendBytes(q.value, name)), readAgo)
		})
		if len(q.value) > 0 {
			r.mu.Unlock()
			a, err := rt.do(rt.ctx, &q)
			r.mu.Lock()
			if err = failure(&a, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replica) merge(now int64, q *incoming, out *result) {
	if q.flags&firstChunk != 0 {
		r.changeJournal(r.journal.Merging)
		r.store.AllowForMissedReads(now)
	}
	var theirs store.Record
	for in := wire.NewReader(q.value); in.Len() > 0; {
		a := r.access(in.Bytes(), now)
		theirs.Read(&in)
		readAgo := in.Int()
		if in.Err() != nil {
			out.fail(in.Err())
			return
		}
		switch theirs.Kind {
		case store.Claim, store.Used:
		case store.Cleared:
			r.mergeClear(&a, &theirs)
		default:
			r.mergeRecord(&a, &theirs, readAgo)
		}
	}
}

// clearedBy is the tombstone that a Clear at this version would have left of entry.
func clearedBy(version base.Version, entry *store.Record) (remains store.Record, applies bool) {
	remains = entry.Remains()
	remains.Version = version
	return remains, entry.Kind == store.Plain && entry.Version < version
}

func (r *replica) mergeClear(a *access, cleared *store.Record) {
	if cleared.Version <= r.store.Cleared(a.name) {
		return
	}
	var tombstones []store.Record
	r.store.Scan(a.name, 0, a.now, func(entry *store.Record) bool {
		if remains, applies := clearedBy(cleared.Version, entry); applies {
			tombstones = append(tombstones, remains)
		}
		return true
	})
	for i := range tombstones {
		r.mergeRecord(a, &tombstones[i], notRead)
	}
	r.change(a, 0, cleared, cleared)
}

// prevails decides between the sides' records of one key. Reads extend an entry
// without a new version, so they outweigh its end by idleness on the other side.
func prevails(theirs, ours *store.Record, keptByReads bool) bool {
	if keptByReads && theirs.Version == ours.Version && theirs.Live() != ours.Live() && !theirs.Evicted() && !ours.Evicted() {
		return theirs.Live()
	}
	return theirs.Beats(ours)
}

// levelRanks leaves two records that release no lock to their versions, since a
// side without a copy had no rank to inherit. It reports whether ours has risen.
func levelRanks(theirs, ours *store.Record) (risen bool) {
	if theirs.Kind == store.Bound || ours.Kind == store.Bound {
		return false
	}
	if risen = theirs.Compare(ours.Rank) > 0; risen {
		ours.Rank = theirs.Rank
	}
	theirs.Rank = ours.Rank
	return risen
}

func (r *replica) mergeRecord(a *access, theirs *store.Record, readAgo int64) {
	readThere := readAgo != notRead
	if theirs.Kind == store.Plain && theirs.Deadline != 0 && theirs.Deadline <= a.now {
		*theirs = theirs.Remains()
	}
	var ours store.Record
	r.find(a, theirs.Key, &ours)
	readHere, risen := r.store.KeptByReads(a.name, theirs.Key, a.now), levelRanks(theirs, &ours)
	if remains, applies := clearedBy(r.store.Cleared(a.name), theirs); applies && prevails(theirs, &ours, readHere || readThere) {
		if ours.Live() {
			return
		}
		ours = remains
	}
	winner, loser, read := &ours, theirs, readHere
	if prevails(theirs, &ours, readHere || readThere) {
		winner, loser, read = theirs, &ours, readThere
	}
	var kind listeners.Kind
	switch {
	case loser.Live() && (!winner.Live() || !bytes.Equal(winner.Value, loser.Value)):
		kind = listeners.Merged
	case winner == &ours && !risen:
		// A read that both sides know of must not count again, or frequent splits would keep the entry for ever.
		if readThere && ours.Version == theirs.Version && readAgo < r.store.Age(a.name, &ours, a.now)-sameRead {
			r.noteRead(a, ours.Key)
		}
		return
	case winner == &ours:
	case ours.Live():
		kind = listeners.Updated
	case theirs.Live():
		kind = listeners.Added
	}
	r.change(a, kind, loser, winner)
	if read {
		r.noteRead(a, winner.Key)
	}
	if winner == theirs {
		r.overtakeLoad(a, theirs.Key)
	}
}
