package grid

import "time"

// Stats are one member's counters, which count from its start, and its gauges.
type Stats struct {
	Members   int           // live members that it sees, itself included
	ClockSkew time.Duration // the largest difference between its wall clock and another member's
	Founded   time.Time     // when it helped to form a new grid, whose maps were empty; zero if it joined a running one
	Map       MapStats
	Listeners ListenerStats
	Locks     LockStats
}

// MapStats cover this member's share of all maps.
type MapStats struct {
	Gets, Hits, Puts, Removes uint64 // served as a key's primary, whoever called
	Expired, Evicted          uint64
	Merged                    uint64 // values that lost when a split healed
	Moves                     uint64 // partitions copied to another member
	LostPartitions            uint64 // partitions that went on here empty, or from an old copy, as no current one was left

	Entries, BackupEntries int64
	Tombstones             int64
	Bytes, MaxBytes        int64
	Primaries, Backups     int // partitions
}

// ListenerStats cover this member's listeners and consumers.
type ListenerStats struct {
	Subscriptions int
	Events, Gaps  uint64 // delivered here
	JournalBytes  int64  // events kept here for any member's subscriptions
}

// LockStats cover locks, holds and counters.
type LockStats struct {
	Commands, Retries uint64 // sent by this member
	Grants, Refusals  uint64
	LostLeases        uint64 // renewed leases that ended before they were unlocked
	Batches           uint64 // Raft entries proposed as the leader

	Leases, Waiting int // held and awaited through this member

	// In this member's copy; zero unless it votes.
	Locks, Counters, Sessions int
	Bytes                     int64
}

// Stats reads this member's counters. It asks no other member.
func (n *Node) Stats() Stats {
	maps, view := n.maps.Stats(), n.members.View()
	var founded time.Time
	if len(view.Founders) > 0 {
		founded = time.UnixMicro(view.Founders[0].Since)
	}
	return Stats{
		Members:   len(view.Members),
		Founded:   founded,
		ClockSkew: n.members.Skew(),
		Map: MapStats{
			Gets: maps.Gets, Hits: maps.Hits, Puts: maps.Puts, Removes: maps.Removes,
			Expired: maps.Expired, Evicted: maps.Evicted, Merged: maps.Merged,
			Moves: maps.Moves, LostPartitions: maps.LostPartitions,
			Entries: maps.Entries, BackupEntries: maps.BackupEntries, Tombstones: maps.Tombstones,
			Bytes: maps.Bytes, MaxBytes: maps.MaxBytes, Primaries: maps.Primaries, Backups: maps.Backups,
		},
		Listeners: ListenerStats(n.maps.Listeners().Stats()),
		Locks:     LockStats(n.cp.Stats()),
	}
}
