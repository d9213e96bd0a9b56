package state

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

const (
	testSessionTTL = 10 * time.Second
	testMembers    = 3
	firstFence     = 101
)

// world drives a machine as its members would, through the encoded messages.
type world struct {
	t       require.TestingT
	m       *Machine
	now     Time
	members [testMembers + 1]Frame // the next frame of each, by ID
	notices []heardNotice
}

type heardNotice struct {
	member base.MemberID
	Notice
}

func newWorld(t require.TestingT) *world {
	w := &world{t: t, m: New()}
	for id := base.MemberID(1); id <= testMembers; id++ {
		w.members[id].SessionTTL = testSessionTTL
		w.members[id].Session = w.send(id, w.frame(id)).Session
	}
	w.m.RaiseFence(firstFence - 1)
	return w
}

func (w *world) frame(from base.MemberID, commands ...Command) Frame {
	w.members[from].Number++
	f := w.members[from]
	for i := range commands {
		f.Commands = commands[i].Append(f.Commands)
	}
	return f
}

func (w *world) apply(frames []byte) []Delivery {
	batch, err := DecodeBatch(Batch{Stamp: w.now, Frames: frames}.Encode())
	require.NoError(w.t, err)
	deliveries := slices.Clone(w.m.Apply(batch))
	for i := range deliveries {
		d := &deliveries[i]
		d.Report, err = DecodeReport(d.Append(nil))
		require.NoError(w.t, err)
		if member := &w.members[d.To]; d.Session == member.Session && d.Occasion != NoSession {
			require.LessOrEqual(w.t, d.Earlier, member.Heard, "no report was lost, so no notice is missing")
			for _, n := range d.Notices[member.Heard-d.Earlier:] {
				w.notices = append(w.notices, heardNotice{d.To, n})
				member.Heard++
			}
		}
	}
	return deliveries
}

// send returns the report that answers f, or none.
func (w *world) send(from base.MemberID, f Frame) Report {
	for _, d := range w.apply(AppendFrame(nil, from, f.Append(nil))) {
		if d.To == from && d.Occasion != Notifying {
			return d.Report
		}
	}
	return Report{Occasion: NotProposed}
}

func (w *world) answers(p Report) []Answer {
	var all []Answer
	answers := ReadAnswers(p.Answers)
	for a := (Answer{}); answers.Next(&a); {
		all = append(all, a)
	}
	require.NoError(w.t, answers.Err())
	return all
}

func (w *world) do(from base.MemberID, c Command) Answer {
	answers := w.answers(w.send(from, w.frame(from, c)))
	require.Len(w.t, answers, 1)
	return answers[0]
}

// pass lets time go by, in which all members but the silent one renew.
func (w *world) pass(d time.Duration, silent base.MemberID) {
	for d > 0 {
		step := min(d, testSessionTTL/2)
		w.now, d = w.now.Add(step), d-step
		var frames []byte
		for id := base.MemberID(1); id <= testMembers; id++ {
			if id != silent {
				f := w.frame(id)
				frames = AppendFrame(frames, id, f.Append(nil))
			}
		}
		w.apply(frames)
	}
}

// restart replaces the machine by its snapshot.
func (w *world) restart() {
	snapshot := w.m.Snapshot()
	restored, err := Restore(snapshot)
	require.NoError(w.t, err)
	require.Equal(w.t, snapshot, restored.Snapshot())
	require.Equal(w.t, w.m.Size(), restored.Size())
	w.m = restored
}

func lockCommand(ticket uint64, names ...string) Command {
	return Command{Op: OpAcquire, Ticket: ticket, Names: names, Capacity: 1, Weight: 1, Wait: true}
}

func addCommand(name string, delta int64) Command {
	return Command{Op: OpCounterAdd, Names: []string{name}, Amount: delta}
}
