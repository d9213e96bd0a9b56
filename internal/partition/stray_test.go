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
