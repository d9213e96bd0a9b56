package membership

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/filbertgrid/filbert/internal/base"
)

// Member is one start of one member.
type Member struct {
	ID   base.MemberID
	Addr string
	// Since orders members by age. It is above that of every member seen at
	// joining, so a slow clock cannot make a newcomer the oldest.
	Since   int64
	Leaving bool
	Note    []byte // the CP group's
}

func byAge(a, b Member) int {
	return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.ID, b.ID))
}

func sameMember(a, b Member) bool {
	return a.ID == b.ID && a.Since == b.Since && a.Leaving == b.Leaving && bytes.Equal(a.Note, b.Note)
}

// View is the grid as this member sees it at one moment. It never changes.
type View struct {
	Self    Member
	Joined  bool
	Waiting string // in plain words, why it has not joined
	// Members are the joined members reached both ways, oldest first, this one
	// included. One that falls silent may return under the same ID.
	Members []Member
	// Mesh is Members without the younger end of each link that stays down.
	Mesh []Member
	// Founders is the founding list, on the members that it names.
	Founders []Member
	// Changed is closed when there is a newer View.
	Changed <-chan struct{}
}

func (v *View) same(other *View) bool {
	return v.Joined == other.Joined && v.Waiting == other.Waiting && sameMember(v.Self, other.Self) &&
		slices.EqualFunc(v.Members, other.Members, sameMember) && slices.EqualFunc(v.Mesh, other.Mesh, sameMember)
}

func ids(members []Member) []base.MemberID {
	list := make([]base.MemberID, len(members))
	for i, member := range members {
		list[i] = member.ID
	}
	return list
}
