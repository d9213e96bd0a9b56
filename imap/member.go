package imap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
)

// member is what the jobs of one engine share. What changes in it is atomic.
type member struct {
	Config
	self     base.MemberID
	ctx      context.Context // ends at Close
	policies map[string]*MapConfig
	noPolicy MapConfig
	stores   store.Config
	streams  streams

	table atomic.Pointer[partition.Table] // nil before the first
	// promised is the latest epoch claimed. Until its table is installed, no
	// partition gains or loses a follower, or changes hands.
	promised atomic.Uint64
	// trustedUntil is kept just ahead of the clock. A member that finds it behind
	// has been paused, and may have been replaced meanwhile.
	trustedUntil atomic.Int64
	// locksSilentUntil is ahead of the clock while Config.Due fails.
	locksSilentUntil atomic.Int64
	nextExpiry       atomic.Int64 // when the expirer wakes by itself
	tableNeeded      atomic.Bool
	progressed       atomic.Bool // a move has done something that the table does not show

	wakeCoordinator, wakeMover, wakeMerger, wakeExpirer, wakeEvictor, wakeUpkeep signal
}

func (m *member) now() int64 { return m.Wall().UnixNano() }

func (m *member) policy(name []byte) *MapConfig {
	if policy := m.policies[string(name)]; policy != nil {
		return policy
	}
	return &m.noPolicy
}

// needTable has the publisher look at this member's partitions again.
func (m *member) needTable() {
	m.tableNeeded.Store(true)
	m.wakeCoordinator.raise()
}

func (m *member) noteProgress() {
	m.progressed.Store(true)
	m.wakeMover.raise()
}

// tooFew reports whether this side of the grid is smaller than a map allows.
func (m *member) tooFew(policy *MapConfig) bool {
	return policy.MinMembers > 1 && len(m.table.Load().Members) < policy.MinMembers
}

// A signal wakes one goroutine, and is remembered if that is not waiting.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// forever is a wait without a timer.
const forever = time.Duration(store.Never)

// wait returns when s is raised or d has passed, or false once ctx has ended.
func (s signal) wait(ctx context.Context, d time.Duration) bool {
	var timeout <-chan time.Time
	if d != forever {
		timer := time.NewTimer(d)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-s:
	case <-timeout:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func sleep(ctx context.Context, d time.Duration) bool { return signal(nil).wait(ctx, d) }
