package imap

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

const (
	stepTimeout   = 5 * time.Second
	firstRetry    = 2 * time.Millisecond
	slowestRetry  = 100 * time.Millisecond
	foundersGrace = 3 * time.Second
	// While partitions move, tables show the progress this often.
	progressEvery = time.Second
)

var errRefused = errors.New("filbert: a member did not accept the claim")

// run publishes tables when this member is its side's oldest, and otherwise asks for them.
func (c *coordinator) run() {
	var joinedAt time.Time
	var highest partition.Epoch // that any member is known to have promised
	for retry := firstRetry; c.ctx.Err() == nil; {
		view := c.Members.View()
		if view.Joined && joinedAt.IsZero() {
			joinedAt = time.Now()
		}
		side, publishes := c.takeOnNeed(time.Since(joinedAt) < foundersGrace && c.awaitsFounders(view))
		var due <-chan time.Time
		if len(side) > 0 && (publishes || c.tableNeeded.Load()) {
			switch {
			case side[0] != c.self:
				c.nudge(view, side[0])
			case publishes:
				if err := c.publish(view, side, &highest); err != nil {
					c.Logger.Debug("filbert: a partition table could not be published", "error", err)
					c.tableNeeded.Store(true)
				} else {
					retry = firstRetry
				}
			}
			due, retry = time.After(retry), min(2*retry, slowestRetry)
		} else {
			retry = firstRetry
		}
		select {
		case <-c.ctx.Done():
		case <-view.Changed:
		case <-c.wakeCoordinator:
		case <-due:
		}
	}
}

// takeOnNeed returns the side, and whether this member is now to publish a table
// for it. Any later change to the side is a new need.
func (c *coordinator) takeOnNeed(tooEarly bool) (side []base.MemberID, publishes bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.look()
	side = c.side.members
	return side, len(side) > 0 && side[0] == c.self && !tooEarly && c.tableNeeded.Swap(false)
}

// awaitsFounders keeps the founders, who join a moment apart, from each beginning a map of its own.
func (c *coordinator) awaitsFounders(view *membership.View) bool {
	seen := idsOf(view.Members)
	return c.table.Load() == nil && slices.ContainsFunc(view.Founders, func(founder membership.Member) bool {
		return !slices.Contains(seen, founder.ID) && !c.Members.Gone(founder.ID)
	})
}

// whileSame returns a context that ends with the view, after which a call may be waiting for the dead.
func (c *coordinator) whileSame(view *membership.View) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.ctx)
	go func() {
		select {
		case <-view.Changed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func (c *coordinator) nudge(view *membership.View, publisher base.MemberID) {
	ctx, cancel := c.whileSame(view)
	defer cancel()
	if willing, err := transport.CallJSON[bool](ctx, c.Transport.Peer(publisher), methodNudge, c.promised.Load()); err == nil {
		c.heard(publisher, willing)
	}
}

// heard never has a member without a table go its own way, where it would serve an empty map.
func (c *coordinator) heard(id base.MemberID, willing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.side.heard(id, willing || c.table.Load() == nil, time.Now())
}

func (c *coordinator) publish(view *membership.View, side []base.MemberID, highest *partition.Epoch) error {
	ctx, cancel := c.whileSame(view)
	defer cancel()
	epoch := max(*highest, partition.Epoch(c.promised.Load())).Next(c.self)
	promises, errs := askAll(ctx, c.Transport, side, stepTimeout, func(ctx context.Context, peer *transport.Peer) (promise, error) {
		return transport.CallJSON[promise](ctx, peer, methodClaim, claim{epoch, side})
	})
	for i, p := range promises {
		if errs[i] == nil {
			c.heard(side[i], p.Follows)
			if *highest = max(*highest, p.Promised); p.Promised != epoch {
				errs[i] = errRefused
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	reports, errs := askAll(ctx, c.Transport, side, stepTimeout, func(ctx context.Context, peer *transport.Peer) (partition.Report, error) {
		answer, err := peer.Call(ctx, methodReport, wire.AppendFixed(nil, uint64(epoch)))
		if err != nil {
			return partition.Report{}, err
		}
		return partition.DecodeReport(answer)
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// A plan goes to all whatever the view does: half a first table would look like a loss.
	table := c.plan(epoch, reports).Encode()
	_, errs = askAll(c.ctx, c.Transport, side, stepTimeout, func(ctx context.Context, peer *transport.Peer) ([]byte, error) {
		return peer.Call(ctx, methodPublish, table)
	})
	return errors.Join(errs...)
}

func (c *coordinator) plan(epoch partition.Epoch, reports []partition.Report) *partition.Table {
	table, now := partition.Plan(epoch, reports, c.table.Load()), c.now()
	c.warnOfOtherPolicies(reports)
	table.First, table.Missing = true, map[base.MemberID]int64{}
	for _, report := range reports {
		table.First = table.First && len(report.Known) == 0
		for id, since := range report.Known {
			if since = min(since, now); !slices.Contains(table.Members, id) && c.mayReturn(id, since, now) {
				table.Missing[id] = max(table.Missing[id], since)
			}
		}
	}
	return table
}

// warnOfOtherPolicies does not refuse such a member, since a deploy that changes Maps has both kinds.
func (c *coordinator) warnOfOtherPolicies(reports []partition.Report) {
	previous, view := c.table.Load(), c.Members.View()
	for _, report := range reports {
		known := previous != nil && slices.Contains(previous.Members, report.Member)
		i := slices.Index(idsOf(view.Members), report.Member)
		if !known && i >= 0 && report.Policies != reports[0].Policies {
			c.Logger.Warn("filbert: a member's Config.Maps differs from this one's; each applies its own to the keys that it owns",
				"member", view.Members[i].Addr)
		}
	}
}

// askAll puts one question to several members at once.
func askAll[A any](ctx context.Context, t *transport.Transport, members []base.MemberID, timeout time.Duration,
	ask func(context.Context, *transport.Peer) (A, error),
) ([]A, []error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, errs := make([]A, len(members)), make([]error, len(members))
	var calls sync.WaitGroup
	for i, id := range members {
		calls.Go(func() { answers[i], errs[i] = ask(ctx, t.Peer(id)) })
	}
	calls.Wait()
	return answers, errs
}
