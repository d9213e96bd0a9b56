package imap

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/partition"
	"github.com/filbertgrid/filbert/internal/transport"
	"github.com/filbertgrid/filbert/listeners"
)

// A member that takes longer to describe itself counts as not answering.
const statusTimeout = time.Second

// Status describes the map on this member's side of the grid.
type Status struct {
	// Safe says that every partition has its copies and nothing is moving.
	Safe       bool
	Reason     string // why not
	Publisher  base.MemberID
	Members    []base.MemberID // of the table
	Partitions []PartitionStatus
	Maps       []MapStatus // by name
}

// PartitionStatus says who holds a partition. Zero is nobody.
type PartitionStatus struct {
	Primary, Backup base.MemberID
	Incoming        base.MemberID // a member that is to get a copy
}

// MapStatus is the size of one map, without its backups.
type MapStatus struct {
	Name           string
	Entries, Bytes int64
}

// Stats are this member's counters. Calls and events count at the primary.
type Stats struct {
	Gets, Hits, Puts, Removes uint64
	Expired, Evicted, Merged  uint64
	Moves                     uint64 // copies of partitions sent
	LostPartitions            uint64 // continued here without a complete, current copy, in a grid that was not new
	Entries, BackupEntries    int64
	Tombstones                int64
	Bytes, MaxBytes           int64
	Primaries, Backups        int
}

// counts are one replica's part of Stats.
type counts struct {
	gets, hits, puts, removes, moves uint64
	events                           [listeners.Gap]uint64
}

// Stats returns this member's counters.
func (e *Engine) Stats() Stats {
	m := e.member
	s := Stats{LostPartitions: e.coordinator.losses.announced.Load(), Bytes: m.stores.Bytes.Load(), MaxBytes: m.MaxBytes}
	e.replicas.each(func(r *replica) {
		c, totals := &r.counts, r.store.Totals()
		s.Gets, s.Hits, s.Puts, s.Removes, s.Moves = s.Gets+c.gets, s.Hits+c.hits, s.Puts+c.puts, s.Removes+c.removes, s.Moves+c.moves
		s.Expired += c.events[listeners.Expired]
		s.Evicted += c.events[listeners.Evicted]
		s.Merged += c.events[listeners.Merged]
		s.Tombstones += int64(totals.Tombstones)
		if r.role == partition.Primary {
			s.Primaries, s.Entries = s.Primaries+1, s.Entries+int64(totals.Entries)
		} else if r.role != partition.None {
			s.Backups, s.BackupEntries = s.Backups+1, s.BackupEntries+int64(totals.Entries)
		}
	})
	return s
}

type memberReport struct {
	Unsafe string
	Maps   []mapReport
}

// mapReport has its name as bytes, since JSON mangles text that is not UTF-8.
type mapReport struct {
	Name           []byte
	Entries, Bytes int64
}

func (e *Engine) describe() memberReport {
	report := memberReport{Unsafe: e.unsafe()}
	sizes := mapSizes{}
	e.replicas.each(func(r *replica) {
		for name, totals := range r.store.Maps() {
			if r.role == partition.Primary && totals.Entries > 0 {
				sizes.add(name, int64(totals.Entries), totals.EntryBytes)
			}
		}
	})
	for name, size := range sizes {
		report.Maps = append(report.Maps, mapReport{[]byte(name), size.Entries, size.Bytes})
	}
	return report
}

type mapSizes map[string]MapStatus

func (sizes mapSizes) add(name string, entries, bytes int64) {
	sizes[name] = MapStatus{name, sizes[name].Entries + entries, sizes[name].Bytes + bytes}
}

// unsafe says what this member knows against Safe.
func (e *Engine) unsafe() string {
	table, view := e.member.table.Load(), e.member.Members.View()
	switch {
	case table == nil:
		return "a member has no partition table yet"
	case !slices.Equal(table.Members, idsOf(view.Members)):
		return "the members have changed, or not all of them reach each other, so the partition table does not match them"
	case len(table.Owners) < len(table.Members):
		return "a member is leaving"
	case table.Unsettled() > 0:
		return fmt.Sprintf("%d of %d partitions are being copied, moved or merged", table.Unsettled(), partition.Count)
	case e.replicas.count(func(r *replica) bool { return r.disowned }) > 0:
		return "a backup has refused its primary, which is waiting for a new partition table"
	}
	return ""
}

// Status asks every member of this side about its share. It fails only if ctx
// ends or the engine is closed.
func (e *Engine) Status(ctx context.Context) (Status, error) {
	if e.member.ctx.Err() != nil {
		return Status{}, base.ErrClosed
	}
	table := e.member.table.Load()
	status := Status{Partitions: make([]PartitionStatus, partition.Count)}
	if table == nil {
		status.Reason = "this member has no partition table yet"
		return status, nil
	}
	status.Publisher, status.Members = table.Members[0], table.Members
	for p, placement := range table.Placements {
		status.Partitions[p] = PartitionStatus{Primary: placement.Primary, Backup: placement.Backup}
		for _, id := range [...]base.MemberID{placement.Want.Backup, placement.Want.Primary} {
			if !placement.Has(id) {
				status.Partitions[p].Incoming = id
			}
		}
	}
	reports, errs := askAll(ctx, e.member.Transport, table.Members, statusTimeout, func(ctx context.Context, peer *transport.Peer) (memberReport, error) {
		return transport.CallJSON[memberReport](ctx, peer, methodStatus, struct{}{})
	})
	sizes := mapSizes{}
	for i, report := range reports {
		if errs[i] != nil {
			report = memberReport{Unsafe: "a member that holds partitions does not answer"}
		}
		status.Reason = cmp.Or(status.Reason, report.Unsafe)
		for _, size := range report.Maps {
			sizes.add(string(size.Name), size.Entries, size.Bytes)
		}
	}
	if status.Reason == "" && (table.Unsettled() > 0 || !slices.Equal(table.Members, e.member.table.Load().Members)) {
		status.Reason = "the partition table has just changed"
	}
	status.Safe = status.Reason == ""
	status.Maps = slices.SortedFunc(maps.Values(sizes), func(a, b MapStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status, ctx.Err()
}
