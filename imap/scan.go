package imap

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/wire"
)

// A page is the work done under one hold of a partition's lock.
const (
	pageBytes   = 64 << 10
	pageEntries = 1024
	// How many partitions a walk asks at once.
	pageWindow = 16
)

// Scan yields the entries whose keys begin with prefix, in no order. A key that
// exists throughout comes exactly once. An error ends the sequence.
func (e *Engine) Scan(ctx context.Context, name, prefix string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		err := e.walk(ctx, outgoing{op: opScan, name: name, key: prefix}, func(record *store.Record) bool {
			var a result
			a.show(record)
			a.value = bytes.Clone(a.value)
			return yield(a.entry(string(record.Key)), nil)
		})
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// Clear removes a map's plain entries, and hands its bound ones to release.
func (e *Engine) Clear(ctx context.Context, name string, release func(ctx context.Context, bound []Bound) error) error {
	var bound []Bound
	var releaseErr error
	flush := func() bool {
		if len(bound) > 0 {
			bound, releaseErr = nil, release(ctx, bound)
		}
		return releaseErr == nil
	}
	err := e.walk(ctx, outgoing{op: opClear, name: name}, func(record *store.Record) bool {
		bound = append(bound, boundOf(record))
		return len(bound) < maxDueBatch || flush()
	})
	if err != nil {
		return err
	}
	flush()
	return releaseErr
}

// walk repeats q for each page of each partition, and visits the records that come back.
func (e *Engine) walk(ctx context.Context, q outgoing, visit func(*store.Record) bool) (err error) {
	var pages []outgoing
	for next, stopped := 0, false; !stopped && (next < partition.Count || len(pages) > 0); {
		for ; len(pages) < pageWindow && next < partition.Count; next++ {
			q.partition = byte(next)
			pages = append(pages, q)
		}
		e.router.each(ctx, len(pages), pageWindow, func(i int) outgoing { return pages[i] }, func(i int, a result, callErr error) bool {
			if err = mapFailure(q.name, &a, callErr); err == nil {
				pages[i].number, pages[i].ifVersion = a.number, a.version
				stopped, err = readPage(a.value, visit)
			}
			stopped = stopped || err != nil
			return !stopped
		})
		pages = slices.DeleteFunc(pages, func(page outgoing) bool { return page.number == store.End })
	}
	return err
}

func readPage(page []byte, visit func(*store.Record) bool) (stopped bool, err error) {
	var record store.Record
	for in := wire.NewReader(page); in.Len() > 0; {
		if record.Read(&in); in.Err() != nil || !visit(&record) {
			return true, in.Err()
		}
	}
	return false, nil
}

// Len counts a map's entries, each partition's at a moment of its own.
func (e *Engine) Len(ctx context.Context, name string) (n int, err error) {
	e.router.each(ctx, partition.Count, partition.Count,
		func(p int) outgoing { return outgoing{op: opLen, partition: byte(p), name: name} },
		func(_ int, a result, callErr error) bool {
			n, err = n+int(a.number), mapFailure(name, &a, callErr)
			return err == nil
		})
	if err != nil {
		return 0, err
	}
	return n, nil
}

func (r *replica) executeOnPartition(a *access, q *incoming, out *result) {
	switch q.op {
	case opScan:
		r.scan(a, q, out)
	case opClear:
		r.clear(a, q, out)
	case opLen:
		out.number = int64(r.len(a))
	default:
		r.merge(a.now, q, out)
	}
}

// page visits one page of a map. visit returns how many bytes the entry adds to the work.
func (r *replica) page(a *access, q *incoming, visit func(*store.Record) int) (next int64) {
	size, entries := 0, 0
	return int64(r.store.Scan(a.name, uint64(q.number), a.now, func(entry *store.Record) bool {
		size, entries = size+visit(entry), entries+1
		return size < pageBytes && entries < pageEntries
	}))
}

func (r *replica) scan(a *access, q *incoming, out *result) {
	var page []byte
	undecided := false
	out.number = r.page(a, q, func(entry *store.Record) int {
		before := len(page)
		switch {
		case !bytes.HasPrefix(entry.Key, q.key):
		case !entry.Due:
			page = entry.Append(page)
		case entry.Kind == store.Bound && r.locksAnswer(a.now):
			undecided = true
		}
		return len(page) - before
	})
	if out.value = page; undecided {
		*out = result{status: statusBusy}
	}
}

func (r *replica) clear(a *access, q *incoming, out *result) {
	// The version at which this partition's clearing began goes from page to page.
	out.version = cmp.Or(q.ifVersion, r.nextVersion(a.now))
	var plain [][]byte
	var bound []byte
	out.number = r.page(a, q, func(entry *store.Record) int {
		if entry.Kind == store.Bound {
			entry.Value = nil
			bound = entry.Append(bound)
		} else {
			plain = append(plain, entry.Key)
		}
		return len(entry.Key) + len(entry.Value)
	})
	out.value = bound
	var entry store.Record
	for _, key := range plain {
		if r.find(a, key, &entry); entry.Live() {
			r.erase(a, &entry)
		}
	}
	if q.number == 0 {
		for _, claim := range r.store.Claims(a.name) {
			if claim.Fence != reserving { // a bound entry is still there
				r.overtakeLoad(a, claim.Key)
			}
		}
	}
	if out.number == store.End {
		// For the entries that only the other side of a split has.
		r.change(a, 0, &entry, &store.Record{Kind: store.Cleared, Version: out.version})
	}
}

func (r *replica) len(a *access) int {
	if r.wake.Load() > a.now && r.locksAnswer(a.now) {
		return r.store.Len(a.name)
	}
	n := 0
	r.store.Scan(a.name, 0, a.now, func(entry *store.Record) bool {
		if !entry.Due || entry.Kind == store.Bound && r.locksAnswer(a.now) {
			n++
		}
		return true
	})
	return n
}
