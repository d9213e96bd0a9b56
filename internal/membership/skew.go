package membership

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	skewInterval   = 10 * time.Second
	skewTimeToWait = time.Second
)

// Skew is the largest difference between this member's wall clock and a linked
// member's that the round trip to it cannot explain.
func (m *Membership) Skew() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	var largest time.Duration
	for _, c := range m.contacts {
		if c.linked {
			largest = max(largest, c.clockSkew)
		}
	}
	return largest
}

func (m *Membership) tellClock(r transport.Request) {
	r.Reply(wire.AppendInt(nil, m.cfg.Wall().UnixNano()))
}

func (m *Membership) measureSkew(ctx context.Context, c *contact) {
	ctx, cancel := context.WithTimeout(ctx, skewTimeToWait)
	defer cancel()
	before := m.cfg.Wall().UnixNano()
	answer, err := m.transport.Peer(c.id).Call(ctx, methodClock)
	after := m.cfg.Wall().UnixNano()
	r := wire.NewReader(answer)
	theirs := r.Int()
	if err != nil || r.End() != nil {
		return
	}
	skew := time.Duration(max(before-theirs, theirs-after, 0))
	m.mu.Lock()
	known := c.clockSkew > base.WorrisomeSkew
	c.clockSkew = skew
	m.mu.Unlock()
	if skew > base.WorrisomeSkew && !known {
		m.cfg.Logger.Warn("filbert: a member's wall clock differs from this one's, so map entries may expire early or late",
			"member", c.addr.String(), "by", skew)
	}
}
