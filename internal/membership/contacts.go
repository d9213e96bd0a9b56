package membership

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	// A member whose link breaks stays in the view this long, for a redial.
	redialGrace = 500 * time.Millisecond
	firstRedial = 10 * time.Millisecond
	lastRedial  = time.Second
	// Silent members are redialled, so that a split heals, within these bounds.
	// Join's addresses are tried for ever.
	forgetAfter = 24 * time.Hour
	maxContacts = 1024
	maxGone     = 4096
)

// contact is another member that this one has heard of.
type contact struct {
	id     base.MemberID
	addr   netip.AddrPort
	nudge  chan struct{} // the link has changed, or is worth trying at once
	cancel context.CancelFunc

	linked    bool
	unlinked  time.Time // since when
	card      *card     // its latest
	sent      []byte    // the card that it has of this member
	clockSkew time.Duration
}

func (c *contact) wake() {
	select {
	case c.nudge <- struct{}{}:
	default:
	}
}

// hearOf notes a member that gossip names. Gossip lags, so it revives nobody.
func (m *Membership) hearOf(id base.MemberID, addr netip.AddrPort) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.gone.has(id) {
		m.contact(id, addr)
	}
}

// meet notes a member that has just shaken hands with this one.
func (m *Membership) meet(id base.MemberID, addr netip.AddrPort) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.contact(id, addr); c != nil && id > m.own.ID {
		c.wake() // this end dials
	}
}

func (m *Membership) contact(id base.MemberID, addr netip.AddrPort) *contact {
	if c := m.contacts[id]; c != nil || id == m.own.ID || m.ctx.Err() != nil {
		return c
	}
	if len(m.contacts) >= maxContacts {
		m.forgetLongestSilent()
	}
	ctx, cancel := context.WithCancel(m.ctx)
	c := &contact{id: id, addr: addr, nudge: make(chan struct{}, 1), cancel: cancel, unlinked: time.Now()}
	m.contacts[id] = c
	m.running.Go(func() { m.keepLinked(ctx, c) })
	return c
}

func (m *Membership) forgetLongestSilent() {
	var longest *contact
	for _, c := range m.contacts {
		if !c.linked && (longest == nil || c.unlinked.Before(longest.unlinked)) {
			longest = c
		}
	}
	if longest != nil {
		m.forget(longest)
	}
}

func (m *Membership) forget(c *contact) {
	c.cancel()
	delete(m.contacts, c.id)
	m.poke()
}

func (m *Membership) linkChanged(id base.MemberID, up bool) {
	addr, _ := m.transport.LinkAddr(id)
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.contacts[id]
	if up {
		m.gone.remove(id) // a firewall that rejects can look like a crash
		c = m.contact(id, addr)
	}
	if c == nil {
		return
	}
	c.linked, c.unlinked, c.sent = up, time.Now(), nil
	if !up && c.card != nil && c.card.Left {
		m.bury(c)
	}
	c.wake()
	m.poke()
}

func (m *Membership) bury(c *contact) {
	m.gone.add(c.id)
	m.forget(c)
}

func (m *Membership) keepLinked(ctx context.Context, c *contact) {
	pause := firstRedial
	for ctx.Err() == nil {
		next := time.Now().Add(pause)
		if _, linked := m.transport.LinkAddr(c.id); linked {
			m.gossip.introduce(c.id, c.addr)
			m.measureSkew(ctx, c)
			next, pause = time.Now().Add(skewInterval), firstRedial
		} else {
			m.noteRedial(c, m.transport.Connect(ctx, c.id, c.addr))
			pause = min(2*pause, lastRedial)
		}
		select {
		case <-ctx.Done():
		case <-c.nudge:
		case <-time.After(time.Until(next)):
		}
	}
}

func (m *Membership) noteRedial(c *contact, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case c.linked || m.contacts[c.id] != c:
	case errors.Is(err, transport.ErrRefused):
		m.bury(c)
	case time.Since(c.unlinked) > forgetAfter:
		m.forget(c)
	}
}

// graveyard remembers the latest members that are gone for good.
type graveyard struct {
	ids   map[base.MemberID]bool
	order []base.MemberID
	news  bool
}

// takeNews reports whether one has been added since it was last asked.
func (g *graveyard) takeNews() (news bool) {
	news, g.news = g.news, false
	return news
}

func (g *graveyard) has(id base.MemberID) bool { return g.ids[id] }

func (g *graveyard) remove(id base.MemberID) { delete(g.ids, id) }

func (g *graveyard) add(id base.MemberID) {
	if len(g.order) == maxGone {
		delete(g.ids, g.order[0])
		g.order = g.order[1:]
	}
	g.ids[id], g.order, g.news = true, append(g.order, id), true
}
