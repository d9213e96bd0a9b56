package state

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

// model is the rules of waiting, said in the simplest way: one list of all
// requests in the order they came, looked through again after every change.
type model struct {
	now      Time
	requests []*modelRequest
}

type modelRequest struct {
	Command
	member   base.MemberID
	granted  bool
	deadline Time
}

func (m *model) grantable(r *modelRequest) bool {
	for _, name := range r.Names {
		used, earlier := r.Weight, true
		for _, other := range m.requests {
			switch {
			case other == r:
				earlier = false
			case !slices.Contains(other.Names, name):
			case other.granted:
				used += other.Weight
			case earlier:
				return false
			}
		}
		if used > r.Capacity {
			return false
		}
	}
	return true
}

func (m *model) dropAndServe(drop func(*modelRequest) bool) {
	m.requests = slices.DeleteFunc(m.requests, drop)
	for _, r := range m.requests {
		if !r.granted && m.grantable(r) {
			if r.granted = true; r.TTL > 0 {
				r.deadline = m.now.Add(r.TTL)
			}
		}
	}
}

func (m *model) acquire(r *modelRequest) Status {
	m.requests = append(m.requests, r)
	m.dropAndServe(func(other *modelRequest) bool { return other == r && !r.Wait && !m.grantable(r) })
	switch {
	case r.granted:
		return OK
	case r.Wait:
		return Queued
	default:
		return Locked
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func someOf(random *rand.Rand, names ...string) []string {
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:1+random.IntN(len(names))]
}

func randomAcquire(random *rand.Rand, ticket uint64) Command {
	c := pick(random,
		lockCommand(0, someOf(random, "m:1", "m:2", "m:3")...),
		Command{Names: []string{"rw"}, Kind: ReadWrite, Capacity: MaxCapacity, Weight: pick[int64](random, 1, 1, MaxCapacity)},
		Command{Names: []string{"sem"}, Kind: Semaphore, Capacity: 4, Weight: 1 + random.Int64N(4)})
	c.Op, c.Ticket, c.Wait, c.TTL = OpAcquire, ticket, random.IntN(4) > 0, pick(random, 0, 3*time.Second, 12*time.Second)
	return c
}

func TestLocksAgreeWithASimpleModel(t *testing.T) {
	for seed := range uint64(100) {
		random, w, m := rand.New(rand.NewPCG(seed, 0)), newWorld(t), &model{}
		for step := uint64(1); step <= 200; step++ {
			member := base.MemberID(1 + random.IntN(testMembers))
			switch roll := random.IntN(20); {
			case roll < 9:
				c := randomAcquire(random, step)
				require.Equal(t, m.acquire(&modelRequest{Command: c, member: member}), w.do(member, c).Status)
			case roll < 17 && len(m.requests) > 0:
				ended := pick(random, m.requests...)
				m.dropAndServe(func(r *modelRequest) bool { return r == ended })
				require.Equal(t, OK, w.do(ended.member, Command{Op: OpEnd, Ticket: ended.Ticket}).Status)
			default:
				passInBoth(w, m, pick(random, 0, 0, 0, member))
			}

			require.Len(t, w.m.requests.Items(), len(m.requests), "seed %d, step %d", seed, step)
			for _, r := range m.requests {
				g := w.m.request(ticket{r.member, r.Ticket})
				if g == nil || g.waiting() == r.granted || g.deadline != r.deadline {
					require.Failf(t, "they differ", "seed %d, step %d: model %+v, machine %+v", seed, step, r, g)
				}
			}
		}
	}
}

// passInBoth lets a second go by or, if a member is silent, its SessionTTL.
func passInBoth(w *world, m *model, silent base.MemberID) {
	steps := 1
	if silent != 0 {
		steps = int(testSessionTTL / time.Second)
		w.send(silent, w.frame(silent))
	}
	for step := 1; step <= steps; step++ {
		w.pass(time.Second, silent)
		m.now = w.now
		m.dropAndServe(func(r *modelRequest) bool {
			if r.deadline == 0 {
				return step == steps && r.member == silent
			}
			return r.deadline <= m.now
		})
	}
}

// randomCommand is any command, on few enough names that they meet.
func randomCommand(random *rand.Rand, m *Machine, step uint64) Command {
	recent := step - min(step-1, random.Uint64N(12))
	c := Command{
		Op: Op(random.IntN(int(OpCounterDelete) + 1)), Ticket: recent, Map: "m", Names: someOf(random, "1", "2", "3"),
		Owner: pick(random, "ann", "bob"), TTL: pick(random, 0, 2*time.Second, time.Minute),
		Fence: m.fence - base.Fence(random.IntN(4)), Amount: random.Int64N(4),
	}
	if random.IntN(2) == 0 {
		c.Op = pick(random, OpAcquire, OpEnd, OpEnd, OpTake, OpPin)
	}
	switch c.Op {
	case OpAcquire:
		c = randomAcquire(random, step)
		if c.Owner = pick(random, "", "", "ann"); c.Weight == MaxCapacity {
			c.Upgrades = pick(random, 0, recent)
		}
	case OpPin:
		c.Ticket = step
	case OpUnlock, OpProlong, OpRetime, OpFree, OpDue:
		c.Names, c.Fences = []string{pick(random, "m:1", "m:2", "rw", "sem")}, []base.Fence{c.Fence}
	default:
	}
	return c
}

func TestACopyFromASnapshotStaysTheSame(t *testing.T) {
	seen := map[Status]bool{}
	for seed := range uint64(60) {
		random, w, twin := rand.New(rand.NewPCG(seed, 1)), newWorld(t), newWorld(t)
		for step := uint64(1); step <= 300; step++ {
			member := base.MemberID(1 + random.IntN(2))
			if random.IntN(15) == 0 {
				d := pick(random, time.Second, testSessionTTL)
				w.pass(d, member)
				twin.pass(d, member)
			} else {
				c := randomCommand(random, w.m, step)
				answer := w.do(member, c)
				require.Equal(t, answer, twin.do(member, c), "seed %d, step %d", seed, step)
				seen[answer.Status] = true
			}
			checkInvariants(t, w.m)
			twin.restart()
			require.Equal(t, w.m.Snapshot(), twin.m.Snapshot(), "seed %d, step %d", seed, step)
		}

		for range 300 { // each waiter may still get a lease of its own
			w.now = w.now.Add(time.Minute)
			w.apply(nil)
		}
		for name, n := range w.m.counters.items {
			w.m.deleteCounter(name, n)
		}
		require.Zero(t, w.m.Size(), "seed %d: nothing is left once all have gone", seed)
		require.Empty(t, w.m.pins.items)
	}
	for _, status := range []Status{Queued, Confirmed, Locked, Pinned, Deadlock, Exhausted} {
		require.True(t, seen[status], "the commands never came to status %d", status)
	}
}

func checkInvariants(t *testing.T, m *Machine) {
	for _, l := range m.locks.Items() {
		name := l.name
		require.Positive(t, l.holders.size+l.waiters.size, "lock %s is free and takes memory", name)
		require.False(t, l.waiters.first != nil && l.waiters.first.grant.isNext(), "a waiter for %s was passed over", name)

		// An owner counts once, and so does a reader with its upgrade.
		var used int64
		owners := map[string]int64{}
		for p := l.holders.first; p != nil; p = p.next {
			g := p.grant
			require.True(t, g.deadline == 0 || g.deadline > m.now || g.pinned(), "a grant of %s is overdue", name)
			if g.owner == "" {
				used += g.weight
			} else {
				used += max(g.weight-owners[g.owner], 0)
				owners[g.owner] = max(g.weight, owners[g.owner])
			}
		}
		if l.kind == ReadWrite {
			used--
		}
		require.True(t, used <= l.capacity, "lock %s has too many holders", name)
	}
}
