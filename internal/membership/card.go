package membership

import (
	"encoding/json"
	"slices"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	methodCard = transport.MembershipMethods + iota
	methodClock
)

// card is what a member tells every other, on connecting and at each change.
type card struct {
	Member
	Joined  bool            `json:",omitempty"`
	Left    bool            `json:",omitempty"` // memberlist cannot tell leaving from dying
	Reaches []base.MemberID `json:",omitempty"` // its Members, by ID
	Backs   *proposal       `json:",omitempty"`
	// Founding goes only to members that have not joined: it may name them.
	Founding []Member `json:",omitempty"`
}

func (c *card) reaches(id base.MemberID) bool {
	_, found := slices.BinarySearch(c.Reaches, id)
	return found
}

func (m *Membership) receiveCard(r transport.Request) {
	received := new(card)
	if json.Unmarshal(r.Body, received) != nil || received.ID != r.From {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.contacts[r.From]; c != nil {
		c.card = received
		m.poke()
	}
}

// sendCards tells each linked member this one's card, unless it has it already.
func (m *Membership) sendCards() {
	own := m.own
	forStrangers, _ := json.Marshal(own)
	own.Founding = nil
	forMembers, _ := json.Marshal(own)
	for id, c := range m.contacts {
		encoded := forStrangers
		if c.card != nil && c.card.Joined {
			encoded = forMembers
		}
		if c.linked && !slices.Equal(c.sent, encoded) && m.transport.Peer(id).Send(methodCard, encoded) == nil {
			c.sent = encoded
		}
	}
}
