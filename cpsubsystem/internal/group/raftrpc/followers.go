package raftrpc

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Progress is what a leader has heard from a follower, which Raft keeps to itself.
type Progress struct {
	Match uint64    // the follower has the leader's log up to here
	Heard time.Time // its last answer, or when the leader first asked about it
}

type followers struct {
	mu     sync.Mutex
	term   uint64
	bySeat map[raft.ServerID]Progress
}

func (f *followers) heard(seat raft.ServerID, term, match uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.enter(term) {
		f.bySeat[seat] = Progress{Match: max(match, f.bySeat[seat].Match), Heard: time.Now()}
	}
}

// enter forgets earlier terms, and reports whether term is the latest.
func (f *followers) enter(term uint64) bool {
	if term > f.term {
		f.term, f.bySeat = term, map[raft.ServerID]Progress{}
	}
	return term == f.term
}

// Followers reports on the servers of the leader of that term, and forgets all others.
func (e *Endpoint) Followers(term uint64, servers []raft.Server) map[raft.ServerID]Progress {
	f := &e.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enter(term)
	report, kept := map[raft.ServerID]Progress{}, map[raft.ServerID]Progress{}
	for _, server := range servers {
		progress, known := f.bySeat[server.ID]
		if !known {
			progress.Heard = time.Now()
		}
		report[server.ID], kept[server.ID] = progress, progress
	}
	f.bySeat = kept
	return report
}
