package listeners

import (
	"iter"
	"slices"
	"sort"
)

// Segments grow and shrink with their stream's pace, so that a quiet map takes
// little memory, and few old events stay for the sake of newer ones beside them.
const (
	smallestSegment = 256
	largestSegment  = 8 << 10 // unless one event is larger
)

// A stream is the latest events of one map in one partition. Its Journal's
// lock guards it.
type stream struct {
	name     string
	budget   *budget
	segments []segment
	head     cursor
	groups   map[string]*group
	stopped  bool  // it records nothing, and is kept only for its groups
	wanted   stamp // when it last had a subscriber; kept up only if it has groups

	// The rest is this copy's own, and is not replicated.
	readable cursor // the backup has everything up to here
	setups   int    // starts of the stream or of a group that the backup has yet to confirm
	idle     int    // sweeps since anybody wanted it
}

// A segment holds records end to end, which gives the garbage collector few
// objects to visit. All of them are of one epoch.
type segment struct {
	start   cursor // just before its first record
	records []byte
	touched stamp // when it was last written, on whichever member
}

// A group is a consumer group's state in one partition.
type group struct {
	place cursor // everything up to here has been handled
	// founded says that the group has had a place in every partition. From then
	// on, a partition that does not know the group has lost events.
	founded bool
	holder  *session // is handling what follows; known to the primary only
}

func (s *stream) append(r record) {
	last, written := len(s.segments)-1, s.budget.clock.recent()
	if last < 0 || r.kind() == Gap || len(r) > cap(s.segments[last].records)-len(s.segments[last].records) {
		size := smallestSegment
		if last >= 0 && r.kind() != Gap {
			size = s.sizeAfter(last)
		}
		written = s.budget.clock.now()       // a stamp of its own, since makeRoom goes by their order
		s.grow(max(size/len(r), 1) * len(r)) // events of this size fill it exactly
	}
	s.fill(r, written)
}

// sizeAfter doubles the size of a segment that filled quickly, and halves that of another.
func (s *stream) sizeAfter(full int) int {
	size := cap(s.segments[full].records)
	if full > 0 && s.segments[full].touched-s.segments[full-1].touched > stamp(sweepInterval) {
		size /= 2
	} else {
		size *= 2
	}
	return min(max(size, smallestSegment), largestSegment)
}

func (s *stream) grow(size int) {
	if overrun := s.budget.take(size); overrun {
		s.trim(s.budget.clock.recent(), s.readable.number)
	}
	s.segments = append(s.segments, segment{start: s.head, records: make([]byte, 0, size)})
}

// fill adds r to the newest segment, which has room for it.
func (s *stream) fill(r record, written stamp) {
	newest := &s.segments[len(s.segments)-1]
	newest.records, newest.touched = append(newest.records, r...), written
	s.head = s.head.after(r)
}

// trim drops the oldest segments, as long as they were last written by then and
// have no event after number.
func (s *stream) trim(then stamp, number uint64) {
	n := 0
	for n < len(s.segments) && s.segments[n].touched <= then && s.startOf(n+1).number <= number {
		n++
	}
	s.drop(n)
}

func (s *stream) drop(segments int) {
	for _, old := range s.segments[:segments] {
		s.budget.give(cap(old.records))
	}
	if s.segments = slices.Delete(s.segments, 0, segments); len(s.segments) == 0 {
		s.segments = nil
	}
}

func (s *stream) startOf(segment int) cursor {
	if segment == len(s.segments) {
		return s.head
	}
	return s.segments[segment].start
}

// oldest is the earliest place from which no event is missing.
func (s *stream) oldest() cursor { return s.startOf(0) }

// handled is the number up to which every group has handled the events.
func (s *stream) handled() uint64 {
	number := s.readable.number
	for _, g := range s.groups {
		number = min(number, g.place.number)
	}
	return number
}

// since yields the events after number that are still kept, each with the cursor after it.
func (s *stream) since(number uint64) iter.Seq2[cursor, record] {
	return func(yield func(cursor, record) bool) {
		first := sort.Search(len(s.segments), func(i int) bool { return s.startOf(i+1).number > number })
		for _, seg := range s.segments[first:] {
			at := seg.start
			for rest := seg.records; len(rest) > 0; {
				r := firstRecord(rest)
				rest, at = rest[len(r):], at.after(r)
				if at.number > number && !yield(at, r) {
					return
				}
			}
		}
	}
}

// has reports whether c lies in this stream's history, with nothing missing after it.
func (s *stream) has(c cursor) bool {
	if c.samePlace(s.head) || c.samePlace(s.oldest()) {
		return true
	}
	for at := range s.since(c.number - 1) {
		return c.samePlace(at)
	}
	return false
}

// resume is where a reader goes on whose cursor the stream does not have: at
// the first epoch that it cannot have read, which after a split is the merge,
// or else with the next event. So it gets no event twice.
func (s *stream) resume(lost cursor) cursor {
	for i, seg := range s.segments {
		if seg.start.number < s.readable.number && s.startOf(i+1).epoch > lost.epoch {
			return seg.start
		}
	}
	return s.readable
}
