package listeners

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzNote(f *testing.F) {
	r := newPrimary(f)
	subscribe(r, Query{Group: "g"})
	r.put("a", "b")
	f.Add(r.Snapshot()[0])
	f.Add(append(r.Snapshot()[0], stepStop))
	f.Add(append(r.Snapshot()[0], stepSegment, 0, 1, 'x'))
	f.Add([]byte{stepRecord, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, note []byte) {
		r := newReplica(t)
		_ = r.Apply(note)
		r.Lead()
		for _, group := range []string{"", "g"} {
			_, _ = r.read(&session{query: Query{Map: "m", Group: group, Kinds: AllKinds}}, &slot{mode: reading}, &batch{})
		}
		require.Len(t, r.clone().streams, len(r.streams))
		r.Reset()
		require.Zero(t, r.budget.used.Load())
	})
}

func FuzzPoll(f *testing.F) {
	f.Add(appendPoll(nil, poll{7, Query{"m", "g", "p", AllKinds}, true, []slot{{255, reading, cursor{1, 2, 3}}}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		if p, err := decodePoll(body); err == nil {
			again, err := decodePoll(appendPoll(nil, p))
			require.NoError(t, err)
			require.Equal(t, p, again)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add(appendItem(nil, 3, cursor{1, 2, 3}, appendEvent(nil, Event{Kind: Updated, Key: "k", Value: []byte{}, Old: []byte("old")})))
	f.Add(appendItem(nil, 0, cursor{}, encodedGap))
	f.Fuzz(func(t *testing.T, answer []byte) {
		items, err := decodeAnswer(nil, answer)
		if err != nil {
			return
		}
		var encoded []byte
		for _, it := range items {
			encoded = appendItem(encoded, it.partition, it.cursor, appendEvent(nil, it.event))
		}
		again, err := decodeAnswer(nil, encoded)
		require.NoError(t, err)
		require.Equal(t, items, again)
	})
}
