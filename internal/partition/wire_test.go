package partition

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
)

func FuzzTable(f *testing.F) {
	seed := &Table{Epoch: 1, Members: ids{2, 3}, Owners: ids{3}, Missing: map[base.MemberID]int64{4: 5}, Clock: 6, First: true}
	seed.Placements[7] = Placement{Pair: Pair{8, 9}, Promote: true, Outdated: true, Followers: ids{10}, Strays: ids{11, 12}, Want: Pair{13, 14}}
	decoded, err := DecodeTable(seed.Encode())
	require.NoError(f, err)
	require.Equal(f, seed, decoded)
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if table, err := DecodeTable(data); err == nil {
			again, err := DecodeTable(table.Encode())
			require.NoError(t, err)
			require.Equal(t, table, again)
		}
	})
}

func FuzzReport(f *testing.F) {
	seed := Report{Policies: 10, Member: 1, Leaving: true, Clock: 2, Known: map[base.MemberID]int64{3: 4}, Holdings: []Holding{
		{Partition: 5, Role: Follower, Branch: 6, Seq: 7, Partial: true, Records: 8, Ties: []uint64{9}},
	}}
	decoded, err := DecodeReport(seed.Encode())
	require.NoError(f, err)
	require.Equal(f, seed, decoded)
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if report, err := DecodeReport(data); err == nil {
			again, err := DecodeReport(report.Encode())
			require.NoError(t, err)
			require.Equal(t, report, again)
			Plan(1, []Report{report}, nil)
		}
	})
}
