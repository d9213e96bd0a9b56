package membership

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

// Config says how to find or form a grid.
type Config struct {
	Transport *transport.Transport
	Join      []transport.Address // empty for a grid of one
	Expect    int
	Wall      func() time.Time
	Logger    *slog.Logger
}

// Membership keeps a link to every member, and a View of those that are live.
type Membership struct {
	cfg       Config
	transport *transport.Transport
	gossip    gossip
	view      atomic.Pointer[View]

	ctx     context.Context
	cancel  context.CancelFunc
	poked   chan struct{}
	running sync.WaitGroup

	mu        sync.Mutex
	own       card
	contacts  map[base.MemberID]*contact
	gone      graveyard
	seeds     seeds
	rounds    int // founding lists proposed
	sawGrid   time.Time
	downSince map[pair]time.Time
	lookAgain time.Time     // when the view changes by time alone
	changed   chan struct{} // the current view's
}

// New registers with the transport. Nothing runs until Start.
func New(cfg Config) *Membership {
	t := cfg.Transport
	m := &Membership{
		cfg: cfg, transport: t, poked: make(chan struct{}, 1), changed: make(chan struct{}),
		contacts: map[base.MemberID]*contact{}, gone: graveyard{ids: map[base.MemberID]bool{}},
	}
	m.gossip.hearOf, m.gossip.alive = m.hearOf, map[base.MemberID]bool{}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if m.own.ID = t.Self(); t.Addr().IsValid() {
		m.own.Addr = t.Addr().String()
	}
	for _, address := range cfg.Join {
		m.seeds = append(m.seeds, &seed{address: address, lookupErr: errNotYet, probes: map[netip.AddrPort]*probe{}})
	}
	m.view.Store(&View{Self: m.own.Member, Waiting: "it is starting", Changed: m.changed})
	t.Handle(methodCard, m.receiveCard)
	t.Handle(methodClock, m.tellClock)
	t.OnLink(m.linkChanged)
	t.OnKnock(m.meet)
	return m
}

// Start serves the transport and looks for the grid. A grid of one has joined
// when it returns.
func (m *Membership) Start() error {
	if len(m.seeds) > 0 {
		if err := m.gossip.start(m.ctx, m.transport, m.cfg.Logger); err != nil {
			return fmt.Errorf("starting gossip: %w", err)
		}
	}
	m.transport.Serve()
	m.refresh()
	m.running.Go(m.keepViewFresh)
	m.running.Go(m.warnUntilJoined)
	for _, s := range m.seeds {
		m.running.Go(func() { m.watchSeed(s) })
	}
	return nil
}

// View is the current view.
func (m *Membership) View() *View { return m.view.Load() }

// Gone reports that a member has left or crashed, where one that is merely
// missing from the view may be behind a split.
func (m *Membership) Gone(id base.MemberID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.gone.has(id)
}

// SetNote changes what every member sees as this one's Note.
func (m *Membership) SetNote(note []byte) {
	m.amend(func(own *card) { own.Note = bytes.Clone(note) })
}

// MarkLeaving tells every member that this one is handing over its work.
func (m *Membership) MarkLeaving() {
	m.amend(func(own *card) { own.Leaving = true })
}

func (m *Membership) amend(change func(*card)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.own)
	m.poke()
}

// Leave says goodbye to every member, and closes the links in good order.
func (m *Membership) Leave(ctx context.Context) {
	m.mu.Lock()
	m.cancel()
	m.own.Left = true
	m.sendCards()
	m.mu.Unlock()
	m.transport.Leave(ctx)
}

// Close stops the transport too, without a word to anybody.
func (m *Membership) Close() {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.transport.Close()
	m.running.Wait()
	if m.gossip.list != nil {
		_ = m.gossip.list.Shutdown()
		m.gossip.port.running.Wait()
	}
}

func (m *Membership) poke() {
	select {
	case m.poked <- struct{}{}:
	default:
	}
}

// lasting reports whether a period has yet to end, and has the view made anew when it does.
func (m *Membership) lasting(since time.Time, period time.Duration, now time.Time) bool {
	end := since.Add(period)
	if now.Before(end) && (m.lookAgain.IsZero() || end.Before(m.lookAgain)) {
		m.lookAgain = end
	}
	return now.Before(end)
}

func (m *Membership) keepViewFresh() {
	for {
		var due <-chan time.Time
		if at := m.refresh(); !at.IsZero() {
			due = time.After(time.Until(at))
		}
		select {
		case <-m.ctx.Done():
			return
		case <-m.poked:
		case <-due:
		}
	}
}

// refresh sends out this member's card and publishes the view, if they have changed.
func (m *Membership) refresh() (lookAgain time.Time) {
	m.mu.Lock()
	m.lookAgain = time.Time{}
	old, view := m.view.Load(), m.look(time.Now())
	m.sendCards()
	// Gone is part of what the engines see, though not of the View.
	if m.gone.takeNews() || !view.same(old) {
		previous := m.changed
		m.changed = make(chan struct{})
		view.Changed = m.changed
		m.view.Store(view)
		close(previous)
	}
	lookAgain = m.lookAgain
	m.mu.Unlock()
	if len(m.seeds) > 0 && !slices.Equal(ids(old.Members), ids(view.Members)) {
		m.logMembers(view.Members)
	}
	return lookAgain
}

func (m *Membership) look(now time.Time) *View {
	if !m.own.Joined {
		if waiting := m.tryJoining(now); !m.own.Joined {
			return &View{Self: m.own.Member, Waiting: waiting}
		}
	}
	members := []Member{m.own.Member}
	for _, c := range m.contacts {
		if c.card != nil && c.card.Joined && (c.linked || m.lasting(c.unlinked, redialGrace, now)) {
			members = append(members, c.card.Member)
		}
	}
	slices.SortFunc(members, byAge)
	m.own.Reaches = slices.Sorted(slices.Values(ids(members)))
	view := &View{Self: m.own.Member, Joined: true, Members: members, Mesh: m.meshOf(members, now)}
	if m.namedIn(m.own.Founding) {
		view.Founders = m.own.Founding
	}
	return view
}

// warnUntilJoined logs why this member still waits: soon, and then every minute.
func (m *Membership) warnUntilJoined() {
	for pause := 5 * time.Second; !m.View().Joined; pause = time.Minute {
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(pause):
		}
		if view := m.View(); !view.Joined {
			m.cfg.Logger.Warn("filbert: this member has not joined a grid", "cause", view.Waiting)
		}
	}
}

func (m *Membership) logMembers(members []Member) {
	addrs := make([]string, len(members))
	for i, member := range members {
		addrs[i] = member.Addr
	}
	m.cfg.Logger.Info("filbert: members changed", "count", len(members), "members", addrs)
}
