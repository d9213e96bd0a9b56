package state

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

const benchCallers = 64

// applyEach applies the frames' commands in turn, under ever new numbers.
func applyEach(b *testing.B, frames ...[]Command) {
	w := newWorld(b)
	encoded := make([]Frame, len(frames))
	for i, commands := range frames {
		encoded[i] = w.frame(1, commands...)
	}
	var frame, batch []byte
	number := w.members[1].Number
	b.ReportAllocs()
	for b.Loop() {
		for _, f := range encoded {
			number++
			f.Number = number
			frame = f.Append(frame[:0])
			batch = AppendFrame(batch[:0], 1, frame)
			w.m.Apply(Batch{Frames: batch})
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*benchCallers), "ns/caller")
}

func BenchmarkLockAndUnlock(b *testing.B) {
	var locks, unlocks []Command
	for i := range uint64(benchCallers) {
		locks = append(locks, lockCommand(1e6+i, "lock:"+strconv.FormatUint(i, 10)))
		unlocks = append(unlocks, Command{Op: OpEnd, Ticket: 1e6 + i})
	}
	applyEach(b, locks, unlocks)
}

// BenchmarkRush has about nine takes in ten refused.
func BenchmarkRush(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var takes, releases []Command
	for i := range benchCallers {
		seat := random.IntN(22)
		take := Command{Op: OpTake, Map: "seats", Owner: "user-" + strconv.Itoa(i), TTL: time.Minute}
		take.Names = []string{strconv.Itoa(seat), strconv.Itoa(seat + 1), strconv.Itoa(seat + 2)}
		takes = append(takes, take)
		if take.Op = OpRelease; i < benchCallers/4 {
			releases = append(releases, take)
		}
	}
	applyEach(b, takes, releases)
}
