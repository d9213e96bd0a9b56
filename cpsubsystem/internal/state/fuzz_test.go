package state

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// busyWorld returns a machine with a bit of everything, and commands for it.
func busyWorld(t require.TestingT, seed uint64) (*world, []Command) {
	random, w := rand.New(rand.NewPCG(seed, 2)), newWorld(t)
	var commands []Command
	for step := uint64(1); step <= 80; step++ {
		if c := randomCommand(random, w.m, step); step <= 40 {
			w.do(1, c)
		} else {
			commands = append(commands, c)
		}
	}
	return w, commands
}

func FuzzBatch(f *testing.F) {
	for seed := range uint64(4) {
		w, commands := busyWorld(f, seed)
		frame := w.frame(1, commands...)
		f.Add(Batch{Stamp: Time(time.Second), Frames: AppendFrame(nil, 1, frame.Append(nil))}.Encode())
	}
	w, _ := busyWorld(f, 0)
	snapshot := w.m.Snapshot()
	f.Fuzz(func(t *testing.T, entry []byte) {
		batch, err := DecodeBatch(entry)
		if err != nil {
			return
		}
		w := &world{t: t}
		w.m, err = Restore(snapshot)
		require.NoError(t, err)
		w.m.Apply(batch)
		w.restart()
	})
}

func FuzzSnapshot(f *testing.F) {
	for seed := range uint64(8) {
		w, _ := busyWorld(f, seed)
		f.Add(w.m.Snapshot())
	}
	w, commands := busyWorld(f, 0)
	frame := w.frame(1, commands...)
	frames := AppendFrame(nil, 1, frame.Append(nil))
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		m, err := Restore(snapshot)
		if err != nil {
			return
		}
		m.List(Query{Holds: true, Limit: 3})
		m.Apply(Batch{Frames: frames})
		m.Apply(Batch{Stamp: maxTime})
		require.Equal(t, maxTime, m.Now())
	})
}

func FuzzReport(f *testing.F) {
	for seed := range uint64(4) {
		w, commands := busyWorld(f, seed)
		report := w.send(1, w.frame(1, commands...))
		f.Add(report.Append(nil))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		report, err := DecodeReport(message)
		if err != nil {
			return
		}
		again, err := DecodeReport(report.Append(nil))
		require.NoError(t, err)
		require.Equal(t, report, again)
		for a, answers := (Answer{}), ReadAnswers(report.Answers); answers.Next(&a); {
			var b Answer
			encoded := ReadAnswers(a.Append(nil))
			require.True(t, encoded.Next(&b))
			require.Equal(t, a, b)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add(Query{Holds: true, Prefix: "m:", From: "m:2", Limit: 2}.Encode())
	w, _ := busyWorld(f, 0)
	f.Fuzz(func(t *testing.T, message []byte) {
		if q, err := DecodeQuery(message); err == nil {
			page := w.m.List(q)
			require.LessOrEqual(t, len(page.Locks)+len(page.Write), q.Limit)
		}
	})
}
