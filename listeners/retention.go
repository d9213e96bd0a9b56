package listeners

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// How much and how long the journals keep.
const (
	journalBytes  = 64 << 20 // for all of a member's journals together
	sweepInterval = 30 * time.Second

	eventLife = 10 * time.Minute // unless a group waits for it
	// A stream without subscribers. Each primary counts anew, so that they have time to find it.
	idleSweeps = int(90 * time.Second / sweepInterval)
	groupLife  = 24 * time.Hour // the same, if it has groups; this outlasts any primary
)

// budget is the memory that a member's journals share, so that a burst in one
// partition can use what the others leave.
type budget struct {
	limit int64
	used  atomic.Int64
	clock clock
	full  chan struct{}
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, clock: clock{began: time.Now()}, full: make(chan struct{}, 1)}
}

// take reports an overrun if makeRoom has fallen so far behind that the writer
// must drop events itself.
func (b *budget) take(bytes int) (overrun bool) {
	used := b.used.Add(int64(bytes))
	if used > b.limit {
		signal(b.full)
	}
	return used > 2*b.limit
}

func (b *budget) give(bytes int) { b.used.Add(-int64(bytes)) }

// A holding is a segment, as makeRoom sees it.
type holding struct {
	touched stamp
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
		journals[p].each(func(s *stream) {
			if cutoff, cut := cutoffs[s.name]; cut {
				s.trim(cutoff, s.readable.number)
			}
		})
	}
}

// chooseCutoffs says up to which stamp each map loses its segments, so that the
// rest fit in room. Maps share it equally, and what one leaves goes to the
// others: a busy map never pushes out the events of a quiet one.
func chooseCutoffs(held map[string][]holding, room int64) map[string]stamp {
	sizes, names := map[string]int64{}, make([]string, 0, len(held))
	for name, segments := range held {
		names = append(names, name)
		for _, seg := range segments {
			sizes[name] += seg.bytes
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })

	cutoffs := map[string]stamp{}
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

// sweep drops old events, and reports whether review has anything to do.
func (j *Journal) sweep(now stamp, wanted map[string]bool) (reviewDue bool) {
	j.each(func(s *stream) {
		s.trim(now.ago(eventLife), s.handled())
		if !j.leading {
			return
		}
		if s.idle++; wanted[s.name] {
			s.idle = 0
		}
		reviewDue = reviewDue || s.abandoned(now) || s.inDemand()
	})
	return reviewDue
}

func (s *stream) abandoned(now stamp) bool {
	return !s.stopped && s.idle >= idleSweeps && (len(s.groups) == 0 || s.wanted <= now.ago(groupLife))
}

// inDemand reports, after a sweep, whether a stream with groups has a subscriber.
func (s *stream) inDemand() bool { return !s.stopped && s.idle == 0 && len(s.groups) > 0 }

// review stops the streams that are abandoned, and notes on both copies which
// are in demand. It runs under the partition's lock.
func (j *Journal) review(uint64) (note []byte) {
	now := j.budget.clock.now()
	j.each(func(s *stream) {
		switch {
		case s.abandoned(now):
			note = append(s.beginNote(note, s.head), stepStop)
			j.stop(s)
		case s.inDemand():
			s.wanted, note = now, appendAge(s.beginNote(note, s.head), stepWanted, 0)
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
