package state

import (
	"bytes"
	"fmt"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/wire"
)

// Restore returns the machine that a snapshot describes. It refuses one whose
// parts do not fit together, so that damage cannot surface later as a panic.
func Restore(snapshot []byte) (*Machine, error) {
	r := restorer{Reader: wire.NewReader(snapshot), m: New()}
	if err := checkFormat("snapshot", r.Byte()); err != nil {
		return nil, err
	}
	r.m.now, r.m.fence = Time(r.Int()), base.Fence(r.Int())
	r.require(0 <= r.m.now && r.m.now <= maxTime && 0 <= r.m.fence && r.m.fence <= maxFence)
	r.each(r.session)
	r.each(r.pin)
	r.each(r.grant)
	r.each(r.counter)
	if err := r.End(); err != nil {
		return nil, fmt.Errorf("a snapshot of the locks is damaged: %w", err)
	}
	return r.m, nil
}

type restorer struct {
	wire.Reader
	m *Machine
}

// require fails the restore unless ok, and reports whether all is still well.
func (r *restorer) require(ok bool) bool {
	if !ok {
		r.Fail()
	}
	return r.Err() == nil
}

func (r *restorer) each(read func()) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		read()
	}
}

func (r *restorer) ticket() ticket { return ticket{base.MemberID(r.Fixed()), r.Uint()} }

func (r *restorer) session() {
	s := &session{
		id: r.Fixed(), member: base.MemberID(r.Fixed()), deadline: Time(r.Int()), lapsed: r.Bool(),
		number: r.Uint(), answers: bytes.Clone(r.Bytes()), heard: r.Uint(), notices: readNotices(&r.Reader),
	}
	r.require(s.id != 0)
	r.m.sessions.put(s.id, s)
	r.m.sessionsDue = min(r.m.sessionsDue, s.due())
}

// runningPin reads a reference to a pin that does not wait.
func (r *restorer) runningPin() *pin {
	p := r.m.pins.items[r.ticket()]
	r.require(p != nil && p.behind == nil)
	return p
}

func (r *restorer) pin() {
	p := &pin{ticket: r.ticket(), session: r.Uint()}
	if r.Bool() {
		p.behind, p.covered = r.runningPin(), r.Bool()
	}
	if r.require(!r.m.inUse(p.ticket)) {
		r.m.addPin(p)
	}
}

func (r *restorer) grant() {
	g := &grant{
		ticket: r.ticket(), session: r.Uint(), fence: base.Fence(r.Int()), weight: r.Int(),
		owner: r.Text(), ttl: time.Duration(r.Int()), deadline: Time(r.Int()),
	}
	locks := r.locks()
	if !r.require(len(locks) > 0 && !r.m.inUse(g.ticket) && (!g.waiting() || g.deadline == 0)) {
		return
	}
	r.m.addGrant(g, locks...)
	if r.Bool() {
		g.upgrades = r.m.request(r.ticket())
		r.require(g.waiting() && g.upgrades != nil && g.upgrades != g)
	}
	if g.waiting() {
		r.m.wait(g)
	} else {
		r.m.hold(g, g.fence)
	}
	if r.Bool() {
		r.binding(g)
	}
	r.require((g.ticket.number == 0) == (g.holder() != nil))
	if g.deadline != 0 {
		r.m.setDeadline(g, g.deadline)
	}
}

func (r *restorer) locks() []*lock {
	kind, capacity := Kind(r.Byte()), r.Int()
	var names []string
	r.each(func() { names = append(names, r.Text()) })
	r.require(len(distinct(names)) == len(names))

	locks := make([]*lock, len(names))
	for i, name := range names {
		if locks[i] = r.m.lockNamed(name); locks[i] == nil {
			locks[i] = r.m.addLock(name, kind, capacity)
		}
	}
	return locks
}

func (r *restorer) binding(g *grant) {
	b := &binding{mapName: r.Text(), key: r.Text(), renewal: r.Uint()}
	r.require(g.deadline != 0)
	if !r.Bool() {
		r.m.bind(g, b)
		return
	}
	b.holder, b.confirmed = r.m.holderFor(b.mapName, r.Text()), r.Bool()
	r.require(len(g.places) == 1 && g.places[0].lock == r.m.keyLock(b.mapName, b.key))
	r.m.bind(g, b)
	if r.Bool() {
		if p := r.runningPin(); p != nil {
			r.m.pinKey(p, g)
		}
	}
}

func (r *restorer) counter() {
	n := r.m.addCounter(r.Text())
	n.value = r.Int()
	r.each(func() { r.m.addTaking(n, r.Text(), taking{r.Int(), r.Int()}) })
}
