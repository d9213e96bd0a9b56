package gridprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/filbertgrid/filbert/grid"
)

type collector struct{ node *grid.Node }

// NewCollector reports on one member. To register several in one process, tell
// them apart with prometheus.WrapRegistererWith.
func NewCollector(node *grid.Node) prometheus.Collector { return collector{node} }

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descriptions)
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.node.Stats()
	ready := 0
	if c.node.Healthy() == nil {
		ready = 1
	}
	gauge(out, "ready", "1 if this member has joined and knows a CP leader.", ready)
	gauge(out, "members", "Live members that this one sees, itself included.", s.Members)
	gauge(out, "clock_skew_seconds", "The largest difference from another member's wall clock.", s.ClockSkew.Seconds())
	gauge(out, "founded_timestamp_seconds", "When this member helped to form a new grid; 0 if it joined a running one.", max(s.Founded.Unix(), 0))
	collectMaps(out, s.Map)
	collectListeners(out, s.Listeners)
	collectLocks(out, s.Locks)
}

func collectMaps(out chan<- prometheus.Metric, s grid.MapStats) {
	counter(out, "map_gets_total", "Reads served as primary.", s.Gets)
	counter(out, "map_hits_total", "Reads that found an entry.", s.Hits)
	counter(out, "map_puts_total", "Writes served as primary.", s.Puts)
	counter(out, "map_removes_total", "Removals served as primary.", s.Removes)
	counter(out, "map_expired_total", "Entries that reached their deadline.", s.Expired)
	counter(out, "map_evicted_total", "Entries evicted to keep to MaxEntries.", s.Evicted)
	counter(out, "map_merged_total", "Values that lost when a split healed.", s.Merged)
	counter(out, "map_partition_moves_total", "Partitions copied to another member.", s.Moves)
	counter(out, "map_lost_partitions_total", "Partitions that went on empty, or from an old copy, as no current one was left.", s.LostPartitions)
	byRole(out, "map_entries", "Entries kept on this member.", s.Entries, s.BackupEntries)
	byRole(out, "map_partitions", "Partitions kept on this member.", s.Primaries, s.Backups)
	gauge(out, "map_tombstones", "Removed keys that are still remembered.", s.Tombstones)
	gauge(out, "map_used_bytes", "Memory that counts against MaxBytes.", s.Bytes)
	gauge(out, "map_limit_bytes", "MaxBytes.", s.MaxBytes)
}

func collectListeners(out chan<- prometheus.Metric, s grid.ListenerStats) {
	counter(out, "listener_events_total", "Events delivered to this member's listeners and consumers.", s.Events)
	counter(out, "listener_gaps_total", "Gaps delivered in place of events that were missed.", s.Gaps)
	gauge(out, "listener_subscriptions", "Listeners and consumers on this member.", s.Subscriptions)
	gauge(out, "listener_journal_bytes", "Events kept here for any member's subscriptions.", s.JournalBytes)
}

func collectLocks(out chan<- prometheus.Metric, s grid.LockStats) {
	counter(out, "cp_commands_total", "Lock, hold and counter commands sent.", s.Commands)
	counter(out, "cp_retries_total", "Commands sent again.", s.Retries)
	counter(out, "cp_grants_total", "Acquires that succeeded.", s.Grants)
	counter(out, "cp_refusals_total", "Acquires that found the lock taken.", s.Refusals)
	counter(out, "cp_lost_leases_total", "Renewed leases that ended before they were unlocked.", s.LostLeases)
	counter(out, "cp_batches_total", "Raft entries proposed as leader.", s.Batches)
	gauge(out, "cp_leases", "Leases held through this member.", s.Leases)
	gauge(out, "cp_waiters", "Acquires waiting through this member.", s.Waiting)
	gauge(out, "cp_locks", "Held locks in this voter's copy.", s.Locks)
	gauge(out, "cp_counters", "Counters in this voter's copy.", s.Counters)
	gauge(out, "cp_sessions", "Sessions in this voter's copy.", s.Sessions)
	gauge(out, "cp_state_bytes", "The size of this voter's copy.", s.Bytes)
}

type number interface{ int | int64 | float64 }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("filbert_"+name, help, labels, nil)
}

func counter(out chan<- prometheus.Metric, name, help string, value uint64) {
	out <- prometheus.MustNewConstMetric(describe(name, help), prometheus.CounterValue, float64(value))
}

func gauge[N number](out chan<- prometheus.Metric, name, help string, value N) {
	out <- prometheus.MustNewConstMetric(describe(name, help), prometheus.GaugeValue, float64(value))
}

func byRole[N number](out chan<- prometheus.Metric, name, help string, primary, backup N) {
	description := describe(name, help, "role")
	out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(primary), "primary")
	out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(backup), "backup")
}
