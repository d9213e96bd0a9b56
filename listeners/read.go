package listeners

import (
	"errors"
	"fmt"

	"github.com/filbertgrid/filbert/internal/base"
)

const (
	maxGroups = 1000 // for one map

	answerBytes = 256 << 10 // plus one event
	// A consumer's place is stored after each answer, so this bounds what is
	// handled again after a crash.
	consumerEvents = 128
)

// errUnprepared means that the journal must change, and so tell its backup,
// before a slot can be read.
var errUnprepared = errors.New("the journal is not prepared")

// A batch is the answer to one poll, in the making.
type batch struct {
	answer  []byte
	events  int  // in answer
	scanned int  // bytes of records, counting those that the query skips
	urgent  bool // the subscriber waits for something in answer
	yields  bool // the group has a consumer on this member, which comes first
}

func (b *batch) full(q *Query) bool {
	return b.scanned >= answerBytes || q.Group != "" && b.events >= consumerEvents
}

func (b *batch) add(at *slot, c cursor, event []byte) {
	at.cursor.moveTo(c)
	b.answer = appendItem(b.answer, at.partition, at.cursor, event)
}

// read adds what the slot asks for to the batch, if this copy leads. It reports
// whether it left events that another consumer of the group may now take.
func (j *Journal) read(reader *session, at *slot, b *batch) (offered bool, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.leading {
		return false, nil
	}
	q := &reader.query
	if at.mode == probing {
		b.place(at, j.probe(q))
		return false, nil
	}
	s := j.recording(q.Map)
	if s == nil {
		return false, errUnprepared
	}
	s.idle = 0
	switch {
	case q.Group != "":
		return s.readForGroup(reader, at, b)
	case s.setups > 0:
	case at.mode == placing:
		b.place(at, s.readable)
	case at.mode == reading && !b.full(q):
		if !s.has(at.cursor) {
			b.gap(at, s.resume(at.cursor))
		}
		s.copyEvents(q, at, b)
	}
	return false, nil
}

func (j *Journal) probe(q *Query) cursor {
	if s := j.streams[q.Map]; s != nil && s.groups[q.Group] != nil && s.groups[q.Group].founded {
		return s.head
	}
	return cursor{}
}

func (b *batch) place(at *slot, c cursor) {
	b.add(at, c, encodedNothing)
	at.mode, b.urgent = unasked, true
}

func (b *batch) gap(at *slot, next cursor) {
	b.add(at, next, encodedGap)
	b.urgent = true
}

func (s *stream) readForGroup(reader *session, at *slot, b *batch) (offered bool, err error) {
	q := &reader.query
	g := s.groups[q.Group]
	switch {
	case g == nil && at.mode == resting:
		return false, nil
	case g == nil && len(s.groups) >= maxGroups:
		return false, fmt.Errorf("%w: map %q already has %d consumer groups; reuse their names from one deploy to the next",
			base.ErrTooLarge, q.Map, maxGroups)
	case g == nil || s.advances(g, at) || at.mode == reading && !g.founded || s.visitIsNews():
		return false, errUnprepared
	}

	held := g.holder == reader
	if held || g.holder != nil && g.holder.ended.Load() {
		g.holder = nil
	}
	// A cursor that is too old to check only means that others have been handling this partition.
	diverged := at.cursor.number >= max(s.oldest().number, 1) && !s.has(at.cursor)
	behind := g.place.number < s.readable.number
	switch {
	case s.setups > 0:
	case at.mode == placing:
		b.place(at, g.place)
	case at.mode == reading && (behind || diverged) && g.holder == nil && !b.yields && !b.full(q):
		g.holder = reader
		switch {
		case g.place.number < s.oldest().number:
			b.gap(at, s.oldest())
		case diverged:
			b.gap(at, g.place)
		default:
			at.cursor.moveTo(g.place)
		}
		s.copyEvents(q, at, b)
		// Until the consumer has confirmed it, the cursor must not count as handled.
		at.mode = unasked
		return false, nil
	}
	return held && behind, nil
}

// visitIsNews reports whether the backup must hear of a consumer now. One that
// comes for a moment may be gone, and its member too, before the next sweep.
func (s *stream) visitIsNews() bool { return s.wanted <= s.budget.clock.recent().ago(0) }

// advances reports whether the slot confirms events beyond the group's place.
func (s *stream) advances(g *group, at *slot) bool {
	return at.mode != placing && at.cursor.number > g.place.number && s.has(at.cursor)
}

func (s *stream) copyEvents(q *Query, at *slot, b *batch) {
	if at.cursor.number >= s.readable.number {
		return
	}
	reached := at.cursor
	for c, r := range s.since(at.cursor.number) {
		reached = c
		b.scanned += len(r)
		if q.matches(r) {
			b.add(at, c, r.event())
			b.events++
			b.urgent = true
		}
		if c.number == s.readable.number || b.full(q) {
			break
		}
	}
	if !reached.samePlace(at.cursor) {
		b.add(at, reached, encodedNothing)
	}
}

// prepare makes the changes that read asked for, under the partition's lock: it
// starts the stream, adds the group, moves the group's place, or notes its visit.
func (j *Journal) prepare(seq uint64, q *Query, at *slot) (note []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.leading {
		return nil
	}
	s := j.recording(q.Map)
	setup := s == nil
	if setup {
		s, note = j.start(q.Map)
	}
	moveGroup := func(place cursor, founded bool) {
		s.setPlace(q.Group, place, founded)
		note = appendPlace(s.beginNote(note, s.head), q.Group, s.groups[q.Group])
	}
	switch g := s.groups[q.Group]; {
	case q.Group == "" || g == nil && (at.mode == resting || len(s.groups) >= maxGroups):
	case g == nil && at.mode == placing:
		moveGroup(s.head, false)
		setup = true
	case g == nil: // lost with the partition, so it begins before the Gap that starts every stream
		moveGroup(cursor{}, true)
		setup = true
	case s.advances(g, at):
		moveGroup(at.cursor, true)
	case at.mode == reading && !g.founded:
		moveGroup(g.place, true)
	case s.visitIsNews():
		moveGroup(g.place, g.founded)
	}
	if setup {
		j.await(seq, s, true)
	}
	return note
}
