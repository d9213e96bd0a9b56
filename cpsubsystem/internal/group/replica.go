package group

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/raftrpc"
	"github.com/filbertgrid/filbert/cpsubsystem/internal/group/store"
)

// Compaction leaves at least this many entries: well above those in flight,
// which Raft would otherwise remove.
const minTrailing = 2 * raftrpc.MaxAppendEntries

// replica is one run of Raft on a copy.
type replica struct {
	copy     *store.Copy
	endpoint *raftrpc.Endpoint
	fsm      *fsm
	raft     *raft.Raft

	cancel  context.CancelFunc
	running sync.WaitGroup

	office     *office   // while Raft leads
	handedOver time.Time // when the office was last seen passing the lead on
	candidacy  candidacy
}

func startReplica(c *store.Copy, port *raftrpc.Port, m Machine, logger *slog.Logger, poke func()) (*replica, error) {
	r := &replica{copy: c, endpoint: port.Open(c), fsm: &fsm{machine: m, poke: poke, due: make(chan struct{}, 1)}}
	var err error
	r.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion: raft.ProtocolVersionMax, LocalID: c.Identity().Seat,
		HeartbeatTimeout: raftTimeout, ElectionTimeout: raftTimeout, LeaderLeaseTimeout: raftTimeout,
		// How late an idle follower applies an entry, which group time loses at an election.
		CommitTimeout:    50 * time.Millisecond,
		MaxAppendEntries: raftrpc.MaxAppendEntries, BatchApplyCh: true,
		// Raft's own trigger counts entries, so compact takes its place.
		SnapshotInterval: time.Hour, SnapshotThreshold: math.MaxUint64, TrailingLogs: minTrailing,
		Logger: newRaftLogger(logger), NoLegacyTelemetry: true,
	}, r.fsm, c, c, c, r.endpoint)
	if err != nil {
		r.endpoint.Stop()
		return nil, err
	}
	// The filter runs on Raft's goroutines. Unlike its channels, it neither blocks nor drops.
	r.raft.RegisterObserver(raft.NewObserver(nil, false, func(*raft.Observation) bool {
		poke()
		return false
	}))
	r.endpoint.Serve(r.raft)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(func() { r.compact(ctx) })
	return r, nil
}

// compact takes the snapshots. It keeps half of the entries since the last one,
// so that a follower that lags a little needs no snapshot.
func (r *replica) compact(ctx context.Context) {
	previous := r.raft.AppliedIndex()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.fsm.due:
		}
		applied, config := r.raft.AppliedIndex(), r.raft.ReloadableConfig()
		first, _ := r.copy.FirstIndex()
		config.TrailingLogs = max(minTrailing, (applied-min(applied, max(previous, first)))/2)
		previous = applied
		// After a failure the next snapshot makes up for this one.
		if r.raft.ReloadConfig(config) == nil {
			_ = r.raft.Snapshot().Error()
		}
	}
}

// servers is the latest configuration, committed or not.
func (r *replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func seatsOf(servers []raft.Server) (voters, learners []seat) {
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, server.ID)
		} else {
			learners = append(learners, server.ID)
		}
	}
	return voters, learners
}

// checkOffice opens or closes the office, as Raft has won or lost the lead.
func (r *replica) checkOffice() {
	term := r.raft.CurrentTerm()
	leads := r.raft.State() == raft.Leader && r.raft.CurrentTerm() == term
	if r.office != nil && (!leads || r.office.term != term) {
		r.office.endLead()
		r.office = nil
	}
	if leads && r.office == nil {
		r.office = &office{group: ID(r.copy.Identity().Group), term: term, raft: r.raft, fsm: r.fsm, endpoint: r.endpoint}
	}
}

func (r *replica) stop() {
	if r.office != nil {
		r.office.endLead()
	}
	r.cancel()
	r.endpoint.Stop()
	_ = r.raft.Shutdown().Error()
	r.running.Wait()
}
