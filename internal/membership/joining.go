package membership

import (
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// A newcomer waits this long to meet every member before it joins with a partial view.
const introductionTime = 2 * time.Second

// tryJoining joins the grid of a linked member, or takes the next step towards
// a new one. It returns why this member still waits, if it does.
func (m *Membership) tryJoining(now time.Time) string {
	if len(m.cfg.Join) == 0 {
		m.found(nil)
		return ""
	}
	peers := map[base.MemberID]*card{}
	var insider *card
	for id, c := range m.contacts {
		if c.linked && c.card != nil {
			peers[id] = c.card
			if c.card.Joined && (insider == nil || m.namedIn(c.card.Founding)) {
				insider = c.card
			}
		}
	}
	if insider != nil {
		return m.enter(insider, peers, now)
	}

	unanswered, refusals := m.seeds.problems(func(id base.MemberID) bool {
		return id == m.own.ID || peers[id] != nil || m.gone.has(id)
	})
	f := forming{
		self: m.own.ID, expect: m.cfg.Expect, backs: m.own.Backs, nextRound: m.rounds + 1,
		peers: peers, unanswered: unanswered, gone: m.gone.has,
	}
	backs, agreed := f.step()
	if backs != nil && backs.Proposer == m.own.ID {
		m.rounds = backs.Round
	}
	if m.own.Backs = backs; !agreed {
		return f.waiting(refusals)
	}
	m.found(peers)
	return ""
}

func (m *Membership) namedIn(list []Member) bool { return slices.Contains(ids(list), m.own.ID) }

func (m *Membership) found(peers map[base.MemberID]*card) {
	founding := []Member{m.own.Member}
	for _, peer := range peers {
		founding = append(founding, peer.Member)
	}
	since := m.cfg.Wall().UnixMicro()
	for i := range founding {
		founding[i].Since = since
	}
	slices.SortFunc(founding, byAge)
	m.join(since, founding)
}

func (m *Membership) enter(insider *card, peers map[base.MemberID]*card, now time.Time) string {
	if m.namedIn(insider.Founding) {
		m.join(insider.Founding[0].Since, insider.Founding)
		return ""
	}
	if m.sawGrid.IsZero() {
		m.sawGrid = now
	}
	unmet := slices.ContainsFunc(insider.Reaches, func(id base.MemberID) bool {
		return peers[id] == nil && !m.gone.has(id)
	})
	if unmet && m.lasting(m.sawGrid, introductionTime, now) {
		return "it has found the grid and is meeting its members"
	}
	since := m.cfg.Wall().UnixMicro()
	for _, peer := range peers {
		since = max(since, peer.Since+1)
	}
	m.join(since, insider.Founding)
	return ""
}

func (m *Membership) join(since int64, founding []Member) {
	m.own.Joined, m.own.Since, m.own.Founding, m.own.Backs = true, since, founding, nil
}
