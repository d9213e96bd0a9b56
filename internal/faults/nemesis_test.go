package faults

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/internal/faults/history"
)

func init() {
	flag.Func("faults", "play only the faults whose names match", func(pattern string) (err error) {
		faults, err = faultsMatching(pattern)
		return err
	})
}

func faultsMatching(pattern string) (matching []fault, err error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, f := range faults {
		if names = append(names, f.name); wanted.MatchString(f.name) {
			matching = append(matching, f)
		}
	}
	if len(matching) == 0 {
		return nil, fmt.Errorf("it matches none of the faults, which are: %s", strings.Join(names, ", "))
	}
	return matching, nil
}

func TestAPatternThatMatchesNoFaultIsRefused(t *testing.T) {
	_, err := faultsMatching("splitt")
	assert.ErrorContains(t, err, faults[0].name)
}

const (
	fewestMembers = 3
	mostMembers   = 6
)

// fault is something that happens to a Safe grid. None takes the memory of a
// majority of voters, since only an operator can mend that.
type fault struct {
	name     string
	harm     history.Harm
	possible func(r *run) bool // nil: always
	// play gets the live slots in random order, but often with the leader or the oldest first.
	play func(r *run, slots []int)
}

func canFilter(r *run) bool { return r.cluster.CanFilter() }
func canGrow(r *run) bool   { return len(r.liveSlots()) < mostMembers }
func canShrink(r *run) bool { return len(r.liveSlots()) > fewestMembers }
func hasFive(r *run) bool   { return len(r.liveSlots()) >= 5 }
func onDisk(r *run) bool    { return r.onDisk }

var faults = []fault{
	{"crash", history.Rough, nil, func(r *run, slots []int) { r.crashAndRestart(slots[:1]) }},
	{"crash that loses what it last sent", history.Rough, nil, func(r *run, slots []int) {
		for _, other := range slots[1 : 2+r.rand.IntN(len(slots)-1)] {
			r.cluster.Reset(other, slots[0])
		}
		r.crashAndRestart(slots[:1])
	}},
	{"power cut", history.Rough, canFilter, func(r *run, slots []int) {
		r.split(slots[:1], slots[1:])
		r.wait(0, 4*r.latency)
		r.crash(slots[0])
		r.last()
		r.cluster.Heal()
		r.start(slots[0])
	}},
	{"crash during a join", history.Rough, canGrow, func(r *run, slots []int) {
		r.crashDuring(slots[0], func() { r.join() })
	}},
	{"crash during a leave", history.Rough, hasFive, func(r *run, slots []int) {
		r.crashDuring(slots[0], func() { r.fail(r.stop(slots[1], false)) })
	}},
	{"crash of two", history.Lossy, hasFive, func(r *run, slots []int) { r.crashAndRestart(slots[:2]) }},
	{"crash of a majority", history.Lossy, onDisk, func(r *run, slots []int) { r.crashAndRestart(slots[:len(slots)/2+1]) }},
	{"crash of all", history.Lossy, onDisk, (*run).crashAndRestart},
	{"crash of all during a split", history.Lossy, func(r *run) bool { return canFilter(r) && onDisk(r) }, func(r *run, slots []int) {
		r.splitUnevenly(slots)
		r.last()
		r.crashAndRestart(slots)
		r.last()
	}},
	{"shutdown of all", history.Lossy, onDisk, func(r *run, slots []int) {
		var stopping sync.WaitGroup
		for _, slot := range slots {
			stopping.Go(func() { r.fail(r.stop(slot, false)) })
		}
		stopping.Wait()
		r.start(slots...)
	}},

	{"stall", history.Rough, nil, func(r *run, slots []int) {
		r.cluster.Pause(slots[0])
		r.wait(0, time.Second)
	}},
	{"pause", history.Splitting, nil, func(r *run, slots []int) {
		r.cluster.Pause(slots[0])
		r.last()
	}},

	{"rolling restart", history.Graceful, nil, func(r *run, slots []int) { r.roll(slots, false) }},
	{"join", history.Graceful, canGrow, func(r *run, _ []int) { r.join() }},
	{"leave", history.Graceful, canShrink, func(r *run, slots []int) { r.fail(r.stop(slots[0], false)) }},

	{"even split", history.Splitting, canFilter, func(r *run, slots []int) {
		half := len(slots) / 2
		r.split(slots[:half], slots[half:2*half], slots[2*half:]) // an odd one out is alone
		r.last()
	}},
	{"uneven split", history.Splitting, canFilter, func(r *run, slots []int) {
		r.splitUnevenly(slots)
		r.last()
	}},
	{"long split", history.Splitting, func(r *run) bool { return canFilter(r) && r.faults > 1 }, func(r *run, slots []int) {
		r.splitUnevenly(slots)
		r.last()
		r.wait(35*time.Second, 40*time.Second) // past the age of ordinary tombstones
	}},
	{"one-way split", history.Splitting, canFilter, func(r *run, slots []int) {
		from, to := slots[:1], slots[1:2+r.rand.IntN(len(slots)-1)]
		if r.rand.IntN(2) == 0 {
			from, to = to, from
		}
		r.block(from, to)
		r.last()
	}},
	{"bridged split", history.Splitting, canFilter, func(r *run, slots []int) {
		half := len(slots) / 2
		r.split(slots[:half], slots[half+1:])
		r.last()
	}},
	{"isolated leader", history.Splitting, canFilter, func(r *run, slots []int) {
		leader := r.leader()
		r.split([]int{leader}, slices.DeleteFunc(slots, func(slot int) bool { return slot == leader }))
		r.last()
	}},
	{"split upon split", history.Splitting, canFilter, func(r *run, slots []int) {
		r.splitUnevenly(slots)
		r.last()
		r.cluster.Heal()
		r.wait(0, 2*time.Second)
		r.splitUnevenly(r.shuffled(slots))
		r.last()
	}},
	{"crash during a split", history.Lossy, canFilter, func(r *run, slots []int) {
		r.splitUnevenly(slots)
		r.last()
		r.crashAndRestart(r.shuffled(slots)[:1])
	}},

	{"delay", history.Rough, nil, func(r *run, slots []int) {
		for _, other := range slots[1:] {
			r.cluster.Delay(slots[0], other, r.upTo(250*time.Millisecond))
			r.cluster.Delay(other, slots[0], r.upTo(250*time.Millisecond))
		}
		r.last()
	}},
	{"lost packets", history.Rough, canFilter, func(r *run, _ []int) {
		r.cluster.LosePackets(0.1 + 0.4*r.rand.Float64())
		r.last()
	}},
	{"broken connections", history.Rough, nil, func(r *run, slots []int) {
		for _, other := range slots[1:] {
			r.cluster.Reset(slots[0], other)
			r.wait(0, time.Second)
		}
	}},
}

// harass plays the run's faults, one after another.
func (r *run) harass() {
	for _, slot := range r.liveSlots() {
		r.meddleWithClock(slot)
	}
	for range r.faults {
		choice := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.possible != nil && !f.possible(r) })
		if len(choice) == 0 {
			break
		}
		f, slots := choice[r.rand.IntN(len(choice))], r.victims()
		r.wait(200*time.Millisecond, time.Second)
		r.meddleWithClock(r.shuffled(slots)[0])
		if !r.during(f.name, f.harm, func() { f.play(r, slots) }) {
			return
		}
	}
	r.wait(0, time.Second)
}

func (r *run) victims() []int {
	slots := r.liveSlots()
	first := []int{slots[0], r.leader(), slots[r.rand.IntN(len(slots))]}[r.rand.IntN(3)]
	slots = r.shuffled(slots)
	i := slices.Index(slots, first)
	slots[0], slots[i] = slots[i], slots[0]
	return slots
}

func (r *run) shuffled(slots []int) []int {
	slots = slices.Clone(slots)
	r.rand.Shuffle(len(slots), func(i, j int) { slots[i], slots[j] = slots[j], slots[i] })
	return slots
}

func (r *run) upTo(d time.Duration) time.Duration { return time.Duration(r.rand.Int64N(int64(d) + 1)) }

// wait has the clients hurry around its end, when the next thing happens.
func (r *run) wait(least, most time.Duration) {
	d, lead := least+r.upTo(most-least), 8*r.latency
	time.Sleep(d - lead)
	r.hurry(min(d, lead) + 12*r.latency)
	time.Sleep(min(d, lead))
}

// last lets a fault go on: sometimes too briefly to be noticed, mostly until sessions have lapsed.
func (r *run) last() {
	r.wait(200*time.Millisecond, 4*time.Second)
	r.meddleWithClock(r.rand.IntN(r.members))
	r.wait(200*time.Millisecond, 6*time.Second)
}

func (r *run) meddleWithClock(slot int) {
	if !r.wrongClocks {
		return
	}
	offset := (r.upTo(10*time.Minute) - 5*time.Minute) >> (r.rand.IntN(3) * 5)
	r.slowest, r.fastest = min(r.slowest, offset), max(r.fastest, offset)
	r.recorder.Amend(func(h *history.History, _ time.Duration) { h.Skew = r.fastest - r.slowest })
	r.cluster.SetClock(slot, offset)
}

func (r *run) crashAndRestart(slots []int) {
	for _, slot := range slots {
		r.crash(slot)
	}
	r.wait(0, 5*time.Second>>(r.rand.IntN(3)*3))
	r.start(slots...)
}

func (r *run) crashDuring(slot int, change func()) {
	var changing sync.WaitGroup
	changing.Go(change)
	r.wait(0, 100*r.latency)
	r.crash(slot)
	changing.Wait()
	r.start(slot)
}

// roll replaces each member in turn, and like a deploy waits only until the new one is ready.
func (r *run) roll(slots []int, drain bool) {
	for _, slot := range slots {
		r.fail(r.stop(slot, drain))
		r.wait(0, 300*time.Millisecond)
		if r.start(slot); !r.awaitReady(slot) {
			return
		}
		r.wait(0, 300*time.Millisecond)
	}
}

func (r *run) block(from, to []int) {
	for _, a := range from {
		for _, b := range to {
			r.cluster.Block(a, b)
		}
	}
}

func (r *run) split(sides ...[]int) {
	for i, side := range sides {
		for _, other := range sides[:i] {
			r.block(side, other)
			r.block(other, side)
		}
	}
}

func (r *run) splitUnevenly(slots []int) {
	minority := 1 + r.rand.IntN((len(slots)-1)/2)
	r.split(slots[:minority], slots[minority:])
}
