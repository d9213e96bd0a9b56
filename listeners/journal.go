package listeners

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// A larger note is not worth keeping a buffer for in every partition.
const keptNoteBytes = 4 << 10

// Journal holds one partition's latest events. The map calls its exported
// methods under the partition's lock, in the order of its changes; none blocks.
//
// A seq is the map's own number for a change, and never decreases while the
// journal leads. A note is what the backup's journal must Apply to follow.
type Journal struct {
	budget *budget
	wall   func() time.Time
	wake   func(name string) // that map has something new to read; never called under mu
	led    func()            // every map may have

	handedOver func(to heir)

	inUse   atomic.Bool // there is a stream
	waiting atomic.Bool // pending is not empty

	mu      sync.Mutex
	leading bool
	streams map[string]*stream
	pending []unconfirmed
	note    []byte
}

// unconfirmed is a change that the backup may not have yet.
type unconfirmed struct {
	seq    uint64
	stream *stream
	head   cursor
	setup  bool
}

// Wants reports whether the map's changes are to be recorded.
func (j *Journal) Wants(name string) bool {
	if !j.inUse.Load() {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.recording(name) != nil
}

// Record adds an event, which can be read once seq is committed. It returns a
// note that is valid until the next Record, or nil if nobody listens.
func (j *Journal) Record(seq uint64, name string, e Event) []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.recording(name)
	if s == nil {
		return nil
	}
	note := s.record(j.note[:0], e)
	if cap(note) <= keptNoteBytes {
		j.note = note
	}
	j.await(seq, s, false)
	return note
}

// Merging records a Gap in every stream, since the other side of a split had
// events of its own. It precedes the changes that the merge makes.
func (j *Journal) Merging(seq uint64) (note []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.streams {
		if !s.stopped {
			note = j.startEpoch(note, s)
			j.await(seq, s, false)
		}
	}
	return note
}

// Commit makes all that was recorded up to seq readable.
func (j *Journal) Commit(seq uint64) {
	if !j.waiting.Load() {
		return
	}
	names := make([]string, 0, 4)
	j.mu.Lock()
	n := 0
	for ; n < len(j.pending) && j.pending[n].seq <= seq; n++ {
		change := j.pending[n]
		change.stream.readable = change.head
		if change.setup {
			change.stream.setups--
		}
		if !slices.Contains(names, change.stream.name) {
			names = append(names, change.stream.name)
		}
	}
	j.forget(n)
	j.mu.Unlock()
	for _, name := range names {
		j.wake(name)
	}
}

// Lead makes this the copy that subscribers read, with all that it holds.
func (j *Journal) Lead() {
	if j.setLeading(true) {
		j.led()
	}
}

// Follow ends Lead. A new journal follows.
func (j *Journal) Follow() { j.setLeading(false) }

// HandOver sends the subscribers to the member that is to lead next, ahead of
// the table that follows the one with this epoch.
func (j *Journal) HandOver(table uint64, to base.MemberID) { j.handedOver(heir{table, to}) }

// Reset empties the journal, which then follows.
func (j *Journal) Reset() {
	j.Follow()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.streams {
		j.remove(s)
	}
}

func (j *Journal) setLeading(leading bool) (changed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.leading == leading {
		return false
	}
	j.leading = leading
	j.forget(len(j.pending))
	for _, s := range j.streams {
		s.readable, s.setups, s.idle = s.head, 0, 0
		for _, g := range s.groups {
			g.holder = nil
		}
	}
	return true
}

func (j *Journal) recording(name string) *stream {
	if s := j.streams[name]; s != nil && !s.stopped {
		return s
	}
	return nil
}

// start makes the map's stream record. A new one begins from a random checksum,
// so that no cursor into a lost stream can fit it.
func (j *Journal) start(name string) (s *stream, note []byte) {
	if s = j.streams[name]; s == nil {
		s = j.add(name)
		s.head.sum = rand.Uint64()
	}
	s.stopped = false
	return s, j.startEpoch(nil, s)
}

func (j *Journal) startEpoch(note []byte, s *stream) []byte {
	return s.record(note, gapEvent(max(uint64(j.wall().UnixNano()), s.head.epoch+1)))
}

// stop keeps a stream that has groups, so that they get a Gap when they return.
func (j *Journal) stop(s *stream) {
	if len(s.groups) == 0 {
		j.remove(s)
		return
	}
	s.stopped = true
	s.drop(len(s.segments))
}

func (j *Journal) add(name string) *stream {
	if j.streams == nil {
		j.streams = map[string]*stream{}
	}
	s := &stream{name: name, budget: j.budget, wanted: j.budget.clock.recent()}
	j.streams[name] = s
	j.inUse.Store(true)
	return s
}

func (j *Journal) remove(s *stream) {
	s.drop(len(s.segments))
	delete(j.streams, s.name)
	j.inUse.Store(len(j.streams) > 0)
}

func (j *Journal) await(seq uint64, s *stream, setup bool) {
	if setup {
		s.setups++
	}
	if j.pending = append(j.pending, unconfirmed{seq, s, s.head, setup}); len(j.pending) == 1 {
		j.waiting.Store(true)
	}
}

// forget drops the first n pending changes.
func (j *Journal) forget(n int) {
	if n < len(j.pending) {
		clear(j.pending[:n])
		j.pending = j.pending[n:]
		return
	}
	j.pending = slices.Delete(j.pending, 0, n)
	j.waiting.Store(false)
}

// each visits the streams under the lock.
func (j *Journal) each(visit func(*stream)) {
	if !j.inUse.Load() {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.streams {
		visit(s)
	}
}
