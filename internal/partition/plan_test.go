package partition

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

type ids = []base.MemberID

// reportsAfter is what members hold once they have carried out t.
func reportsAfter(t *Table, members ids, leaving base.MemberID) []Report {
	var reports []Report
	for _, id := range members {
		report := Report{Member: id, Leaving: id == leaving}
		for p := 0; t != nil && p < Count; p++ {
			holding := Holding{Partition: uint8(p), Role: Follower, Branch: 1, Ties: []uint64{7}}
			if want := t.Placements[p].Want; want.Has(id) {
				if want.Primary == id {
					holding.Role = Primary
				}
				report.Holdings = append(report.Holdings, holding)
			}
		}
		reports = append(reports, report)
	}
	return reports
}

func requireEven(t *testing.T, table *Table) {
	primaries, backups, copies := map[base.MemberID]int{}, map[base.MemberID]int{}, map[base.MemberID]int{}
	for _, id := range table.Owners {
		primaries[id], backups[id], copies[id] = 0, 0, 0
	}
	for _, placement := range table.Placements {
		want := placement.Want
		require.NotEqual(t, want.Primary, want.Backup)
		require.Equal(t, len(table.Owners) == 1, want.Backup == 0)
		primaries[want.Primary]++
		copies[want.Primary]++
		if want.Backup != 0 {
			backups[want.Backup]++
			copies[want.Backup]++
		}
	}
	for _, share := range []map[base.MemberID]int{primaries, backups, copies} {
		require.Len(t, share, len(table.Owners))
		counts := slices.Collect(maps.Values(share))
		require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1)
	}
}

func copiesMade(before, after *Table) int {
	n := 0
	for p, placement := range after.Placements {
		for _, id := range (ids{placement.Want.Primary, placement.Want.Backup}) {
			if id != 0 && !before.Placements[p].Want.Has(id) {
				n++
			}
		}
	}
	return n
}

func TestRandomJoinsAndDeparturesKeepSharesEvenAndMoveLittle(t *testing.T) {
	for seed := range uint64(4) {
		dice := rand.New(rand.NewPCG(seed, 0))
		members, next := ids{1}, base.MemberID(2)
		table := Plan(1, reportsAfter(nil, members, 0), nil)
		for range 50 {
			before := table
			if len(members) < 3 || dice.IntN(10) < 4+int(seed) {
				members, next = append(members, next), next+1
				table = Plan(2, reportsAfter(before, members, 0), before)
				require.Equal(t, 2*Count/len(members), copiesMade(before, table), "a join copies the newcomer's share and no more")
			} else {
				gone := members[dice.IntN(len(members))]
				reporting, share := members, 2*Count/len(members)+1
				members = slices.DeleteFunc(slices.Clone(members), func(id base.MemberID) bool { return id == gone })
				if dice.IntN(2) == 0 {
					reporting = members // a crash
				}
				table = Plan(2, reportsAfter(before, reporting, gone), before)
				require.LessOrEqual(t, copiesMade(before, table), share+2)
			}
			for p, placement := range table.Placements {
				require.True(t, before.Placements[p].Want.Has(placement.Primary), "a primary has the data")
			}
			require.Equal(t, members, table.Owners)
			requireEven(t, table)
			require.Zero(t, Plan(3, reportsAfter(table, members, 0), nil).Unsettled(), "a new publisher moves nothing")
		}
	}
}

func TestMoreOwnersThanCopies(t *testing.T) {
	var members ids
	for id := range base.MemberID(600) {
		members = append(members, id+1)
	}
	requireEven(t, Plan(1, reportsAfter(nil, members, 0), nil))
}

func TestChoiceOfPrimary(t *testing.T) {
	tie := []uint64{7}
	for name, c := range map[string]struct {
		copies []Holding // of members 1, 2, ...
		want   Placement
	}{
		"a primary keeps its tied follower and sheds an untied one": {
			[]Holding{{Role: Follower, Ties: []uint64{8}}, {Role: Follower, Ties: tie}, {Role: Primary, Ties: tie}},
			Placement{Pair: Pair{3, 2}, Followers: ids{2}},
		},
		"a partial follower is no backup": {
			[]Holding{{Role: Primary, Ties: tie}, {Role: Follower, Partial: true, Ties: tie}},
			Placement{Primary: 1, Followers: ids{2}},
		},
		"the follower that is furthest on is promoted": {
			[]Holding{{Role: Follower, Seq: 4, Records: 9}, {Role: Follower, Seq: 5}},
			Placement{Primary: 2, Promote: true},
		},
		"a partial copy never beats a complete one": {
			[]Holding{{Role: Follower, Branch: 2, Seq: 9, Partial: true}, {Role: Stray, Branch: 1}},
			Placement{Primary: 2, Promote: true},
		},
		"a partial copy beats none": {
			[]Holding{{Role: Follower, Partial: true}},
			Placement{Primary: 1, Promote: true},
		},
		"a primary that returns alone merges into the branch with two copies": {
			[]Holding{{Role: Primary, Branch: 1, Records: 9}, {Role: Primary, Branch: 2, Ties: tie}, {Role: Follower, Branch: 2, Ties: tie}},
			Placement{Pair: Pair{2, 3}, Followers: ids{3}, Strays: ids{1}},
		},
		"a side that began empty loses": {
			[]Holding{{Role: Primary, Branch: 2}, {Role: Primary, Branch: 1, Records: 9}},
			Placement{Primary: 2, Strays: ids{1}},
		},
		"a stray is merged, not the follower that it had left behind": {
			[]Holding{{Role: Primary, Branch: 2}, {Role: Follower, Branch: 1, Seq: 4}, {Role: Stray, Branch: 1, Seq: 9}},
			Placement{Primary: 1, Strays: ids{3}},
		},
		"a stray is promoted, not the follower that it had left behind": {
			[]Holding{{Role: Follower, Seq: 4}, {Role: Stray, Seq: 9}},
			Placement{Primary: 2, Promote: true},
		},
		"a follower that is as far on as a stray is promoted, since it has the journal": {
			[]Holding{{Role: Stray, Seq: 9}, {Role: Follower, Seq: 9}},
			Placement{Primary: 2, Promote: true},
		},
		"a follower of another branch is merged, though its primary is gone": {
			[]Holding{{Role: Primary, Branch: 1}, {Role: Follower, Branch: 2, Records: 9}},
			Placement{Primary: 1, Strays: ids{2}},
		},
	} {
		var copies []replica
		for i := range c.copies {
			copies = append(copies, replica{&c.copies[i], base.MemberID(i + 1)})
		}
		assert.Equal(t, c.want, place(copies), name)
	}
}

func TestKeysLieWhereOtherReleasesPutThem(t *testing.T) {
	assert.Equal(t, 0x99, Of("")) // the last byte of XXH64's value for no input
}
