package imap

import (
	"math"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
)

const (
	upkeepEvery = 500 * time.Millisecond
	// The others need longer than this to give up on a silent member.
	longestUnnoticedPause = 2500 * time.Millisecond

	// A tombstone outlives the time in which a split may go unnoticed, and then
	// stays while a member that may have missed it can return.
	tombstoneAge        = 30 * time.Second
	longestTombstoneAge = 24 * time.Hour
	// Tombstones may take this part of MaxBytes on top of it, and the minimum in any case.
	tombstoneShare    = 8
	minTombstoneBytes = 4 << 20
)

// keepUp does what no message or call sets off.
func (c *coordinator) keepUp() {
	for c.wakeUpkeep.wait(c.ctx, upkeepEvery) {
		now := c.now()
		c.checkClaim()
		if table := c.table.Load(); table != nil {
			c.checkTable(table, now)
			c.tidy(table, now)
		}
		if len(c.stores.ByUse) > 0 {
			c.replicas.shareReads()
		}
		for _, s := range c.streams.list() {
			s.probe()
		}
		c.streams.flush()
	}
}

// checkClaim asks for a table if the one that was claimed has not come.
func (c *coordinator) checkClaim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var installed partition.Epoch
	if table := c.table.Load(); table != nil {
		installed = table.Epoch
	}
	if installed != partition.Epoch(c.promised.Load()) && time.Since(c.claimedAt) > stepTimeout {
		c.needTable()
	}
}

func (c *coordinator) checkTable(table *partition.Table, now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.paused:
	case now > c.trustedUntil.Load():
		c.paused, c.checking = true, false
		c.needTable()
	default:
		c.trustedUntil.Store(store.After(now, longestUnnoticedPause))
	}
	if table.Epoch != partition.Epoch(c.promised.Load()) {
		return
	}
	// Nobody tells a member that it has been left out, so it asks while it misses one of its table.
	missesOne := slices.ContainsFunc(table.Members, func(id base.MemberID) bool { return !slices.Contains(c.side.seen, id) })
	if time.Since(c.claimedAt) > progressEvery && (missesOne || table.Members[0] == c.self && table.Unsettled() > 0) {
		c.needTable()
	}
}

func (c *coordinator) mayReturn(id base.MemberID, missingSince, now int64) bool {
	return now-missingSince < int64(longestTombstoneAge) && !c.Members.Gone(id)
}

// tidy forgets old tombstones, and gives up on answers that have been held too long.
func (c *coordinator) tidy(table *partition.Table, now int64) {
	age := tombstoneAge
	if table.Unsettled() > 0 {
		age = longestTombstoneAge
	}
	for id, since := range table.Missing {
		if c.mayReturn(id, since, now) {
			age = longestTombstoneAge
		}
	}
	var sizes []int64
	c.replicas.each(func(r *replica) {
		if r.checkStall(); r.store.Totals().Tombstones > 0 {
			for _, totals := range r.store.Maps() {
				sizes = append(sizes, totals.TombstoneBytes)
			}
		}
	})
	keep := fairShare(sizes, max(c.MaxBytes/tombstoneShare, minTombstoneBytes))
	c.replicas.each(func(r *replica) { r.store.Forget(now-int64(age), keep, now) })
}

// fairShare is the highest cap on each size that keeps their sum within budget.
// It cuts the largest first, so a busy cache cannot crowd out a quiet map's tombstones.
func fairShare(sizes []int64, budget int64) int64 {
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := budget / int64(len(sizes)-i); size > share {
			return share
		}
		budget -= size
	}
	return math.MaxInt64
}

// stall says since when the oldest held answer has been waiting, as far as upkeep has seen.
type stall struct {
	seq   uint64
	since time.Time
}

func (r *replica) checkStall() {
	switch {
	case len(r.waiters) == 0:
		r.stalled = stall{}
	case r.stalled.seq != r.waiters[0].seq:
		r.stalled = stall{r.waiters[0].seq, time.Now()}
	case time.Since(r.stalled.since) >= base.Patience-2*upkeepEvery:
		r.abandonWaiters()
	default:
		r.store.AllowForMissedReads(store.After(r.now(), upkeepEvery)) // the stall may last until the next look
	}
}
