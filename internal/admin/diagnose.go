package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

const nearlyFull = 0.9

// Problem is something that is wrong, and what to do about it.
type Problem struct {
	What string `json:"what"`
	Do   string `json:"do"`
}

// Diagnose lists the problems that a Report shows, the worst first.
func Diagnose(r Report) []Problem {
	if r.Waiting != "" {
		return []Problem{{
			"This member has not joined a grid: " + r.Waiting + ".",
			"Start the other members, and check that all have the same Join, Name and Secret and can reach each other by TCP and UDP.",
		}}
	}
	problems := lockProblems(r)
	if r.MapTrouble != "" {
		problems = append(problems, Problem{
			"The maps are not safe from a crash yet: " + r.MapTrouble + ".",
			"This mends itself. Stop no member until it has.",
		})
	}
	for _, m := range r.Members {
		problems = append(problems, memberProblems(m)...)
	}
	return problems
}

func lockProblems(r Report) []Problem {
	switch live := r.Voters(); {
	case r.LockTrouble != "" && r.Seats > 0 && 2*live <= r.Seats:
		return []Problem{{
			"Locks, holds and counters are down: " + r.LockTrouble + ".",
			"Bring the missing voters back, or mend the network to them. Only if they are gone for good, run `filbert recover`.",
		}}
	case r.LockTrouble != "":
		return []Problem{{
			"Locks, holds and counters have no leader: " + r.LockTrouble + ".",
			"An election takes a second or two. If this lasts, check the network between the members, and their logs.",
		}}
	case live < r.Seats:
		return []Problem{{
			fmt.Sprintf("Only %d of %d voters are live.", live, r.Seats),
			"Start another member, which takes the empty seat by itself. Stop no voter until then.",
		}}
	case !r.LocksSafe:
		return []Problem{{"The voters are changing.", "This takes a moment. Stop no member until it is over."}}
	}
	return []Problem{}
}

func memberProblems(m Member) (problems []Problem) {
	note := func(what, do string) { problems = append(problems, Problem{"Member " + m.Addr + " " + what, do}) }
	if slices.Contains(m.Roles, Excluded) {
		note("cannot reach every other member, so it holds no partitions.", "Mend its network, or restart it elsewhere.")
	}
	v := m.Vitals
	if v == nil {
		note("did not answer in time.", "Check whether it is paused, overloaded or cut off. It is dropped within 5 s of silence.")
		return problems
	}
	if used := float64(v.Bytes) / float64(v.MaxBytes); used >= nearlyFull {
		note(fmt.Sprintf("has used %.0f%% of its MaxBytes; at the limit, writes fail.", 100*used),
			"Add members, raise MaxBytes, or give entries a TTL.")
	}
	if v.ClockSkew > base.WorrisomeSkew {
		note(fmt.Sprintf("has a clock %v apart from another's, so entries may expire early or late.", v.ClockSkew.Round(time.Second/10)),
			"Synchronise the machines' clocks.")
	}
	if v.LostPartitions > 0 {
		note(fmt.Sprintf("has, at some time since it joined, started %d partitions empty, or from an old copy, as both their current copies were out of reach.", v.LostPartitions),
			"After a split their entries come back. After two crashes at once they are lost: load them again from their source.")
	}
	return problems
}
