package check

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

// story builds a history in which each call takes a second, after the one before.
type story struct {
	history.History
	now   time.Duration
	round int
}

func (s *story) tick() time.Duration {
	s.now += time.Second
	return s.now
}

func (s *story) call(q history.Request, r history.Reply) *history.Call {
	if q.ID = len(s.Calls) + 1; q.Keys == nil {
		q.Keys = []string{"k"}
	}
	if r.Outcome == "" {
		r.Outcome = history.OK
	}
	c := &history.Call{Round: s.round, Start: s.tick(), End: s.tick(), In: q, Out: r}
	s.Calls = append(s.Calls, c)
	return c
}

func (s *story) fault(harm history.Harm) {
	s.Windows = append(s.Windows, history.Window{Harm: harm, From: s.tick(), To: s.tick()})
}

func (s *story) grant(q history.Request, fence int64) {
	s.round++
	s.call(q, history.Reply{Fence: fence})
}

func (s *story) event(e history.Event) {
	e.Subscription, e.At, e.Key = 1, s.tick(), "k"
	s.Events = append(s.Events, e)
}

func (s *story) put(value int64) {
	s.call(history.Request{Op: history.Put, Value: value}, history.Reply{})
}
func (s *story) get(value int64) {
	s.call(history.Request{Op: history.Get}, history.Reply{Value: value})
}
func (s *story) endsAs(value int64) {
	s.call(history.Request{Op: history.Scan}, history.Reply{Entries: map[string]int64{"k": value}})
}

func pick[T any](wrong bool, ifRight, ifWrong T) T {
	if wrong {
		return ifWrong
	}
	return ifRight
}

// Each story is told twice, and differs in one point.
var stories = []struct {
	name, complaint string
	check           func(*history.History) error
	tell            func(s *story, wrong bool)
}{
	{"a failure needs a fault", "no fault excuses", Calls, func(s *story, wrong bool) {
		s.Windows = []history.Window{{Harm: pick(wrong, history.Rough, history.Graceful), To: history.Never}}
		s.call(history.Request{Op: history.Put}, history.Reply{Outcome: history.NoEffect})
	}},
	{"an unknown add counts once, however late", "not linearizable", Counters, func(s *story, wrong bool) {
		s.call(history.Request{Op: history.CounterAdd, Value: 3}, history.Reply{Outcome: history.Unknown})
		s.call(history.Request{Op: history.CounterGet}, history.Reply{Value: 0})
		s.call(history.Request{Op: history.CounterGet}, history.Reply{Value: pick[int64](wrong, 3, 6)})
	}},
	{"a refused add does not count", "not linearizable", Counters, func(s *story, wrong bool) {
		s.call(history.Request{Op: history.CounterAdd, Value: 3}, history.Reply{Outcome: pick(wrong, history.Unknown, history.NoEffect)})
		s.call(history.Request{Op: history.CounterGet}, history.Reply{Value: 3})
	}},
	{"only a split excuses a stale read", "not linearizable", Registers, func(s *story, wrong bool) {
		s.put(1000)
		s.put(2000)
		from := s.tick()
		s.get(1000)
		s.Windows = []history.Window{{Harm: pick(wrong, history.Splitting, history.Rough), From: from, To: s.tick()}}
		s.endsAs(2000)
	}},
	{"a key is linearizable again after a split", "not linearizable", Registers, func(s *story, wrong bool) {
		s.put(1000)
		s.fault(history.Splitting)
		s.put(2000)
		s.get(pick[int64](wrong, 2000, 1000))
		s.endsAs(2000)
	}},
	{"only the loss of both copies loses a write", "a write is lost", Entries, func(s *story, wrong bool) {
		s.put(1000)
		s.fault(pick(wrong, history.Lossy, history.Splitting))
		s.endsAs(0)
	}},
	{"what was removed stays gone", "a write is lost", Entries, func(s *story, wrong bool) {
		s.put(1000)
		s.call(history.Request{Op: history.Remove}, history.Reply{Outcome: pick(wrong, history.Unknown, history.OK)})
		s.fault(history.Splitting)
		s.endsAs(1000)
	}},
	{"members agree", "disagree", Entries, func(s *story, wrong bool) {
		s.call(history.Request{Op: history.Put, Value: 1000}, history.Reply{Outcome: history.Unknown})
		s.endsAs(pick[int64](wrong, 1000, 0))
		s.endsAs(1000)
	}},
	{"an entry is not read late", "after its deadline", Entries, func(s *story, wrong bool) {
		s.call(history.Request{Op: history.Put, Value: 1000, TTL: pick(wrong, time.Minute, time.Millisecond)}, history.Reply{})
		s.get(1000)
		s.endsAs(0)
	}},
	{"a listener gets each event", "no event and no Gap", Events, func(s *story, wrong bool) {
		s.call(history.Request{Op: history.Listen, Keys: []string{}}, history.Reply{})
		s.put(1000)
		if s.fault(history.Splitting); !wrong {
			s.event(history.Event{Kind: history.Gap})
		}
	}},
	{"a Gap needs a cause", "nothing explains", Events, func(s *story, wrong bool) {
		s.fault(pick(wrong, history.Splitting, history.Rough))
		s.event(history.Event{Kind: history.Gap})
	}},
	{"only a consumer may get an event twice", "twice", Events, func(s *story, wrong bool) {
		s.call(history.Request{Op: pick(wrong, history.Consume, history.Listen), Keys: []string{}}, history.Reply{})
		s.put(1000)
		s.event(history.Event{Kind: history.Added, Value: 1000, Version: 1})
		s.event(history.Event{Kind: history.Added, Value: 1000, Version: 1})
	}},
	{"fences grow", "not linearizable", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock}, 5)
		s.grant(history.Request{Op: history.Lock}, pick[int64](wrong, 6, 4))
	}},
	{"a live lease has no successor", "not linearizable", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock}, 1)
		s.grant(history.Request{Op: history.Lock}, 2)
		s.round = 1
		s.call(history.Request{Op: history.Probe, Fence: 1}, history.Reply{Outcome: pick(wrong, history.NotHeld, history.OK)})
	}},
	{"a context ends with its fixed lease", "had run out", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock, TTL: time.Second}, 1)
		s.call(history.Request{Op: history.Probe, Handle: 1, Fence: 1}, history.Reply{Outcome: pick(wrong, history.NotHeld, history.OK)})
	}},
	{"only an extension keeps a context live", "had run out", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock, TTL: time.Second}, 1)
		s.call(history.Request{Op: history.Extend, Handle: 1, Fence: 1, TTL: time.Second}, history.Reply{Outcome: pick(wrong, history.Unknown, history.OK)})
		s.call(history.Request{Op: history.Probe, Handle: 1, Fence: 1}, history.Reply{})
	}},
	{"a hold lasts as long as promised", "not linearizable", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Take, TTL: pick(wrong, time.Second, time.Minute)}, 1)
		s.grant(history.Request{Op: history.Take}, 2)
	}},
	{"a semaphore has its permits and no more", "not linearizable", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Acquire, Value: history.Permits - 1, TTL: time.Minute}, 1)
		s.grant(history.Request{Op: history.Acquire, Value: pick[int64](wrong, 1, 2)}, 2)
	}},
	{"a free lock is not refused", "not linearizable", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock}, 1)
		s.call(history.Request{Op: history.Unlock, Fence: 1}, history.Reply{Outcome: pick(wrong, history.Unknown, history.OK)})
		s.round++
		s.call(history.Request{Op: history.Lock}, history.Reply{Outcome: history.Locked})
	}},
	{"a fence unlocks once", "had ended", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Lock}, 1)
		s.call(history.Request{Op: history.Unlock, Fence: 1}, history.Reply{})
		s.call(history.Request{Op: history.UnlockFence, Fence: 1}, history.Reply{Outcome: pick(wrong, history.NotHeld, history.OK)})
	}},
	{"a double click commits once", "committed twice", Locks, func(s *story, wrong bool) {
		s.grant(history.Request{Op: history.Take}, 1)
		for _, outcome := range []history.Outcome{pick(wrong, history.Conflict, history.OK), history.OK} {
			commit := s.call(history.Request{Op: history.Confirm, Fence: 1}, history.Reply{Fence: 1})
			s.call(history.Request{Op: history.Finish, Handle: commit.In.ID}, history.Reply{Outcome: outcome})
		}
	}},
}

func TestChecksTellRightFromWrong(t *testing.T) {
	for _, tc := range stories {
		t.Run(tc.name, func(t *testing.T) {
			var right, wrong story
			tc.tell(&right, false)
			tc.tell(&wrong, true)
			require.NoError(t, tc.check(&right.History))
			assert.ErrorContains(t, tc.check(&wrong.History), tc.complaint)
		})
	}
}

func TestAnIllegalHistoryCanBeDrawn(t *testing.T) {
	var s story
	s.call(history.Request{Op: history.CounterGet}, history.Reply{Value: 7})
	var illegal *NotLinearizable
	require.ErrorAs(t, Counters(&s.History), &illegal)
	var picture bytes.Buffer
	require.NoError(t, illegal.Draw(&picture))
	assert.Contains(t, picture.String(), "counter-get")
}
