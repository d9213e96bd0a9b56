# Prometheus rules for Filbert. Scrape every member, and give each grid a job of its own.
# The thresholds are for three members.
groups:
  - name: filbert
    rules:
      - alert: FilbertDown
        expr: count by (job) (last_over_time(filbert_ready[1d])) unless count by (job) (filbert_ready)
        for: 1m
        annotations:
          summary: No member answers. Start them, or mend the network.
      - alert: FilbertBeganEmpty
        expr: max by (job) (filbert_founded_timestamp_seconds) > time() - 600
        annotations:
          summary: A new grid has formed. Its maps began empty, and so did locks, holds and counters without a DataDir.
      - alert: FilbertNotReady
        expr: filbert_ready == 0
        for: 1m
        annotations:
          summary: The member has not joined, or locks have no leader. Run filbert status.
      - alert: FilbertMemberMissing
        expr: min by (job) (filbert_members) < 3
        for: 5m
        annotations:
          summary: Start the missing member, or mend the network.
      - alert: FilbertSplit
        expr: min by (job) (filbert_members) < count by (job) (filbert_members)
        for: 1m
        annotations:
          summary: Members do not see each other. Mend the network; the sides merge by themselves.
      - alert: FilbertBackupsMissing
        expr: sum by (job) (filbert_map_partitions{role="backup"}) < 256
        for: 5m
        annotations:
          summary: Stop no member. Check memory and the logs.
      - alert: FilbertDataLost
        # increase() misses what a member counted before it was first scraped.
        expr: >
          increase(filbert_map_lost_partitions_total[10m]) > 0
          or (filbert_map_lost_partitions_total > 0 unless last_over_time(filbert_map_lost_partitions_total[1d] offset 10m))
        annotations:
          summary: Partitions lost both copies. Unless it was a split, load the entries again from their source.
      - alert: FilbertMemory
        expr: filbert_map_used_bytes / filbert_map_limit_bytes > 0.6
        annotations:
          summary: There is little room for a lost member's share. Add members, or raise MaxBytes.
      - alert: FilbertLeasesLost
        expr: increase(filbert_cp_lost_leases_total[10m]) > 0
        annotations:
          summary: Look for pauses, a member that was cut off, or a filbert unlock.
      - alert: FilbertEventsMissed
        expr: increase(filbert_listener_gaps_total[10m]) > 0
        annotations:
          summary: A subscriber got a Gap. Unless it was a split, look for a slow handler.
      - alert: FilbertClocks
        expr: filbert_clock_skew_seconds > 1
        annotations:
          summary: Entries may expire early or late. Mend time synchronisation.
