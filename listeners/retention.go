package listeners

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// How much and how long the journals keep. Times are counted in sweeps.
const (
	journalBytes  = 64 << 20 // for all of a member's journals together
	sweepInterval = 30 * time.Second

	eventSweeps = int(10 * time.Minute / sweepInterval) // an event that no group waits for
	idleSweeps  = int(90 * time.Second / sweepInterval) // a stream without subscribers
	groupSweeps = int(24 * time.Hour / sweepInterval)   // the same, if it has groups
)

// budget is the memory that a member's journals share, so that a burst in one
// partition can use what the others leave.
type budget struct {
	limit int64
	used  atomic.Int64
	tick  atomic.Uint64 // orders segments by age, without a clock
	full  chan struct{}
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, full: make(chan struct{}, 1)}
}

// take reports an overrun if makeRoom has fallen so far behind that the writer
// must drop events itself.
func (b *budget) take(bytes int) (overrun bool) {
	b.tick.Add(1)
	used := b.used.Add(int64(bytes))
	if used > b.limit {
		signal(b.full)
	}
	return used > 2*b.limit
}

func (b *budget) give(bytes int) { b.used.Add(-int64(bytes)) }

// A holding is a segment, as makeRoom sees it.
type holding struct {
	touched uint64
	bytes   int64
}

// makeRoom frees an eighth of the budget more than it must, so that it runs seldom.
func (b *budget) makeRoom(journals []Journal) {
	held := map[string][]holding{}
	for p := range journals {
		journals[p].each(func(s *stream) {
			for _, seg := range s.segments {
				held[s.name] = append(held[s.name], holding{seg.touched, int64(cap(seg.records))})
			}
		})
	}
	cutoffs := chooseCutoffs(held, b.limit-b.limit/8)
	for p := range journals {
		journals[p].each(func(s *stream) { s.trim(cutoffs[s.name], s.readable.number) })
	}
}

// chooseCutoffs says up to which tick each map loses its segments, so that the
// rest fit in room. Maps share it equally, and what one leaves goes to the
// others: a busy map never pushes out the events of a quiet one.
func chooseCutoffs(held map[string][]holding, room int64) map[string]uint64 {
	sizes, names := map[string]int64{}, make([]string, 0, len(held))
	for name, segments := range held {
		names = append(names, name)
		for _, seg := range segments {
			sizes[name] += seg.bytes
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })

	cutoffs := map[string]uint64{}
	for i, name := range names {
		share, size, segments := room/int64(len(names)-i), sizes[name], held[name]
		slices.SortFunc(segments, func(a, b holding) int { return cmp.Compare(a.touched, b.touched) })
		for ; size > share; segments = segments[1:] {
			size -= segments[0].bytes
			cutoffs[name] = segments[0].touched
		}
		room -= size
	}
	return cutoffs
}

// sweep drops events that were written by tick, and reports whether a stream
// has been unwanted for long enough to stop.
func (j *Journal) sweep(tick uint64, wanted map[string]bool) (anyIdle bool) {
	j.each(func(s *stream) {
		s.trim(tick, s.handled())
		if s.idle++; wanted[s.name] || !j.leading {
			s.idle = 0
		}
		anyIdle = anyIdle || s.abandoned()
	})
	return anyIdle
}

func (s *stream) abandoned() bool {
	return !s.stopped && s.idle >= idleSweeps && (len(s.groups) == 0 || s.idle >= groupSweeps)
}

// stopAbandoned runs under the partition's lock.
func (j *Journal) stopAbandoned(uint64) (note []byte) {
	j.each(func(s *stream) {
		if s.abandoned() {
			note = append(s.beginNote(note, s.head), stepStop)
			j.stop(s)
		}
	})
	return note
}

// signal wakes whoever waits on a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
