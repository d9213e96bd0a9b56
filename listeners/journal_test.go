package listeners

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/filbertgrid/filbert/internal/base"
)

// A replica is a journal with the little that the map does for it.
type replica struct {
	*Journal
	t      require.TestingT
	seq    uint64
	backup *replica
	late   bool // the backup has not confirmed the latest changes
}

func newReplica(t require.TestingT) *replica {
	return &replica{t: t, Journal: &Journal{
		budget: newBudget(journalBytes), wall: time.Now, wake: func(string) {}, led: func() {},
	}}
}

func newPrimary(t require.TestingT) *replica {
	r := newReplica(t)
	r.Lead()
	r.backup = newReplica(t)
	return r
}

func (r *replica) write(change func(seq uint64) []byte) {
	r.seq++
	if note := change(r.seq); r.backup != nil {
		require.NoError(r.t, r.backup.Apply(note))
	}
	if !r.late {
		r.Commit(r.seq)
	}
}

func (r *replica) add(e Event) {
	r.write(func(seq uint64) []byte { return r.Record(seq, "m", e) })
}

func (r *replica) put(keys ...string) {
	for _, key := range keys {
		r.add(Event{Kind: Added, Key: key, Value: []byte(key)})
	}
}

func (r *replica) clone() *replica {
	c := newReplica(r.t)
	for _, note := range r.Snapshot() {
		require.NoError(r.t, c.Apply(note))
	}
	return c
}

func (r *replica) promote() *replica {
	r.Lead()
	return r
}

// A reader is one subscription's view of one partition.
type reader struct {
	session session
	cursor  cursor
}

func subscribe(r *replica, q Query) *reader {
	if q.Map = "m"; q.Kinds == 0 {
		q.Kinds = AllKinds
	}
	rd := &reader{session: session{query: q}}
	require.Len(r.t, rd.ask(r, placing), 1)
	return rd
}

func (rd *reader) ask(r *replica, m mode) []item {
	at, b := slot{mode: m, cursor: rd.cursor}, batch{}
	if _, err := r.read(&rd.session, &at, &b); err != nil {
		r.write(func(seq uint64) []byte { return r.prepare(seq, &rd.session.query, &at) })
		_, err = r.read(&rd.session, &at, &b)
		require.NoError(r.t, err)
	}
	items, err := decodeAnswer(nil, b.answer)
	require.NoError(r.t, err)
	for _, it := range items {
		rd.cursor.moveTo(it.cursor)
	}
	return items
}

// keys reads one answer. A run of Gaps shows as one "gap".
func (rd *reader) keys(r *replica) (keys []string) {
	for _, it := range rd.ask(r, reading) {
		switch {
		case it.event.Kind == Gap && (len(keys) == 0 || keys[len(keys)-1] != "gap"):
			keys = append(keys, "gap")
		case it.event.Kind != Gap && it.event.Kind != 0:
			keys = append(keys, it.event.Key)
		}
	}
	return keys
}

// pass lets time go by on both copies, in which the named maps have subscribers.
func (r *replica) pass(d time.Duration, wanted ...string) {
	maps := map[string]bool{}
	for _, name := range wanted {
		maps[name] = true
	}
	for range d / sweepInterval {
		for copy := r; copy != nil; copy = copy.backup {
			copy.budget.clock.began = copy.budget.clock.began.Add(-sweepInterval)
		}
		for copy := r; copy != nil; copy = copy.backup {
			if copy.sweep(copy.budget.clock.now(), maps) {
				copy.write(copy.review)
			}
		}
	}
}

func (r *replica) crash() *replica {
	next := r.backup.promote()
	next.backup = next.clone()
	return next
}

func (r *replica) move() *replica {
	next := r.clone().promote()
	next.backup = r.backup
	return next
}

func TestAMapThatNobodyListensToIsNotRecorded(t *testing.T) {
	r := newPrimary(t)
	subscribe(r, Query{})
	used := r.budget.used.Load()

	assert.True(t, r.Wants("m"))
	assert.False(t, r.Wants("other"))
	assert.Nil(t, r.Record(9, "other", Event{Kind: Added}))
	assert.Equal(t, used, r.budget.used.Load())
}

func TestAnEventComesBackAsItWentIn(t *testing.T) {
	r := newPrimary(t)
	rd := subscribe(r, Query{})
	for _, e := range []Event{
		{Kind: Updated, Key: "\xff\x00", Value: []byte("new"), Old: []byte("old"), Version: 1 << 63, Expires: 5, Fence: 7},
		{Kind: Added, Value: []byte{}},
		{Kind: Removed, Key: "large", Old: bytes.Repeat([]byte{1}, base.MaxValueBytes)},
	} {
		r.add(e)
		assert.Equal(t, e, rd.ask(r, reading)[0].event)
	}
}

func TestNothingIsReadBeforeTheBackupHasIt(t *testing.T) {
	r := newPrimary(t)
	r.late = true
	rd := &reader{session: session{query: Query{Map: "m", Kinds: AllKinds}}}
	assert.Empty(t, rd.ask(r, placing), "a backup that does not record yet would lose events")
	r.Commit(r.seq)
	require.Len(t, rd.ask(r, placing), 1)

	r.put("a", "b")
	assert.Empty(t, rd.keys(r))
	r.Commit(r.seq - 1)
	assert.Equal(t, []string{"a"}, rd.keys(r))
	assert.Empty(t, rd.keys(r.backup), "only the primary is read")
	assert.Equal(t, []string{"b"}, rd.keys(r.backup.promote()))
}

func TestAQuerySkipsOtherKeysAndKindsButNoGap(t *testing.T) {
	r := newPrimary(t)
	rd := subscribe(r, Query{Prefix: "ab", Kinds: KindSet(0).With(Added)})
	r.put("a", "ab", "abc", "b")
	r.add(Event{Kind: Removed, Key: "ab"})
	assert.Equal(t, []string{"ab", "abc"}, rd.keys(r))
	assert.Equal(t, r.streams["m"].head, rd.cursor)

	r.write(r.Merging)
	assert.Equal(t, []string{"gap"}, rd.keys(r))
}

func TestBothSidesOfASplitGetAGapAndThenTheMerge(t *testing.T) {
	winner := newPrimary(t)
	here, there := subscribe(winner, Query{}), subscribe(winner, Query{})
	for range 3 {
		loser := winner.clone().promote()
		winner.put("won")
		loser.put("lost") // the same number in another history
		assert.Equal(t, []string{"won"}, here.keys(winner))
		assert.Equal(t, []string{"lost"}, there.keys(loser))

		winner.write(winner.Merging)
		winner.put("merged")
		assert.Equal(t, []string{"gap", "merged"}, here.keys(winner))
		assert.Equal(t, []string{"gap", "merged"}, there.keys(winner))
	}
}

func TestAReaderThatReturnsToAHistoryGetsNothingTwice(t *testing.T) {
	first, second := newPrimary(t), newPrimary(t)
	subscribe(second, Query{})
	rd := subscribe(first, Query{})
	first.write(first.Merging)
	first.put("a")
	assert.Equal(t, []string{"gap", "a"}, rd.keys(first))
	assert.Equal(t, []string{"gap"}, rd.keys(second))
	assert.Equal(t, []string{"gap"}, rd.keys(first))
}

func TestLosingBothCopiesIsAGap(t *testing.T) {
	for _, group := range []string{"", "g"} {
		r := newPrimary(t)
		rd := subscribe(r, Query{Group: group})
		r.Reset()
		r.Lead()
		assert.Equal(t, []string{"gap"}, rd.keys(r))
		r.put("a")
		assert.Equal(t, []string{"a"}, rd.keys(r))
	}
}

func TestOneConsumerAtATimeHoldsAPartition(t *testing.T) {
	r := newPrimary(t)
	one, other := subscribe(r, Query{Group: "g"}), subscribe(r, Query{Group: "g"})
	r.put("a")
	assert.Equal(t, []string{"a"}, one.keys(r))
	r.put("b")
	assert.Empty(t, other.keys(r))

	one.ask(r, resting)
	assert.Equal(t, []string{"b"}, other.keys(r))
	other.session.ended.Store(true)
	assert.Equal(t, []string{"b"}, one.keys(r), "what was not confirmed comes again")
	assert.Equal(t, []string{"b"}, subscribe(r.backup.promote(), Query{Group: "g"}).keys(r.backup))
}

func TestAnUnwantedStreamStopsOnBothCopies(t *testing.T) {
	r := newPrimary(t)
	rd := subscribe(r, Query{})
	r.put("a")
	r.pass(time.Minute)
	require.True(t, r.Wants("m"))
	r.pass(sweepInterval)
	for _, copy := range []*replica{r, r.backup} {
		assert.False(t, copy.Wants("m"))
		assert.Zero(t, copy.budget.used.Load())
	}
	assert.Equal(t, []string{"gap"}, rd.keys(r))
}

func TestAGroupThatWasAwayTooLongGetsAGap(t *testing.T) {
	r := newPrimary(t)
	subscribe(r, Query{Group: "g"})
	r.pass(groupLife)
	require.True(t, r.Wants("m"))
	r.pass(sweepInterval)
	require.False(t, r.Wants("m"))

	moved := r.clone().promote()
	require.False(t, moved.Wants("m"))
	assert.Equal(t, []string{"gap"}, subscribe(moved, Query{Group: "g"}).keys(moved))
}

func TestAGroupsAbsenceIsCountedAcrossPrimaries(t *testing.T) {
	for name, change := range map[string]func(*replica) *replica{"crash": (*replica).crash, "move": (*replica).move} {
		t.Run(name, func(t *testing.T) {
			r := newPrimary(t)
			subscribe(r, Query{Group: "g"})
			r.pass(3*groupLife, "m") // the map is quiet, so the group's place never moves
			for range 24 {
				r = change(r)
				r.pass(groupLife / 24)
				require.True(t, r.Wants("m"))
			}
			r = change(r)
			r.pass(time.Minute)
			require.True(t, r.Wants("m"), "a consumer has time to find the new primary")
			r.pass(sweepInterval)
			assert.False(t, r.Wants("m"))
		})
	}
}

func TestAShortVisitKeepsAGroupOnBothCopies(t *testing.T) {
	r := newPrimary(t)
	consumer := subscribe(r, Query{Group: "g"})
	consumer.keys(r)
	r.pass(groupLife / 2)
	consumer.keys(r)
	r = r.crash()
	r.pass(groupLife)
	assert.True(t, r.Wants("m"))
}

func TestMakingRoomTakesTheOldestEventsOfTheBusyMapAlone(t *testing.T) {
	journals := make([]Journal, 2)
	old, shared := newPrimary(t), newBudget(journalBytes)
	subscribe(old, Query{})
	old.put("inherited")
	old.pass(time.Minute, "m")
	for p := range journals {
		journals[p].budget, journals[p].wall = shared, time.Now
		journals[p].start("busy")
	}
	require.NoError(t, journals[0].Apply(old.Snapshot()[0]))
	for i := range 1000 {
		s := journals[i%2].streams["busy"]
		s.record(nil, Event{Kind: Added, Value: make([]byte, 1000)})
		s.readable = s.head
	}

	shared.limit = shared.used.Load() / 2
	shared.makeRoom(journals)
	assert.Zero(t, journals[0].streams["m"].oldest().number)
	for p := range journals {
		assert.InDelta(t, 280, journals[p].streams["busy"].oldest().number, 20, "of 500 events")
	}
}

func TestOldEventsAreKeptOnlyForGroups(t *testing.T) {
	r := newPrimary(t)
	listener, consumer := subscribe(r, Query{}), subscribe(r, Query{Group: "g"})
	r.put("a")
	r.pass(2*eventLife, "m")
	assert.Equal(t, []string{"a"}, consumer.keys(r))

	consumer.ask(r, resting)
	r.pass(sweepInterval, "m")
	assert.Zero(t, r.budget.used.Load())
	assert.Equal(t, []string{"gap"}, listener.keys(r))
}

func TestAMapHasALimitedNumberOfGroups(t *testing.T) {
	r := newPrimary(t)
	for i := range maxGroups {
		subscribe(r, Query{Group: fmt.Sprint(i)})
	}
	_, err := r.read(&session{query: Query{Map: "m", Group: "more"}}, &slot{mode: placing}, &batch{})
	assert.ErrorIs(t, err, base.ErrTooLarge)
}

func TestWritersKeepTheBudgetIfNobodyMakesRoom(t *testing.T) {
	r := newPrimary(t)
	r.budget.limit = 64 << 10
	subscribe(r, Query{})
	for range 10_000 {
		r.put("a key")
		require.LessOrEqual(t, r.budget.used.Load(), 2*r.budget.limit+largestSegment)
	}
}

func TestABusyMapLosesItsOldestEventsAndAQuietOneNone(t *testing.T) {
	cutoffs := chooseCutoffs(map[string][]holding{
		"quiet": {{1, 10}},
		"busy":  {{9, 30}, {2, 30}, {5, 30}, {7, 30}},
		"bulky": {{3, 40}, {8, 40}},
	}, 110)
	assert.Equal(t, map[string]stamp{"bulky": 3, "busy": 5}, cutoffs)
}

// Whatever happens to the partition, a listener gets the keys in order and none
// twice, a group gets each, and only a Gap excuses a missing one.
func TestReadersAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newPrimary(t)
		listener := subscribe(r, Query{})
		consumers := []*reader{subscribe(r, Query{Group: "g"}), subscribe(r, Query{Group: "g"})}
		var written, heard, consumed []string
		trimmed := false

		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				r.late = rapid.Bool().Draw(t, "late")
				size := rapid.SampledFrom([]int{0, 100, 1000, 9000}).Draw(t, "size")
				for range rapid.IntRange(1, 12).Draw(t, "count") {
					written = append(written, fmt.Sprintf("%05d", len(written)))
					r.add(Event{Kind: Added, Key: written[len(written)-1], Value: make([]byte, size)})
				}
			},
			"listen": func(*rapid.T) { heard = append(heard, listener.keys(r)...) },
			"consume": func(t *rapid.T) {
				consumed = append(consumed, consumers[rapid.IntRange(0, 1).Draw(t, "consumer")].keys(r)...)
			},
			"crash": func(*rapid.T) { r = r.crash() },
			"move":  func(*rapid.T) { r = r.move() },
			"trim": func(t *rapid.T) {
				s := r.streams["m"]
				kept := rapid.IntRange(0, len(s.segments)).Draw(t, "kept")
				s.trim(r.budget.clock.now(), min(s.startOf(len(s.segments)-kept).number, s.readable.number))
				trimmed = true
			},
		})

		r.late = false
		r.Commit(r.seq)
		for range len(written)/10 + 2 {
			heard = append(heard, listener.keys(r)...)
			consumed = slices.Concat(consumed, consumers[0].keys(r), consumers[1].keys(r))
		}
		next, excused := 0, false
		for _, key := range heard {
			if key == "gap" {
				excused = true
				continue
			}
			i := slices.Index(written, key)
			require.True(t, i == next || i > next && excused, "heard %s in place of number %d", key, next)
			next, excused = i+1, false
		}
		require.True(t, next == len(written) || excused)
		if !slices.Contains(consumed, "gap") {
			require.Equal(t, written, slices.Compact(slices.Sorted(slices.Values(consumed))))
		}
		require.True(t, trimmed || !slices.Contains(slices.Concat(heard, consumed), "gap"))
	})
}

func BenchmarkRecord(b *testing.B) {
	r := newPrimary(b)
	subscribe(r, Query{})
	e := Event{Kind: Updated, Key: "key-12345", Value: make([]byte, 100), Old: make([]byte, 100)}
	b.ReportAllocs()
	for b.Loop() {
		r.seq++
		r.Record(r.seq, "m", e)
		r.Commit(r.seq)
	}
}
