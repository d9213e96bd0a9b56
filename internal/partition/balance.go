package partition

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/filbertgrid/filbert/internal/base"
)

// layout is a placement being balanced, with owners known by their index.
type layout struct {
	seats [Count][2]int // primary and backup
	held  [Count]Pair   // where the data is now
	load  []int         // copies per owner
	ids   []base.MemberID
	dice  *rand.Rand // seeded, since a plan depends on its input alone
}

const vacant = -1

// balance changes pairs so that the owners' shares of copies, of primaries and
// of backups each differ by one at most. It evens out the copies first, moving
// as few as it can, and then the roles, which swap without any copying.
func balance(pairs *[Count]Pair, owners []base.MemberID) {
	if len(owners) == 1 {
		for p := range pairs {
			pairs[p] = Pair{Primary: owners[0]}
		}
		return
	}
	l := layout{held: *pairs, load: make([]int, len(owners)), ids: owners, dice: rand.New(rand.NewPCG(uint64(len(owners)), 0))}
	for p, pair := range pairs {
		l.seats[p] = [2]int{slices.Index(owners, pair.Primary), slices.Index(owners, pair.Backup)}
		for _, owner := range l.seats[p] {
			if owner != vacant {
				l.load[owner]++
			}
		}
	}
	l.fill()
	for l.shiftCopy() {
	}
	for l.swapRoles() {
	}
	for p, seats := range l.seats {
		pairs[p] = Pair{owners[seats[0]], owners[seats[1]]}
	}
}

// fill gives each vacant seat to the least loaded owner. Ties go by chance, so
// that a member's partners, who take over when it crashes, are many.
func (l *layout) fill() {
	for p := range l.seats {
		seats := &l.seats[p]
		if seats[0] == vacant {
			seats[0], seats[1] = seats[1], vacant
		}
		for seat := range seats {
			if seats[seat] == vacant {
				others := slices.DeleteFunc(l.dice.Perm(len(l.load)), func(owner int) bool { return owner == seats[1-seat] })
				seats[seat] = slices.MinFunc(others, func(a, b int) int { return cmp.Compare(l.load[a], l.load[b]) })
				l.load[seats[seat]]++
			}
		}
	}
}

// shiftCopy moves one copy to the least loaded owner, if the loads are uneven.
// A copy that has yet to be made is free to move.
func (l *layout) shiftCopy() bool {
	to := slices.Index(l.load, slices.Min(l.load))
	var best *int
	bestGain := 0
	for _, p := range l.dice.Perm(Count) {
		for seat, from := range l.seats[p] {
			if l.load[from]-l.load[to] < 2 || l.seats[p][1-seat] == to {
				continue
			}
			gain := l.load[from]
			if !l.held[p].Has(l.ids[from]) {
				gain += 2 * Count
			}
			if gain > bestGain {
				best, bestGain = &l.seats[p][seat], gain
			}
		}
	}
	if best == nil {
		return false
	}
	l.load[*best]--
	l.load[to]++
	*best = to
	return true
}

// swapRoles helps one owner whose primaries and backups differ by two or more.
func (l *layout) swapRoles() bool {
	for seat := range 2 {
		surplus := make([]int, len(l.load))
		for _, seats := range l.seats {
			surplus[seats[seat]]++
			surplus[seats[1-seat]]--
		}
		if most := slices.Max(surplus); most >= 2 {
			l.passOn(seat, slices.Index(surplus, most), surplus)
			return true
		}
	}
	return false
}

// passOn swaps the roles along the shortest chain of partitions from start to
// an owner that is short of this seat. There is one: the owners that start can
// reach have no surplus between them.
func (l *layout) passOn(seat, start int, surplus []int) {
	via := map[int]int{start: vacant}
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		if surplus[owner] < 0 {
			for owner != start {
				seats := &l.seats[via[owner]]
				owner = seats[seat]
				seats[0], seats[1] = seats[1], seats[0]
			}
			return
		}
		for p, seats := range l.seats {
			if seats[seat] != owner {
				continue
			}
			if _, seen := via[seats[1-seat]]; !seen {
				via[seats[1-seat]] = p
				queue = append(queue, seats[1-seat])
			}
		}
	}
}
