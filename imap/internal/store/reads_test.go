package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A follower repeats the reads in this order, which decides what it would evict first.
func TestReadsAreListedOnceAndOldestFirst(t *testing.T) {
	s, name := New(&Config{ByUse: map[string]time.Duration{"idle": time.Hour}}), []byte("idle")
	for _, key := range []string{"a", "b", "c", "unread"} {
		s.Apply(name, &Record{Kind: Plain, Key: []byte(key)}, 1)
	}
	var turn uint64
	for _, read := range [][]string{{"b", "a", "c"}, {"c", "b"}, nil} {
		for _, key := range read {
			s.Touch(name, []byte(key), 2)
		}
		var listed []string
		s.ReadsAfter(turn, 3, func(_, key []byte, _ int64) { listed = append(listed, string(key)) })
		turn = s.Turn()
		assert.Equal(t, read, listed)
	}
}

func TestAnHeirEndsEntriesInOrderOfUseWhateverOrderTheyCameIn(t *testing.T) {
	s, name := New(&Config{ByUse: map[string]time.Duration{"idle": time.Hour}}), []byte("idle")
	const minute = int64(time.Minute)
	s.Apply(name, &Record{Kind: Plain, Key: []byte("late")}, 30*minute)
	s.Apply(name, &Record{Kind: Plain, Key: []byte("read")}, 5*minute)
	s.Apply(name, &Record{Kind: Plain, Key: []byte("early")}, 10*minute)
	s.Apply(name, &Record{Kind: Used, Key: []byte("read")}, 20*minute)
	s.AllowForMissedReads(40 * minute)
	s.SortByUse()
	assert.True(t, s.KeptByReads(name, []byte("read"), 40*minute))

	const allowance = int64(6*time.Minute + 25*time.Second)
	var turn uint64
	for i, key := range []string{"early", "read", "late"} {
		assert.Equal(t, int64(i+1)*10*minute+allowance+60*minute, s.Wake())
		var least Record
		assert.Greater(t, s.LeastUsed(name, &least), turn, "eviction and ReadsAfter need turns in the list's order")
		assert.Equal(t, key, string(least.Key))
		turn = s.LeastUsed(name, &least)
		s.Apply(name, new(least.Remains()), 0)
	}
}
