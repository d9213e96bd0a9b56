package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const (
	seedInterval  = time.Second
	lookupTimeout = 5 * time.Second
)

// seed is one entry of Join, which may be a name for many members.
type seed struct {
	address   transport.Address
	lookupErr error
	probes    map[netip.AddrPort]*probe
}

// probe is the latest knock at one of a seed's endpoints.
type probe struct {
	running bool
	id      base.MemberID
	err     error
}

var errNotYet = errors.New("not tried yet")

type seeds []*seed

// problems lists the addresses that have neither refused nor led to a member
// that is accounted for, and those that refused.
func (s seeds) problems(accounted func(base.MemberID) bool) (unanswered, refusals []string) {
	for _, seed := range s {
		if seed.lookupErr != nil {
			unanswered = append(unanswered, fmt.Sprintf("%v (%v)", seed.address, seed.lookupErr))
		}
		for _, addr := range slices.SortedFunc(maps.Keys(seed.probes), netip.AddrPort.Compare) {
			switch p := seed.probes[addr]; {
			case errors.Is(p.err, transport.ErrRefused):
				refusals = append(refusals, fmt.Sprintf("%v %v", addr, p.err))
			case p.err != nil:
				unanswered = append(unanswered, fmt.Sprintf("%v (%v)", addr, p.err))
			case !accounted(p.id):
				unanswered = append(unanswered, fmt.Sprintf("%v (connecting; check its Advertise and this member's)", addr))
			}
		}
	}
	return unanswered, refusals
}

// watchSeed looks the seed up again and again, and knocks wherever there is no
// link: that is how members find a grid, and how two grids find each other.
func (m *Membership) watchSeed(s *seed) {
	// A name's addresses of the other family are the same members over again.
	family := "ip6"
	if m.transport.Addr().Addr().Is4() {
		family = "ip4"
	}
	for {
		ctx, cancel := context.WithTimeout(m.ctx, lookupTimeout)
		endpoints, err := s.address.Resolve(ctx, m.transport.Network(), family)
		cancel()
		m.probeSeed(s, endpoints, err)
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(seedInterval):
		}
	}
}

func (m *Membership) probeSeed(s *seed, endpoints []netip.AddrPort, lookupErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.lookupErr = lookupErr; !m.own.Joined {
		m.poke()
	}
	maps.DeleteFunc(s.probes, func(addr netip.AddrPort, _ *probe) bool { return !slices.Contains(endpoints, addr) })
	for _, addr := range endpoints {
		p := s.probes[addr]
		if p == nil {
			p = &probe{err: errNotYet}
			s.probes[addr] = p
		}
		if _, linked := m.transport.LinkAddr(p.id); !p.running && !linked && p.id != m.own.ID && m.ctx.Err() == nil {
			p.running = true
			m.running.Go(func() { m.knock(addr, p) })
		}
	}
}

func (m *Membership) knock(addr netip.AddrPort, p *probe) {
	who, err := m.transport.Knock(m.ctx, addr)
	if err == nil {
		m.meet(who.ID, who.Addr)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if *p = (probe{id: who.ID, err: err}); !m.own.Joined {
		m.poke()
	}
}
