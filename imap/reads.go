package imap

import (
	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/partition"
)

// Reads keep an entry from idling out, and in a merge they outweigh its end on the
// other side. So the followers are told of them, in case one becomes primary.

// noteRead leaves a read to shareReads, unless its loss in a crash would put the
// followers too far behind. Then it is a change, which the answer waits for.
func (r *replica) noteRead(a *access, key []byte) {
	if r.store.Touch(a.name, key, a.now) || a.policy.MaxIdle > 0 && r.congested() {
		used := store.Record{Kind: store.Used, Key: key}
		r.change(a, 0, &used, &used)
	}
}

// shareReads runs in the background, so a key that is read often is sent seldom.
func (rs *replicas) shareReads() {
	rs.each(func(r *replica) {
		if r.role == partition.Primary && !r.congested() {
			r.shareReads()
		}
	})
}

// shareReads tells the followers that have every entry of the reads that they have not heard of.
func (r *replica) shareReads() {
	for _, f := range r.followers {
		if f.phase >= sealed {
			r.sendReads(f)
		}
	}
}

func (r *replica) sendReads(f *follower) {
	var b []byte // nil unless the stream is open
	r.store.ReadsAfter(f.readsUpTo, r.now(), func(name, key []byte, age int64) {
		if b == nil {
			b = f.stream.open()
		}
		if b = r.appendCopy(b, f, name, &store.Record{Kind: store.Used, Key: key}, age); len(b) > batchBytes {
			r.post(f, messageCopy, b)
			b = nil
		}
	})
	if f.readsUpTo = r.store.Turn(); b != nil {
		r.post(f, messageCopy, b)
	}
}
