package imap

import (
	"math"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/imap/internal/store"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/listeners"
)

// The additions of this long share a pass over the partitions.
const evictionGrain = 2 * time.Millisecond

// evict keeps each map with MaxEntries within this member's share of it.
func evict(m *member, rs *replicas) {
	for m.wakeEvictor.wait(m.ctx, forever) {
		for name, policy := range m.policies {
			if policy.MaxEntries > 0 && !rs.trim([]byte(name), policy.MaxEntries) {
				m.wakeEvictor.raise()
			}
		}
		sleep(m.ctx, evictionGrain)
	}
}

// trim evicts the least recently used entries of all this member's primaries
// taken together. It reports false if a partition could not take part.
func (rs *replicas) trim(name []byte, maxEntries int) bool {
	const nothing = math.MaxUint64
	var oldest [partition.Count]uint64
	var entry store.Record
	look := func(r *replica) {
		if oldest[r.number] = r.store.LeastUsed(name, &entry); oldest[r.number] == 0 {
			oldest[r.number] = nothing
		}
	}
	entries, primaries := 0, 0
	rs.each(func(r *replica) {
		if oldest[r.number] = nothing; r.role == partition.Primary {
			entries, primaries = entries+r.store.Len(name), primaries+1
			look(r)
		}
	})
	share := math.Ceil(float64(maxEntries) * float64(primaries) / partition.Count)
	for turn := slices.Min(oldest[:]); float64(entries) > share && turn != nothing; turn = slices.Min(oldest[:]) {
		able := rs[slices.Index(oldest[:], turn)].lead(func(r *replica) {
			if r.store.LeastUsed(name, &entry) == turn {
				a := r.access(name, r.now())
				if r.find(&a, entry.Key, &entry); entry.Live() {
					r.end(&a, listeners.Evicted, &entry)
				}
				entries--
			}
			look(r)
		})
		if !able {
			return false
		}
	}
	return true
}
