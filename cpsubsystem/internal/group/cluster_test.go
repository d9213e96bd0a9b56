package group

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/membership/membertest"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/internal/wire"
)

// ledger is a machine that lists the numbers written to it, once each. Every
// write takes the next fence.
type ledger struct {
	mu      sync.Mutex
	numbers []uint64
	fence   base.Fence
	ballast []byte // the latest entry, so that a snapshot can be large
}

func (l *ledger) Apply(entry []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := binary.LittleEndian.Uint64(entry); !slices.Contains(l.numbers, n) {
		l.numbers, l.ballast = append(l.numbers, n), entry
		l.fence++
	}
}

func (l *ledger) RaiseFence(f base.Fence) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fence = max(l.fence, f)
}

func (l *ledger) Fence() base.Fence {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fence
}

func (l *ledger) Snapshot() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := wire.AppendBytes(wire.AppendInt(nil, int64(l.fence)), l.ballast)
	for _, n := range l.numbers {
		b = wire.AppendUint(b, n)
	}
	return b
}

func (l *ledger) Restore(snapshot []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := wire.NewReader(snapshot)
	l.fence, l.ballast, l.numbers = base.Fence(r.Int()), r.Bytes(), nil
	for r.Len() > 0 {
		l.numbers = append(l.numbers, r.Uint())
	}
	return r.End()
}

func (l *ledger) read() []uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.numbers)
}

type member struct {
	*membertest.Member
	*Group
	dir     string
	machine *atomic.Pointer[ledger] // the live one
}

type cluster struct {
	*membertest.Cluster
	t       *testing.T
	durable bool

	mu      sync.Mutex
	live    []*member
	written []uint64 // acknowledged, in order
	serial  uint64
}

func inBubble(t *testing.T, test func(c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&cluster{Cluster: membertest.New(t), t: t}) })
}

// inCluster starts so many members, and waits until they have all their voters.
func inCluster(t *testing.T, members int, durable bool, test func(c *cluster)) {
	t.Helper()
	inBubble(t, func(c *cluster) {
		c.durable = durable
		for range members {
			c.add()
		}
		c.settle()
		test(c)
	})
}

func inMemoryAndOnDisk(t *testing.T, members int, test func(c *cluster)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { inCluster(t, members, false, test) })
	t.Run("disk", func(t *testing.T) { inCluster(t, members, true, test) })
}

func (c *cluster) add() *member {
	if c.durable {
		return c.addWith(c.t.TempDir())
	}
	return c.addWith("")
}

// addWith starts a member at a new address.
func (c *cluster) addWith(dir string) *member { return c.start(c.Add(), dir) }

// addJoining starts a member that knows only of the members with those numbers.
func (c *cluster) addJoining(numbers ...int) *member {
	var join []transport.Address
	for _, i := range numbers {
		join = append(join, transport.Address{Host: membertest.IP(i).String(), Port: transport.DefaultPort})
	}
	return c.start(c.AddJoining(membertest.IP(len(c.Members)), join...), "")
}

func (c *cluster) start(m *membertest.Member, dir string) *member {
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("at", m.IP)
	var machine atomic.Pointer[ledger]
	g, err := New(Config{
		Transport: m.Transport, Members: m.Membership, Logger: logger, Wall: time.Now,
		DataDir: dir, NewMachine: func(follows ID) Machine {
			l := &ledger{}
			if follows != 0 {
				machine.Store(l)
			}
			return l
		},
	})
	require.NoError(c.t, err)
	c.t.Cleanup(g.Close)
	m.Start()
	g.Start()
	started := &member{m, g, dir, &machine}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = append(c.live, started)
	return started
}

func (c *cluster) members() []*member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.live)
}

func (c *cluster) forget(m *member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = slices.DeleteFunc(c.live, func(other *member) bool { return other == m })
}

func (c *cluster) crash(members ...*member) {
	for _, m := range members {
		c.Network.Kill(m.IP)
	}
	for _, m := range members {
		c.forget(m)
		m.Close()
		m.Crash()
	}
}

// stop shuts a member down as a node does.
func (c *cluster) stop(m *member) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), 20*time.Second)
	defer cancel()
	m.Membership.MarkLeaving()
	err := m.Leave(ctx)
	c.forget(m)
	m.Close()
	m.Stop()
	return err
}

func (c *cluster) split(sides ...[]*member) {
	plain := make([][]*membertest.Member, len(sides))
	for i, side := range sides {
		for _, m := range side {
			plain[i] = append(plain[i], m.Member)
		}
	}
	c.Split(plain...)
}

func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > limit {
			for _, m := range c.members() {
				c.t.Logf("%v: %+v\n%s", m.IP, m.Status(), m.Membership.View().Self.Note)
			}
			c.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

// settle waits until the members, by default all, agree on a leader and are safe.
func (c *cluster) settle(members ...*member) {
	c.t.Helper()
	if members == nil {
		members = c.members()
	}
	c.within(15*time.Second, "all are safe", func() bool {
		first := members[0].Status()
		return !slices.ContainsFunc(members, func(m *member) bool {
			s := m.Status()
			return !s.Safe || m.Ready() != nil || s.Leader != first.Leader || s.Seats != votersFor(len(members))
		})
	})
}

func leaderAmong(members []*member) (leader *member, lead *Lead) {
	var term uint64
	for _, m := range members {
		if s := m.State(); s.Lead != nil && s.Term > term {
			leader, lead, term = m, s.Lead, s.Term
		}
	}
	return leader, lead
}

func (c *cluster) leader() *member {
	c.t.Helper()
	var leader *member
	c.within(10*time.Second, "a leader", func() bool {
		leader, _ = leaderAmong(c.members())
		return leader != nil
	})
	return leader
}

func (c *cluster) except(out ...*member) []*member {
	return slices.DeleteFunc(c.members(), func(m *member) bool { return slices.Contains(out, m) })
}

// roles sorts the members other than the leader.
func (c *cluster) roles() (leader *member, followers, bystanders []*member) {
	leader = c.leader()
	for _, m := range c.except(leader) {
		if slices.Contains(leader.Status().Voters, m.Transport.Self()) {
			followers = append(followers, m)
		} else {
			bystanders = append(bystanders, m)
		}
	}
	return leader, followers, bystanders
}

func ledgerOf(lead *Lead) *ledger {
	l, _ := lead.Machine().(*ledger)
	return l
}

// try commits the next number, in an entry of size bytes, through whichever of
// the members leads. It returns the ledger that has it.
func (c *cluster) try(limit time.Duration, size int, members func() []*member) (*ledger, error) {
	c.mu.Lock()
	c.serial++
	number := c.serial
	c.mu.Unlock()
	var proposedTo *Lead
	for start := time.Now(); time.Since(start) <= limit; time.Sleep(time.Millisecond) {
		if proposedTo != nil && slices.Contains(ledgerOf(proposedTo).read(), number) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.written = append(c.written, number)
			return ledgerOf(proposedTo), nil
		}
		if _, lead := leaderAmong(members()); lead != nil && lead != proposedTo {
			entry := make([]byte, size)
			binary.LittleEndian.PutUint64(entry, number)
			proposedTo, _ = lead, lead.Propose(entry)
		}
	}
	return nil, errors.New("not committed in time")
}

// write commits a number through the members, by default all, within limit.
func (c *cluster) write(limit time.Duration, members ...*member) *ledger {
	c.t.Helper()
	among := c.members
	if members != nil {
		among = func() []*member { return members }
	}
	l, err := c.try(limit, 8, among)
	if err != nil {
		c.within(0, "a write within "+limit.String(), func() bool { return false })
	}
	return l
}

func (c *cluster) writeMany(count, size int) {
	c.t.Helper()
	for range count {
		_, err := c.try(5*time.Second, size, c.members)
		require.NoError(c.t, err)
	}
}

// keepWriting fails the test if a write takes longer than limit.
func (c *cluster) keepWriting(limit time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(3 * time.Millisecond) {
			if _, err := c.try(limit, 8, c.members); err != nil {
				c.t.Errorf("a write at %v: %v", time.Now(), err)
				return
			}
		}
	})
	stop = func() { cancel(); writer.Wait() }
	c.t.Cleanup(stop)
	return stop
}

// requireNothingLost checks that the leader has every acknowledged number, in order.
func (c *cluster) requireNothingLost() {
	c.t.Helper()
	have := c.write(10 * time.Second).read()
	have = slices.DeleteFunc(have, func(n uint64) bool { return !slices.Contains(c.written, n) })
	require.Equal(c.t, c.written, have)
}
