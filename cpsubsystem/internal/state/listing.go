package state

import (
	"slices"
	"strings"

	"github.com/filbertgrid/filbert/internal/wire"
)

// maxPageBytes ends a page of long names before its limit.
const maxPageBytes = 4 << 20

// Query asks for one page of the locks, in the order of their names.
type Query struct {
	Holds  bool // only the keys of holds, as entries
	Prefix string
	From   string // the lowest name to include
	Limit  int
}

// Encode returns the query's encoding.
func (q Query) Encode() []byte {
	b := wire.AppendBytes(wire.AppendBytes(wire.AppendBool(nil, q.Holds), q.Prefix), q.From)
	return wire.AppendInt(b, int64(q.Limit))
}

// DecodeQuery reads a query.
func DecodeQuery(b []byte) (Query, error) {
	r := wire.NewReader(b)
	q := Query{Holds: r.Bool(), Prefix: r.Text(), From: r.Text(), Limit: int(r.Int())}
	if q.Limit < 1 {
		r.Fail()
	}
	return q, r.End()
}

// List answers with Locks or, for holds, with Write. If more follow, Names has
// the From of the next page. It changes nothing, so it stays out of the log.
func (m *Machine) List(q Query) Answer {
	var a Answer
	bytes := 0
	for i, l := range m.firstLocks(q, min(q.Limit, m.locks.Len())+1) {
		if i == q.Limit || bytes > maxPageBytes {
			a.Names = []string{l.name}
			break
		}
		info := l.info()
		bytes += 2*len(info.Name) + len(info.Owner)
		if q.Holds {
			a.Write = append(a.Write, m.describe(l.holders.first.grant))
		} else {
			a.Locks = append(a.Locks, info)
		}
	}
	return a
}

// firstLocks returns the n matching locks with the lowest names, sorted. It
// keeps 2n at most, so a page costs one pass and no sort of everything.
func (m *Machine) firstLocks(q Query, n int) []*lock {
	var kept []*lock
	trim := func() {
		slices.SortFunc(kept, func(a, b *lock) int { return strings.Compare(a.name, b.name) })
		kept = kept[:min(n, len(kept))]
	}
	trimmed := false
	for _, l := range m.locks.Items() {
		if name := l.name; name < q.From || !strings.HasPrefix(name, q.Prefix) || trimmed && name > kept[n-1].name {
			continue
		}
		if q.Holds && (l.holders.first == nil || l.holders.first.grant.holder() == nil) {
			continue
		}
		if kept = append(kept, l); len(kept) == 2*n {
			trim()
			trimmed = true
		}
	}
	trim()
	return kept
}
