package membership

import (
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// Members notice a crash or a silence at different moments. A link counts as
// down only after longer than they can differ, or a survivor would be excluded
// in place of the dead.
const linkDownTime = 2 * time.Second

type pair struct{ older, younger base.MemberID }

// mesh keeps, oldest first, each member whose links to all that were kept are up.
func mesh(members []Member, down func(pair) bool) []Member {
	var kept []Member
	for _, member := range members {
		if !slices.ContainsFunc(kept, func(older Member) bool { return down(pair{older.ID, member.ID}) }) {
			kept = append(kept, member)
		}
	}
	return kept
}

func (m *Membership) meshOf(members []Member, now time.Time) []Member {
	downSince := map[pair]time.Time{}
	for i, younger := range members {
		for _, older := range members[:i] {
			if m.cardOf(older.ID).reaches(younger.ID) && m.cardOf(younger.ID).reaches(older.ID) {
				continue
			}
			link := pair{older.ID, younger.ID}
			if downSince[link] = m.downSince[link]; downSince[link].IsZero() {
				downSince[link] = now
			}
		}
	}
	m.downSince = downSince
	return mesh(members, func(link pair) bool {
		since, down := downSince[link]
		return down && !m.lasting(since, linkDownTime, now)
	})
}

func (m *Membership) cardOf(id base.MemberID) *card {
	if id == m.own.ID {
		return &m.own
	}
	return m.contacts[id].card
}
