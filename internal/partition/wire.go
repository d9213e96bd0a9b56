package partition

import (
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Tables and reports are binary because every failover waits for them.

// Encode returns the table's wire form.
func (t *Table) Encode() []byte {
	b := wire.AppendFixed(wire.AppendFixed(make([]byte, 0, 48*Count), uint64(t.Epoch)), uint64(t.Clock))
	b = appendTimes(appendList(appendList(wire.AppendBool(b, t.First), t.Members), t.Owners), t.Missing)
	for i := range t.Placements {
		p := &t.Placements[i]
		b = appendPair(appendPair(wire.AppendBool(wire.AppendBool(b, p.Promote), p.Outdated), p.Pair), p.Want)
		b = appendList(appendList(b, p.Followers), p.Strays)
	}
	return b
}

// DecodeTable reads what Table.Encode wrote.
func DecodeTable(b []byte) (*Table, error) {
	in := wire.NewReader(b)
	t := &Table{
		Epoch: Epoch(in.Fixed()), Clock: base.Version(in.Fixed()), First: in.Bool(),
		Members: readList[base.MemberID](&in), Owners: readList[base.MemberID](&in), Missing: readTimes(&in),
	}
	for i := range t.Placements {
		t.Placements[i] = Placement{
			Promote: in.Bool(), Outdated: in.Bool(), Pair: readPair(&in), Want: readPair(&in),
			Followers: readList[base.MemberID](&in), Strays: readList[base.MemberID](&in),
		}
	}
	if len(t.Members) == 0 {
		in.Fail()
	}
	return t, in.End()
}

// Encode returns the report's wire form.
func (r *Report) Encode() []byte {
	b := wire.AppendFixed(wire.AppendFixed(wire.AppendFixed(nil, r.Policies), uint64(r.Member)), uint64(r.Clock))
	b = wire.AppendUint(appendTimes(wire.AppendBool(b, r.Leaving), r.Known), uint64(len(r.Holdings)))
	for _, h := range r.Holdings {
		b = wire.AppendFixed(wire.AppendBool(append(b, h.Partition, byte(h.Role)), h.Partial), uint64(h.Branch))
		b = appendList(wire.AppendInt(wire.AppendUint(b, h.Seq), int64(h.Records)), h.Ties)
	}
	return b
}

// DecodeReport reads what Report.Encode wrote.
func DecodeReport(b []byte) (Report, error) {
	in := wire.NewReader(b)
	r := Report{
		Policies: in.Fixed(), Member: base.MemberID(in.Fixed()), Clock: base.Version(in.Fixed()),
		Leaving: in.Bool(), Known: readTimes(&in),
	}
	for n := in.Count(); n > 0 && in.Err() == nil; n-- {
		r.Holdings = append(r.Holdings, Holding{
			Partition: in.Byte(), Role: Role(in.Byte()), Partial: in.Bool(), Branch: Epoch(in.Fixed()),
			Seq: in.Uint(), Records: int(in.Int()), Ties: readList[uint64](&in),
		})
	}
	return r, in.End()
}

func appendPair(b []byte, p Pair) []byte {
	return wire.AppendFixed(wire.AppendFixed(b, uint64(p.Primary)), uint64(p.Backup))
}

func readPair(in *wire.Reader) Pair {
	return Pair{base.MemberID(in.Fixed()), base.MemberID(in.Fixed())}
}

func appendList[T ~uint64](b []byte, list []T) []byte {
	b = wire.AppendUint(b, uint64(len(list)))
	for _, item := range list {
		b = wire.AppendFixed(b, uint64(item))
	}
	return b
}

func readList[T ~uint64](in *wire.Reader) (list []T) {
	for n := in.Count(); n > 0 && in.Err() == nil; n-- {
		list = append(list, T(in.Fixed()))
	}
	return list
}

func appendTimes(b []byte, times map[base.MemberID]int64) []byte {
	b = wire.AppendUint(b, uint64(len(times)))
	for id, at := range times {
		b = wire.AppendInt(wire.AppendFixed(b, uint64(id)), at)
	}
	return b
}

func readTimes(in *wire.Reader) map[base.MemberID]int64 {
	times := map[base.MemberID]int64{}
	for n := in.Count(); n > 0 && in.Err() == nil; n-- {
		id := base.MemberID(in.Fixed())
		times[id] = in.Int()
	}
	return times
}
