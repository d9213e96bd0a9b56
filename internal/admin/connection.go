package admin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/filbertgrid/filbert/internal/transport"
)

// ErrUnreachable means that no member took the connection.
var ErrUnreachable = errors.New("cannot reach a member")

// Target says where a grid is, and how to get in.
type Target struct {
	Network      transport.Network
	Addrs        []transport.Address
	Grid, Secret string
}

// Client talks to one member at a time. It connects when it is first used, and
// again after a break: to any of its Target's addresses, or of the members in
// its Reports. It never repeats a call. It is safe for concurrent use.
type Client struct {
	target Target

	mu      sync.Mutex
	current *connection
	members []netip.AddrPort // from Reports
	last    netip.AddrPort   // where the previous connection went
}

type connection struct {
	*transport.Client
	addr netip.AddrPort
}

// NewClient does no I/O.
func NewClient(target Target) *Client { return &Client{target: target} }

// Close ends the connection, and the calls on it. A later call connects again,
// to another member if there is one.
func (c *Client) Close() {
	c.mu.Lock()
	old := c.current
	c.current = nil
	c.mu.Unlock()
	if old != nil {
		old.Close()
	}
}

func (c *Client) connection(ctx context.Context) (*connection, error) {
	c.mu.Lock()
	conn := c.current
	c.mu.Unlock()
	if conn != nil && !conn.broken() {
		return conn, nil
	}
	fresh, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	spare := fresh
	if c.current == nil || c.current.broken() {
		spare, c.current, c.last = c.current, fresh, fresh.addr
	}
	conn = c.current
	c.mu.Unlock()
	if spare != nil {
		spare.Close()
	}
	return conn, nil
}

func (conn *connection) broken() bool {
	select {
	case <-conn.Done():
		return true
	default:
		return false
	}
}

func (c *Client) dial(ctx context.Context) (*connection, error) {
	endpoints, failures := c.endpoints(ctx)
	for _, addr := range endpoints {
		client, err := transport.DialClient(ctx, c.target.Network, addr, c.target.Grid, c.target.Secret)
		if err == nil {
			return &connection{client, addr}, nil
		}
		failures = append(failures, fmt.Errorf("%v: %w", addr, err))
		if ctx.Err() != nil {
			// The next attempt must not spend all its time on this one too.
			c.mu.Lock()
			c.last = addr
			c.mu.Unlock()
			break
		}
	}
	return nil, fmt.Errorf("%w: %w", ErrUnreachable, errors.Join(failures...))
}

// endpoints lists where to dial, starting after the one that was used last.
func (c *Client) endpoints(ctx context.Context) (endpoints []netip.AddrPort, failures []error) {
	add := func(found []netip.AddrPort) {
		for _, addr := range found {
			if addr.Addr().IsUnspecified() {
				// FILBERT_ADDR may be what a member on this machine listens on.
				addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
			}
			if !slices.Contains(endpoints, addr) {
				endpoints = append(endpoints, addr)
			}
		}
	}
	for _, address := range c.target.Addrs {
		found, err := address.Resolve(ctx, c.target.Network, "ip")
		if add(found); err != nil {
			failures = append(failures, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	add(c.members)
	next := slices.Index(endpoints, c.last) + 1
	return slices.Concat(endpoints[next:], endpoints[:next]), failures
}

// learn notes the members to turn to. Only a member with a leader may shorten
// the list: one that is cut off knows least when the list is needed most.
func (c *Client) learn(r Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var members []netip.AddrPort
	if r.Waiting != "" || r.LockTrouble != "" {
		members = slices.Clone(c.members)
	}
	for _, m := range r.Members {
		if addr, err := netip.ParseAddrPort(m.Addr); err == nil && !slices.Contains(members, addr) {
			members = append(members, addr)
		}
	}
	c.members = members
}

// sibling is a Client for the same grid, with a connection of its own.
func (c *Client) sibling() *Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &Client{target: c.target, members: c.members}
}
