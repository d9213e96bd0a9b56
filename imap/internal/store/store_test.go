package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

const testIdle = 700

type place struct{ name, key string }

// model is the store as plain Go maps.
type model struct {
	records map[place]Record
	changed map[place]int64 // or read, for an entry
}

func (m *model) due(at place, now int64) bool {
	r := m.records[at]
	return r.Live() && (orNever(r.Deadline) <= now || at.name == "idle" && r.Kind == Plain && m.changed[at]+testIdle <= now)
}

func (m *model) apply(s *Store, name string, r Record, now int64) {
	kept := r
	kept.Key, kept.Value, kept.Lock = bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.Lock)
	at := place{name, string(r.Key)}
	m.records[at], m.changed[at] = kept, now
	s.Apply([]byte(name), &r, now)
}

func (m *model) check(t *testing.T, s *Store, at place, now int64) {
	var got Record
	s.Find([]byte(at.name), []byte(at.key), now, &got)
	want := m.records[at]
	want.Key = []byte(at.key)
	if !bytes.Equal(want.Append(nil), got.Append(nil)) || got.Due != m.due(at, now) {
		require.Failf(t, "the store differs from the model", "%v: want %+v, got %+v", at, want, got)
	}
}

func randomRecord(dice *rand.Rand, key string, now int64) Record {
	r := Record{Kind: Plain, Key: []byte(key), Version: base.Version(now)}
	r.Value = bytes.Repeat([]byte{byte(now)}, []int{0, 8, 8, dice.IntN(300), maxSharedBlob - 4 + dice.IntN(8)}[dice.IntN(5)])
	if dice.IntN(2) == 0 {
		r.Deadline = now + 1 + dice.Int64N(1500)
	}
	if dice.IntN(8) == 0 {
		r.Kind, r.Lock, r.Rank = Bound, []byte("lock:"+key), Rank{base.Fence(now), dice.Uint64()}
	}
	return r
}

func TestStoreAgreesWithAModel(t *testing.T) {
	for seed := range uint64(10) {
		dice := rand.New(rand.NewPCG(seed, 0))
		config := &Config{ByUse: map[string]time.Duration{"idle": testIdle}}
		s, m := New(config), model{map[place]Record{}, map[place]int64{}}
		const steps = 8000
		for now := int64(1); now < steps; now++ {
			at := place{[]string{"plain", "idle"}[dice.IntN(2)], strconv.Itoa(dice.IntN(3 << seed))}
			name, key := []byte(at.name), []byte(at.key)
			warm(t, s, name, key)
			m.check(t, s, at, now)
			var found Record
			s.Find(name, key, now, &found)
			switch step := dice.IntN(100); {
			case step < 50 && now/2000%2 == 0, step < 5:
				m.apply(s, at.name, randomRecord(dice, at.key, now), now)
			case step < 60:
				m.apply(s, at.name, found.Remains(), now)
			case step < 75 && found.Live(): // written back from the store's own bytes
				found.Deadline = now + 1 + dice.Int64N(1500)
				m.apply(s, at.name, found, now)
			case step < 95 && found.Kind == Plain:
				s.Touch(name, key, now)
				m.changed[at] = now
			case step == 98:
				m.expire(t, s, now)
			case step == 99:
				s.Forget(now-300, Never, now)
				for at, r := range m.records {
					if r.Kind == Tombstone && m.changed[at] < now-300 {
						delete(m.records, at)
					}
				}
			}
		}
		duplicate := New(&Config{ByUse: config.ByUse})
		for c := s.Cursor(); s.Walk(c, 500, func(name []byte, r *Record) { duplicate.Apply(name, r, 0) }); {
		}
		require.Equal(t, s.Totals(), duplicate.Totals())
		require.Equal(t, len(m.records), s.Totals().Entries+s.Totals().Tombstones)
		for at, r := range m.records {
			m.check(t, s, at, steps)
			m.apply(s, at.name, r.Remains(), steps)
		}
		s.Forget(Never, Never, steps)
		require.Zero(t, s.Totals())
		require.Zero(t, config.Bytes.Load())
		warm(t, s, []byte("plain"), []byte("0"))
		require.Empty(t, s.maps)
	}
}

// warm fetches the key among others that the store may not have.
func warm(t *testing.T, s *Store, name, key []byte) {
	before := s.Totals()
	Warm([]Lookup{
		{Store: s, Name: name},
		{Store: s, Name: name, Key: key},
		{Store: s, Key: key},
		{Store: s, Name: []byte("idle"), Key: key},
		{Store: s, Name: []byte("plain"), Key: key[1:]},
	})
	if s.Totals() != before {
		require.Equal(t, before, s.Totals())
	}
}

func (m *model) expire(t *testing.T, s *Store, now int64) {
	wake := s.Wake()
	for name, r := range s.Due(now, Never-1) {
		require.LessOrEqual(t, wake, now)
		require.True(t, m.due(place{string(name), string(r.Key)}, now))
		m.apply(s, string(name), r.Remains(), now)
	}
	require.Greater(t, s.Wake(), now)
	oldest := int64(Never)
	for at, r := range m.records {
		if m.due(at, now) {
			require.Failf(t, "a due entry was missed", "%v", at)
		}
		if at.name == "idle" && r.Kind == Plain {
			oldest = min(oldest, m.changed[at])
		}
	}
	var least Record
	if s.LeastUsed([]byte("idle"), &least) == 0 {
		require.EqualValues(t, Never, oldest)
	} else {
		require.Equal(t, oldest, m.changed[place{"idle", string(least.Key)}])
	}
}

func TestScanMeetsEachLastingKeyOnceAcrossCopiesOfAnySize(t *testing.T) {
	name := []byte("m")
	small, large := New(&Config{}), New(&Config{})
	for i := range 20000 {
		r := Record{Kind: Plain, Key: []byte(strconv.Itoa(i))}
		if large.Apply(name, &r, 0); i < 500 {
			small.Apply(name, &r, 0)
		}
	}
	seen := map[string]int{}
	for from, turn := uint64(0), 0; from != End; turn++ {
		visits := 0
		from = []*Store{small, large}[turn%2].Scan(name, from, 0, func(r *Record) bool {
			seen[string(r.Key)]++
			visits++
			return visits < 7
		})
	}
	for i := range 500 {
		require.Equal(t, 1, seen[strconv.Itoa(i)])
	}
}

func TestADueBoundEntryComesAgain(t *testing.T) {
	s := New(&Config{})
	s.Apply(nil, &Record{Kind: Bound, Deadline: 10}, 0)
	count := func(now int64) (n int) {
		for range s.Due(now, now+5) {
			n++
		}
		return n
	}
	assert.Equal(t, []int{0, 1, 0, 1}, []int{count(9), count(10), count(14), count(15)})
}

func TestTombstonesPastTheirSizeGoOldestFirst(t *testing.T) {
	s := New(&Config{})
	for i := range 1000 {
		s.Apply(nil, &Record{Kind: Tombstone, Key: []byte(strconv.Itoa(i))}, int64(i))
	}
	s.Forget(0, 10_000, 1000)
	assert.LessOrEqual(t, s.Totals().TombstoneBytes, int64(10_000))
	var first, last Record
	s.Find(nil, []byte("0"), 0, &first)
	s.Find(nil, []byte("999"), 0, &last)
	assert.Equal(t, []Kind{Absent, Tombstone}, []Kind{first.Kind, last.Kind})
}

func TestMergeOrder(t *testing.T) {
	ascending := []Record{
		{},
		{Kind: Plain, Version: 5},
		{Kind: Tombstone, Version: 5},
		{Kind: Plain, Version: 6},
		{Kind: Bound, Version: 4, Rank: Rank{1, 0}},
		{Kind: Bound, Version: 3, Rank: Rank{1, 1}},
		{Kind: Tombstone, Version: 2, Rank: Ended(1)},
		{Kind: Plain, Version: 3, Rank: Ended(1)},
		{Kind: Bound, Version: 1, Rank: Rank{2, 0}},
	}
	for i := 1; i < len(ascending); i++ {
		for j := range ascending {
			assert.Equal(t, i > j, ascending[i].Beats(&ascending[j]), "%d against %d", i, j)
		}
	}
}

func TestMemoryIsCompactAndComesBack(t *testing.T) {
	s := New(&Config{ByUse: map[string]time.Duration{"lru": 0}})
	mapped := func() (size int64) {
		s.Forget(0, Never, 0)
		for _, region := range s.memory.mapped {
			size += int64(len(region))
		}
		return size
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const entries = 20000
	before := heap()
	applyAll := func(name string, r Record) {
		for i := range entries {
			r.Key = fmt.Appendf(nil, "key:%08d", i)
			s.Apply([]byte(name), &r, 0)
		}
	}
	// Mapped memory counts here with its spare room, which the system never provides.
	applyAll("", Record{Kind: Plain, Value: make([]byte, 100), Deadline: 1})
	assert.Less(t, (mapped()+heap()-before)/entries, int64(210))
	if runtime.GOOS != "windows" {
		assert.Less(t, heap()-before, int64(100<<10))
	}
	applyAll("", Record{Kind: Plain, Value: make([]byte, 10)})
	assert.Less(t, (mapped()+heap()-before)/entries, int64(130))
	applyAll("lru", Record{Kind: Plain, Deadline: 1})
	applyAll("lru", Record{Kind: Tombstone})
	applyAll("", Record{Kind: Tombstone})
	s.Forget(1, Never, 1)
	assert.Less(t, heap()-before, int64(entries))
	assert.Zero(t, s.config.mappings.Load())

	applyAll("", Record{Kind: Plain})
	s.Reset()
	assert.Zero(t, s.config.mappings.Load())
}

func FuzzRecord(f *testing.F) {
	f.Add((&Record{Kind: Bound, Key: []byte("k"), Value: []byte("v"), Lock: []byte("l"), Rank: Ended(3)}).Append(nil))
	f.Add((&Record{Kind: Claim, Deadline: 1}).Append(nil))
	f.Add((&Record{Kind: Used}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r, stored Record
		in := wire.NewReader(data)
		if r.Read(&in); in.Err() != nil {
			return
		}
		s := New(&Config{})
		s.Apply(nil, &r, 0)
		if s.Find(nil, r.Key, 0, &stored); r.Kind < Claim {
			require.Equal(t, r.Append(nil), stored.Append(nil))
		}
	})
}

func TestExpiryLooksOnlyAtTheMapsThatAreDue(t *testing.T) {
	const count = 1000
	s := New(&Config{})
	for i := range int64(count) {
		s.Apply([]byte(strconv.FormatInt(i, 10)), &Record{Kind: Plain, Deadline: 1 + i*7%count}, 0)
	}
	for now := int64(1); now <= count; now++ {
		require.Equal(t, now, s.Wake())
		all := s.maps
		s.maps = nil // so that a walk over the maps finds nothing
		var names [][]byte
		for name := range s.Due(now, Never) {
			names = append(names, name)
			break
		}
		require.Len(t, names, 1)
		s.maps = all
		s.Apply(names[0], &Record{Kind: Tombstone}, now)
	}
	require.Empty(t, s.agenda)
}
