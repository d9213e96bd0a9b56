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
		turn = s.ReadsAfter(turn, 3, func(_, key []byte, _ int64) { listed = append(listed, string(key)) })
		assert.Equal(t, read, listed)
	}
}
