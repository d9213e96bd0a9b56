package partition

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/filbertgrid/filbert/internal/base"
)

func TestOfEqualCopiesTheStrayIsMergedAndTheFollowerPromoted(t *testing.T) {
	follower := replica{&Holding{Role: Follower, Branch: 1, Seq: 7}, 1}
	stray := replica{&Holding{Role: Stray, Branch: 1, Seq: 7}, 2}
	primary := replica{&Holding{Role: Primary, Branch: 2, Seq: 9}, 3}
	assert.Equal(t, []base.MemberID{stray.member}, place([]replica{follower, stray, primary}).Strays)
	assert.Equal(t, follower.member, place([]replica{stray, follower}).Primary)
}

func TestACopyIsOutdatedOnlyIfThoseWhoWentOnWithoutItHaveNone(t *testing.T) {
	const old, witness, other = 1, 2, 3
	holding := []Holding{{Role: Follower, Branch: 1}}
	reports := []Report{
		{Member: old, Holdings: holding},
		{Member: witness, Known: map[base.MemberID]int64{old: 5, witness: Present, other: Present}},
	}
	outdated := func(reports ...Report) bool { return Plan(2, reports, nil).Placements[0].Outdated }
	assert.True(t, outdated(reports...))
	assert.False(t, outdated(reports[0], reports[1], Report{Member: other}), "all are here, so it has been merged and moved")
	reports[1].Holdings = []Holding{{Role: Follower, Branch: 2, Partial: true}}
	assert.True(t, outdated(reports...))
	reports[1].Holdings[0].Partial = false
	assert.False(t, outdated(reports...))
}
