package listeners

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
)

// redialPause separates polls of a member that did not answer.
const redialPause = 50 * time.Millisecond

// A poller keeps one poll open at each primary, for one subscription. Only that
// subscription's goroutine uses it.
type poller struct {
	client *client
	id     uint64
	query  Query

	cursors [partitions]cursor
	modes   [partitions]mode

	routes  *routes
	members map[base.MemberID]*contact
	planned bool // each contact's wanted fits routes and modes
	inbox   inbox
	alarm   *time.Timer
	alarmAt time.Time // zero while the alarm is not set
	body    []byte
	slots   []slot
	items   []item
}

// A contact is a member that has a session for this subscription.
type contact struct {
	wanted, asked [partitions]mode
	open          *call // nil if no poll awaits an answer
	notBefore     time.Time
}

// A call is one poll on its way.
type call struct {
	inbox  *inbox
	member base.MemberID
	answer []byte
	err    error
}

type inbox struct {
	mu      sync.Mutex
	calls   []*call
	arrived chan struct{}
}

func (c *call) Complete(answer []byte, err error) {
	c.answer, c.err = bytes.Clone(answer), err
	c.inbox.mu.Lock()
	c.inbox.calls = append(c.inbox.calls, c)
	c.inbox.mu.Unlock()
	signal(c.inbox.arrived)
}

func (in *inbox) take() *call {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.calls) == 0 {
		return nil
	}
	c := in.calls[0]
	in.calls[0], in.calls = nil, in.calls[1:]
	return c
}

func newPoller(c *client, q Query) *poller {
	p := &poller{
		client: c, id: c.lastID.Add(1), query: q, members: map[base.MemberID]*contact{},
		inbox: inbox{arrived: make(chan struct{}, 1)}, alarm: time.NewTimer(0),
	}
	p.alarm.Stop()
	return p
}

func (p *poller) setMode(partition uint8, m mode) {
	p.modes[partition], p.planned = m, false
}

func (p *poller) setAllModes(m mode) {
	for i := range p.modes {
		p.setMode(uint8(i), m)
	}
}

// begin readies a new subscription. A group that is founded needs no place: the
// partitions know it, or else must give it a Gap.
func (p *poller) begin(ctx context.Context) error {
	if p.query.Group != "" {
		var founded bool
		err := p.survey(ctx, probing, func(it item) { founded = founded || it.cursor != cursor{} })
		if err != nil || founded {
			return err
		}
	}
	return p.place(ctx)
}

// place moves every cursor to where a new subscription begins.
func (p *poller) place(ctx context.Context) error {
	return p.survey(ctx, placing, func(it item) { p.cursors[it.partition].moveTo(it.cursor) })
}

// survey gets one answer from each partition, and leaves them all resting.
func (p *poller) survey(ctx context.Context, question mode, answered func(item)) error {
	p.setAllModes(question)
	for left := partitions; left > 0; {
		items, err := p.next(ctx)
		if err != nil {
			return err
		}
		for _, it := range items {
			if p.modes[it.partition] == question {
				answered(it)
				p.setMode(it.partition, resting)
				left--
			}
		}
	}
	return nil
}

// next waits for an answer, and returns its items, which are valid until the next
// call. The caller moves the cursors. When the alarm goes off it returns none.
func (p *poller) next(ctx context.Context) ([]item, error) {
	clear(p.items) // they point into the last answer
	for ctx.Err() == nil {
		p.dispatch()
		if c := p.inbox.take(); c != nil {
			return p.receive(c)
		}
		select {
		case <-p.inbox.arrived:
		case <-p.routes.changed:
		case <-ctx.Done():
		case <-p.alarm.C:
			p.alarmAt = time.Time{}
			return nil, nil
		}
	}
	return nil, ctx.Err()
}

func (p *poller) receive(c *call) ([]item, error) {
	m := p.members[c.member]
	if m == nil || m.open != c {
		return nil, nil // a later poll has replaced it
	}
	m.open = nil
	err := c.err
	if err == nil {
		if p.items, err = decodeAnswer(p.items[:0], c.answer); err == nil {
			return p.items, nil
		}
	}
	m.notBefore = time.Now().Add(redialPause)
	if errors.Is(err, base.ErrTooLarge) {
		return nil, err
	}
	return nil, nil
}

// wakeBy makes next return by then.
func (p *poller) wakeBy(t time.Time) {
	if p.alarmAt.IsZero() || t.Before(p.alarmAt) {
		p.alarmAt = t
		p.alarm.Reset(time.Until(t))
	}
}

// dispatch polls each primary that has no open poll for the right partitions.
func (p *poller) dispatch() {
	p.plan()
	for id, m := range p.members {
		if m.open != nil && m.asked == m.wanted {
			continue
		}
		m.open = nil
		if !m.notBefore.IsZero() && time.Now().Before(m.notBefore) {
			p.wakeBy(m.notBefore)
			continue
		}
		m.open, m.asked, m.notBefore = &call{inbox: &p.inbox, member: id}, m.wanted, time.Time{}
		if err := p.client.transport.Peer(id).Go(methodPoll, m.open, p.encode(m, false)); err != nil {
			m.open.Complete(nil, err)
		}
	}
}

// plan shares the partitions out among their primaries.
func (p *poller) plan() {
	latest := p.client.routes.Load()
	if p.planned && p.routes == latest {
		return
	}
	p.routes, p.planned = latest, true
	for _, m := range p.members {
		clear(m.wanted[:])
	}
	for i, id := range latest.primaries {
		if id == 0 {
			continue
		}
		if p.members[id] == nil {
			p.members[id] = &contact{}
		}
		p.members[id].wanted[i] = p.modes[i]
	}
	for id, m := range p.members {
		if m.wanted == [partitions]mode{} {
			p.dismiss(id)
		}
	}
}

// dismiss ends the member's session. If the message is lost, so is the link,
// which ends the session too.
func (p *poller) dismiss(id base.MemberID) {
	_ = p.client.transport.Peer(id).Send(methodPoll, p.encode(p.members[id], true))
	delete(p.members, id)
}

// close ends the sessions, and tells them how far a consumer got.
func (p *poller) close() {
	p.alarm.Stop()
	if p.setAllModes(resting); p.query.Group == "" {
		p.setAllModes(unasked)
	}
	p.plan()
	for id := range p.members {
		p.dismiss(id)
	}
}

func (p *poller) encode(m *contact, last bool) []byte {
	p.slots = p.slots[:0]
	for i, wanted := range &m.wanted {
		if wanted != unasked {
			p.slots = append(p.slots, slot{uint8(i), wanted, p.cursors[i]})
		}
	}
	p.body = appendPoll(p.body[:0], poll{p.id, p.query, last, p.slots})
	return p.body
}
