package state

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func askAfter(f Frame) Frame {
	f.Commands = nil
	return f
}

func TestAFrameAppliesAtMostOnce(t *testing.T) {
	w := newWorld(t)
	applied := w.frame(1, addCommand("n", 1))
	first := w.send(1, applied)
	w.restart()
	w.pass(time.Minute, 1)
	assert.Equal(t, first.Answers, w.send(1, applied).Answers, "a duplicate")
	assert.Equal(t, first.Answers, w.send(1, askAfter(applied)).Answers, "asked after, past SessionTTL")

	overtaken := w.frame(1, addCommand("n", 10))
	assert.Empty(t, w.send(1, askAfter(overtaken)).Answers)
	assert.Empty(t, w.send(1, overtaken).Answers, "its number is used up")
	assert.NotEqual(t, Answering, w.send(1, applied).Occasion, "its record is gone")

	w.pass(testSessionTTL+Remembered, 1)
	assert.Equal(t, NoSession, w.send(1, w.frame(1, addCommand("n", 100))).Occasion)
	assert.Equal(t, NoSession, w.send(3, w.frame(2, addCommand("n", 1000))).Occasion, "another member's session")
	assert.EqualValues(t, 1, w.do(2, addCommand("n", 0)).Value)
}

func TestARecordedGrantComesWithTheNewsOfItsLoss(t *testing.T) {
	w := newWorld(t)
	f := w.frame(1, lockCommand(7, "x"))
	w.send(1, f)
	w.pass(testSessionTTL, 1)
	report := w.send(1, askAfter(f))
	assert.Equal(t, OK, w.answers(report)[0].Status)
	assert.Equal(t, []Notice{{Ticket: 7, Status: NotHeld}}, report.Notices)
	assert.Empty(t, w.send(1, w.frame(1)).Notices, "confirmed notices are dropped")
}

func TestLargeAnswersEndAFrameEarly(t *testing.T) {
	w := newWorld(t)
	take := Command{Op: OpTake, Map: "m", Owner: "ann", TTL: time.Hour}
	for i := range base.MaxLocks {
		take.Names = append(take.Names, strings.Repeat("k", 600)+strconv.Itoa(i))
	}
	answers := w.answers(w.send(1, w.frame(1, take, take, addCommand("n", 1))))
	assert.Len(t, answers, 2)
	assert.Zero(t, w.do(1, addCommand("n", 0)).Value, "a command without an answer was not applied")
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMillionNamesAndCallsLeaveNothingBehind(t *testing.T) {
	const names, heldAtOnce, perFrame = 1_000_000, 100_000, 1000
	w := newWorld(t)
	emptyHeap, emptySnapshot := heapBytes(), len(w.m.Snapshot())
	commands := make([]Command, 0, 2*perFrame)
	for i := uint64(1); i <= names+heldAtOnce; i++ {
		if i <= names {
			commands = append(commands, lockCommand(i, strconv.FormatUint(i, 10)))
		}
		if i > heldAtOnce {
			commands = append(commands, Command{Op: OpEnd, Ticket: i - heldAtOnce})
		}
		if i%perFrame == 0 {
			w.send(1, w.frame(1, commands...))
			commands = commands[:0]
		}
	}
	w.send(1, w.frame(1))
	assert.EqualValues(t, firstFence-1+names, w.m.Fence(), "all were granted")
	assert.Less(t, heapBytes()-emptyHeap, int64(2<<20))
	assert.Equal(t, Size{Sessions: testMembers}, w.m.Size())
	assert.InDelta(t, emptySnapshot, len(w.m.Snapshot()), 16)
}

func TestAFullMachineRefusesGrowthAndStillReleases(t *testing.T) {
	w := newWorld(t)
	w.do(1, addCommand("n", 5))
	w.do(1, lockCommand(1, "x"))
	w.m.maxBytes = w.m.bytes
	for _, c := range []Command{
		lockCommand(2, "y"), lockCommand(3, "x"), addCommand("other", 1),
		{Op: OpTake, Owner: "ann", Names: []string{"1"}, TTL: time.Second},
		{Op: OpCounterTakeOnce, Owner: "ann", Names: []string{"n"}, Amount: 1},
	} {
		assert.Equal(t, Full, w.do(1, c).Status)
	}
	assert.EqualValues(t, 6, w.do(1, addCommand("n", 1)).Value)
	assert.Equal(t, OK, w.do(1, Command{Op: OpEnd, Ticket: 1}).Status)
	assert.Equal(t, OK, w.do(1, lockCommand(4, "y")).Status)
}

func TestAHolderHasALimitedNumberOfKeys(t *testing.T) {
	w := newWorld(t)
	for from := 0; from <= MaxHeldKeys; from += base.MaxLocks {
		take := Command{Op: OpTake, Owner: "ann", TTL: time.Hour}
		for i := range base.MaxLocks {
			take.Names = append(take.Names, strconv.Itoa(from+i))
		}
		assert.Equal(t, from == MaxHeldKeys, w.do(1, take).Status == TooManyKeys)
	}
}

func TestFencesFollowTheWallClockAndNeverFall(t *testing.T) {
	w := newWorld(t)
	var fences []base.Fence
	for i, wall := range []int64{5000, 10, 1 << 62} {
		f := w.frame(1, lockCommand(uint64(i+1), strconv.Itoa(i)))
		report := w.m.Apply(Batch{Wall: wall, Frames: AppendFrame(nil, 1, f.Append(nil))})[0].Report
		fences = append(fences, w.answers(report)[0].Fence)
	}
	assert.Equal(t, []base.Fence{5000, 5001}, fences[:2])
	assert.Less(t, fences[2], base.Fence(1<<53), "a JavaScript number holds it")
}

func TestPagesGiveEachLockOnce(t *testing.T) {
	w := newWorld(t)
	var want []string
	for i := 100; i < 200; i++ {
		key := strconv.Itoa(i)
		want = append(want, "m:"+key)
		w.do(1, Command{Op: OpTake, Map: "m", Owner: "ann", Names: []string{key}, TTL: time.Hour})
		w.do(1, lockCommand(uint64(i), "other"+key))
	}
	for _, q := range []Query{{Prefix: "m:", Limit: 7}, {Holds: true, Limit: 50}, {Holds: true, Limit: 1 << 40}} {
		var got []string
		for more := true; more; {
			decoded, err := DecodeQuery(q.Encode())
			require.NoError(t, err)
			page := w.m.List(decoded)
			for _, l := range page.Locks {
				got = append(got, l.Name)
			}
			for _, e := range page.Write {
				got = append(got, e.Lock)
			}
			if more = len(page.Names) > 0; more {
				q.From = page.Names[0]
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestAnotherFormatIsRefused(t *testing.T) {
	snapshot, entry := New().Snapshot(), Batch{}.Encode()
	snapshot[0], entry[0] = format+1, format+1
	_, err := Restore(snapshot)
	require.ErrorContains(t, err, "has format 2")
	_, err = DecodeBatch(entry)
	require.ErrorContains(t, err, "has format 2")
}
