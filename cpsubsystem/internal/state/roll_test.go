package state

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

// readAndUnlock times a crowd of readers that each take, bind and unlock the
// lock that name gives them, oldest first.
func readAndUnlock(t *testing.T, name func(reader int) string) time.Duration {
	const readers = 10_000
	w := newWorld(t)
	var takes, binds, unlocks []Command
	for i := range readers {
		id, names := uint64(i+1), []string{name(i)}
		takes = append(takes, Command{
			Op: OpAcquire, Ticket: id, Names: names, Kind: ReadWrite, Capacity: MaxCapacity, Weight: 1, Owner: strconv.Itoa(i),
		})
		binds = append(binds, Command{Op: OpBind, Ticket: id, Map: "m", Names: []string{strconv.Itoa(i)}, TTL: time.Hour})
		unlocks = append(unlocks, Command{Op: OpUnlock, Names: names, Fence: base.Fence(firstFence + i)})
	}
	began := time.Now()
	for commands := range slices.Chunk(slices.Concat(takes, binds, unlocks), 1000) {
		w.send(1, w.frame(1, commands...))
	}
	require.Equal(t, base.Fence(firstFence+readers-1), w.m.Fence())
	require.Zero(t, w.m.Size().Bytes)
	return time.Since(began)
}

func TestReadersOfOneLockCostNoMoreThanThoseOfMany(t *testing.T) {
	together, apart := time.Hour, time.Hour
	for range 3 { // the best of each, since the machine may be busy
		together = min(together, readAndUnlock(t, func(int) string { return "shared" }))
		apart = min(apart, readAndUnlock(t, strconv.Itoa))
	}
	require.Less(t, together, 8*apart)
}

func TestARollListsTheHoldersThatAScanFinds(t *testing.T) {
	random, w := rand.New(rand.NewPCG(1, 3)), newWorld(t)
	for step := uint64(1); step <= 600; step++ {
		w.do(1, Command{
			Op: OpAcquire, Ticket: step, Names: []string{"rw"}, Kind: ReadWrite, Capacity: MaxCapacity, Weight: 1,
			Owner: pick(random, "", "ann", "bob", strconv.Itoa(random.IntN(50))),
		})
		l := w.m.lockNamed("rw")
		some := pick(random, l.holders.where(func(*grant) bool { return true })...)
		for key, matches := range map[rollKey]func(*grant) bool{
			{fence: some.fence}: func(g *grant) bool { return g.fence == some.fence },
			{owner: "ann"}:      func(g *grant) bool { return g.owner == "ann" },
		} {
			require.True(t, slices.Equal(l.holders.where(matches), l.holdersFor(key).where(matches)), "step %d", step)
			require.True(t, l.roll == nil || l.holdersFor(key).size == len(l.holders.where(matches)), "step %d", step)
		}
		if random.IntN(3) > 0 {
			w.do(1, Command{Op: OpEnd, Ticket: some.ticket.number})
		}
	}
	require.NotNil(t, w.m.lockNamed("rw").roll)
}
