package imap

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/wire"
)

func FuzzRequest(f *testing.F) {
	for o := range opCount {
		q := outgoing{op: o, name: "m", key: "k", lock: "l", ttl: 5, number: -1, highest: 9, rank: store.Ended(3)}
		f.Add(append(q.appendHead(nil), "value"...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var q, again incoming
		if readRequest(data, &q) == nil {
			require.NoError(t, readRequest(append(q.appendHead(nil), q.value...), &again))
			require.Equal(t, q, again)
		}
	})
}

func FuzzResult(f *testing.F) {
	record := store.Record{Kind: store.Bound, Key: []byte("k"), Lock: []byte("l"), Rank: store.Ended(3)}
	f.Add(record.Append((&result{status: statusBound, number: -1, lock: record.Lock}).appendHead(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var a, again result
		if a.read(data) == nil {
			require.NoError(t, again.read(append(a.appendHead(nil), a.value...)))
			require.Equal(t, a, again)
			_, _ = readPage(a.value, func(*store.Record) bool { return true })
		}
	})
}

func FuzzInstruction(f *testing.F) {
	heading := func(kind message) []byte { return new(replica).appendHeading(nil, &follower{tie: 7}, kind) }
	record := store.Record{Kind: store.Plain, Key: []byte("k")}
	f.Add(append(heading(messageInvite), make([]byte, 16)...))
	f.Add(wire.AppendBytes(record.Append(append(heading(messageChange), 1, 1, 'm')), "note"))
	f.Add(append(wire.AppendUint(wire.AppendFixed(heading(messageHandOver), 1), 1), make([]byte, 16)...))
	f.Add(new(replica).appendCopy(nil, &follower{tie: 7}, []byte("m"), &record, 5))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m instruction
		in := wire.NewReader(data)
		m.read(&in)
		require.LessOrEqual(t, len(m.followers), len(data))
		if in.Err() == nil {
			require.LessOrEqual(t, m.kind, messageHandOver)
		}
	})
}
