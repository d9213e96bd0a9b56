package transport

import (
	"context"
	"log/slog"
	"net/netip"
)

// Client is an operator's connection to one member. It may call only the
// admin methods, and never joins the grid.
type Client struct{ link *link }

// DialClient connects to the member at addr.
func DialClient(ctx context.Context, network Network, addr netip.AddrPort, grid, secret string) (*Client, error) {
	t, err := New(Config{Network: network, Grid: grid, Secret: secret, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	s, answer, err := t.dial(ctx, addr, forAdmin, 0)
	if err != nil {
		t.Close()
		return nil, err
	}
	l := t.newLink(s, answer)
	t.run(l)
	t.spawn(t.watchLinks)
	return &Client{l}, nil
}

// Call waits for the member's answer.
func (c *Client) Call(ctx context.Context, m Method, parts ...[]byte) ([]byte, error) {
	return c.link.call(ctx, m, parts)
}

// Done is closed when the connection has broken.
func (c *Client) Done() <-chan struct{} { return c.link.ctx.Done() }

// Close ends the connection, and with it the contexts of its calls on the member.
func (c *Client) Close() { c.link.t.Close() }
