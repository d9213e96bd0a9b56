package imap

import "github.com/filbertgrid/filbert/internal/wire"

// Reads keep an entry from idling out, and in a merge they outweigh its end on
// the other side. So while a merge may come, the followers are told of them, in
// case one is primary by then. That happens in the background: no read waits for it.

// shareReads tells the followers that have every entry of the reads that they have not heard of.
func (r *replica) shareReads() {
	table := r.table.Load()
	if len(table.Missing) == 0 && len(table.Placements[r.number].Strays) == 0 {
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
		r.post(f, messageRead, append(f.stream.open(), b...))
		b = b[:0]
	}
	f.readsUpTo = r.store.ReadsAfter(f.readsUpTo, r.now(), func(name, key []byte, age int64) {
		b = wire.AppendInt(wire.AppendBytes(wire.AppendBytes(r.appendHeading(b, f, messageRead), name), key), age)
		if len(b) > chunkBytes {
			send()
		}
	})
	if len(b) > 0 {
		send()
	}
}
