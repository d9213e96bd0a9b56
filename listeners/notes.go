package listeners

import (
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// A note is a series of steps. Each starts with one of these bytes.
const (
	stepStream  = iota + 1 // a map's name and its head: the steps that follow are for this stream
	stepRecord             // one more event
	stepPlace              // a group's name, its place, and whether it is founded
	stepStop               // the stream stops recording
	stepSegment            // how long ago a segment was written, and its events
	stepWanted             // how long ago the stream had a subscriber
)

const snapshotNoteBytes = 1 << 20

func gapEvent(epoch uint64) Event { return Event{Kind: Gap, Version: base.Version(epoch)} }

func (s *stream) beginNote(note []byte, head cursor) []byte {
	return appendCursor(wire.AppendBytes(append(note, stepStream), s.name), head)
}

// record adds e to the stream, and to the note.
func (s *stream) record(note []byte, e Event) []byte {
	note = append(s.beginNote(note, s.head), stepRecord)
	start := len(note)
	note = appendRecord(note, s.head.sum, e)
	s.append(note[start:])
	return note
}

func appendPlace(note []byte, name string, g *group) []byte {
	return wire.AppendBool(appendCursor(wire.AppendBytes(append(note, stepPlace), name), g.place), g.founded)
}

// appendAge starts a step that carries an age. If each copy began its life
// anew, a grid that is deployed often enough would never forget anything.
func appendAge(note []byte, step byte, age stamp) []byte {
	return wire.AppendInt(append(note, step), int64(age))
}

func (s *stream) readAge(r *wire.Reader) stamp {
	return s.budget.clock.now() - stamp(max(r.Int(), 0))
}

// copySegment keeps the segment apart from the next, whose events are younger.
func (s *stream) copySegment(r *wire.Reader) {
	written, records := s.readAge(r), r.Bytes()
	if firstRecord(records) == nil {
		r.Fail()
		return
	}
	s.grow(len(records))
	for len(records) > 0 {
		next := firstRecord(records)
		if next == nil {
			r.Fail()
			return
		}
		s.fill(next, written)
		s.readable, records = s.head, records[len(next):]
	}
}

func (s *stream) setPlace(name string, place cursor, founded bool) {
	if s.groups[name] == nil {
		if s.groups == nil {
			s.groups = map[string]*group{}
		}
		s.groups[name] = &group{}
	}
	s.groups[name].place, s.groups[name].founded = place, founded
	s.wanted = s.budget.clock.recent()
}

// Apply follows the primary's notes, each once and in order.
func (j *Journal) Apply(note []byte) error {
	if len(note) == 0 {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var s *stream
	r := wire.NewReader(note)
	for r.Len() > 0 {
		switch step := r.Byte(); {
		case step == stepStream:
			name, head := r.Bytes(), readCursor(&r)
			if r.Err() == nil {
				s = j.align(name, head)
			}
		case s == nil:
			r.Fail()
		case step == stepRecord:
			rest := r.Rest()
			next := firstRecord(rest)
			if next == nil {
				return wire.ErrMalformed
			}
			s.append(next)
			s.readable = s.head
			r = wire.NewReader(rest[len(next):])
		case step == stepSegment:
			s.copySegment(&r)
		case step == stepWanted:
			s.wanted = s.readAge(&r)
		case step == stepPlace:
			name, place, founded := r.Text(), readCursor(&r), r.Bool()
			if r.Err() == nil {
				s.setPlace(name, place, founded)
			}
		case step == stepStop:
			j.stop(s)
			s = nil
		default:
			r.Fail()
		}
	}
	return r.Err()
}

// align returns the stream, with its head where the primary has it. Events that
// do not lead up to that head are dropped, which their readers see as a Gap.
func (j *Journal) align(name []byte, head cursor) *stream {
	s := j.streams[string(name)]
	if s == nil {
		s = j.add(string(name))
	}
	if s.head != head {
		s.drop(len(s.segments))
		s.head, s.readable = head, head
	}
	s.stopped = false
	return s
}

// Snapshot returns notes that make an empty journal equal to this one.
func (j *Journal) Snapshot() (notes [][]byte) {
	var note []byte
	cut := func() {
		if len(note) >= snapshotNoteBytes {
			notes, note = append(notes, note), nil
		}
	}
	j.each(func(s *stream) {
		now := j.budget.clock.now()
		for _, seg := range s.segments {
			note = wire.AppendBytes(appendAge(s.beginNote(note, seg.start), stepSegment, now-seg.touched), seg.records)
			cut()
		}
		note = s.beginNote(note, s.head)
		for name, g := range s.groups {
			note = appendPlace(note, name, g)
		}
		if note = appendAge(note, stepWanted, now-s.wanted); s.stopped {
			note = append(note, stepStop)
		}
		cut()
	})
	if note != nil {
		notes = append(notes, note)
	}
	return notes
}
