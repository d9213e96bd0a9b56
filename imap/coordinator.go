package imap

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
	"github.com/filbertgrid/filbert/listeners"
)

var errSuperseded = errors.New("filbert: a newer partition table has been claimed")

// coordinator is this member's part in making tables, whoever publishes them.
type coordinator struct {
	*member
	replicas *replicas
	hub      *listeners.Hub
	inbox    *inbox
	losses   *losses

	mu        sync.Mutex
	side      side
	claimedAt time.Time
	leaving   bool
	// paused is set when the member finds that it was not running, and checking by
	// the next claim. The table of that claim ends both.
	paused, checking bool
}

func newCoordinator(m *member, rs *replicas, hub *listeners.Hub) *coordinator {
	c := &coordinator{
		member: m, replicas: rs, hub: hub, paused: true,
		inbox:  &inbox{member: m, replicas: rs, senders: map[base.MemberID]*sender{}},
		losses: &losses{member: m, wake: newSignal()},
		side:   side{self: m.self, shunned: map[base.MemberID]bool{}, refusing: map[base.MemberID]time.Time{}},
	}
	transport.HandleJSON(m.Transport, methodClaim, c.claim)
	m.Transport.HandleSlow(methodReport, c.report)
	m.Transport.HandleSlow(methodPublish, c.install)
	transport.HandleJSON(m.Transport, methodNudge, c.nudged)
	return c
}

type claim struct {
	Epoch   partition.Epoch
	Members []base.MemberID
}

type promise struct {
	Follows  bool            // the publisher is the oldest that this member sees
	Promised partition.Epoch // the claim's, unless a higher one came before
}

// claim promises an epoch to the publisher, and answers once none of this
// member's partitions is between two members of the claim.
func (c *coordinator) claim(ctx context.Context, from base.MemberID, q claim) (promise, error) {
	answer := c.promise(from, q.Epoch)
	for answer.Follows && answer.Promised == q.Epoch && c.streams.handingOver(q.Members) {
		if partition.Epoch(c.promised.Load()) != q.Epoch || !sleep(ctx, time.Millisecond) {
			return promise{}, errSuperseded
		}
	}
	return answer, c.ctx.Err()
}

func (c *coordinator) promise(from base.MemberID, epoch partition.Epoch) promise {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.look(); !c.side.follows(from) {
		return promise{}
	}
	if promised := partition.Epoch(c.promised.Load()); epoch <= promised {
		return promise{Follows: true, Promised: promised.Next(from)}
	}
	c.promised.Store(uint64(epoch))
	// A publisher notes this itself, since its own claim may arrive after it has given that up.
	if from != c.self {
		c.tableNeeded.Store(false)
	}
	c.claimedAt, c.checking = time.Now(), true
	// Taking each lock also waits out a hand-over that began under the old promise.
	c.replicas.each(func(r *replica) { r.pausing = false })
	return promise{Follows: true, Promised: epoch}
}

// look brings the side up to date with the view.
func (c *coordinator) look() {
	if c.side.update(c.Members.View()) {
		c.needTable()
	}
}

func (c *coordinator) current(epoch partition.Epoch) error {
	if partition.Epoch(c.promised.Load()) != epoch {
		return errSuperseded
	}
	return c.ctx.Err()
}

func (c *coordinator) report(_ context.Context, _ base.MemberID, question []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := wire.NewReader(question)
	epoch := partition.Epoch(in.Fixed())
	if err := errors.Join(in.End(), c.current(epoch)); err != nil {
		return nil, err
	}
	answer := partition.Report{Member: c.self, Leaving: c.leaving, Policies: digest(c.Maps)}
	c.replicas.each(func(r *replica) {
		answer.Clock = max(answer.Clock, r.clock)
		if holding := r.report(epoch); holding.Role != partition.None {
			answer.Holdings = append(answer.Holdings, holding)
		}
	})
	if table := c.table.Load(); table != nil {
		answer.Known = map[base.MemberID]int64{}
		for _, id := range table.Members {
			answer.Known[id] = partition.Present
		}
		maps.Copy(answer.Known, table.Missing)
	}
	return answer.Encode(), nil
}

func (c *coordinator) install(_ context.Context, _ base.MemberID, encoded []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	table, err := partition.DecodeTable(encoded)
	if err = errors.Join(err, c.current(table.Epoch)); err != nil {
		return nil, err
	}
	c.table.Store(table)
	now := c.now()
	var primaries [partition.Count]base.MemberID
	var lost []byte
	c.replicas.each(func(r *replica) {
		if primaries[r.number] = table.Placements[r.number].Primary; r.install(table, now) {
			lost = append(lost, r.number)
		}
	})
	if c.paused && c.checking {
		c.paused = false
		c.trustedUntil.Store(store.After(now, longestUnnoticedPause))
	}
	c.streams.keep(table.Members)
	c.inbox.keep(table.Members)
	c.hub.Route(uint64(table.Epoch), primaries)
	c.wakeMover.raise()
	c.wakeEvictor.raise()
	c.losses.add(lost)
	if !table.First && !c.leaving {
		c.losses.announce(len(lost), len(table.Members))
	}
	return nil, nil
}

// nudged takes a member's request for a table, and says whether this one is its publisher.
func (c *coordinator) nudged(_ context.Context, from base.MemberID, promised partition.Epoch) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.side.shunned, from)
	if c.look(); len(c.side.members) == 0 || c.side.members[0] != c.self || !slices.Contains(c.side.members, from) {
		return false, nil
	}
	// With an older promise, it has yet to see the claim that will serve it.
	if promised >= partition.Epoch(c.promised.Load()) {
		c.needTable()
	}
	return true, nil
}

// leave has the coming tables give this member nothing. It returns the last epoch that may.
func (c *coordinator) leave() partition.Epoch {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaving = true
	c.needTable()
	return partition.Epoch(c.promised.Load())
}

// close drops every copy, and moves the replicas past any epoch that could invite them.
func (c *coordinator) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas.each(func(r *replica) {
		r.drop()
		r.epoch = 0
	})
	c.streams.keep(nil)
}
