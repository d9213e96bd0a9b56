package imap

import (
	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/partition"
)

// noteRead keeps an entry from idling out. Now and then that is a change, which the
// answer waits for, so that the next primary knows about how long it has been idle.
func (r *replica) noteRead(a *access, key []byte) {
	if r.store.Touch(a.name, key, a.now) {
		used := store.Record{Kind: store.Used, Key: key}
		r.change(a, 0, &used, &used)
	}
}

// In a merge, reads outweigh an entry's end on the other side. So while a merge may
// come, the followers are told of the other reads too, in case one is primary by
// then. That happens in the background: no read waits for it.

func mayMerge(table *partition.Table, p byte) bool {
	return len(table.Missing) > 0 || len(table.Placements[p].Strays) > 0
}

// shareReads takes the lock of each primary that has reason to share its reads.
func (rs *replicas) shareReads(table *partition.Table) {
	for _, r := range rs {
		if mayMerge(table, r.number) {
			r.lead((*replica).shareReads)
		}
	}
}

// shareReads tells the followers that have every entry of the reads that they have not heard of.
func (r *replica) shareReads() {
	if !mayMerge(r.table.Load(), r.number) {
		return
	}
	for _, f := range r.followers {
		if f.phase >= sealed {
			r.sendReads(f)
		}
	}
}

func (r *replica) sendReads(f *follower) {
	var b []byte
	send := func() {
		r.post(f, messageCopy, append(f.stream.open(), b...))
		b = b[:0]
	}
	f.readsUpTo = r.store.ReadsAfter(f.readsUpTo, r.now(), func(name, key []byte, age int64) {
		b = r.appendCopy(b, f, name, &store.Record{Kind: store.Used, Key: key}, age)
		if len(b) > chunkBytes {
			send()
		}
	})
	if len(b) > 0 {
		send()
	}
}
