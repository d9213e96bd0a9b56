# promtool test rules deploy/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: two healthy grids
    interval: 1m
    input_series:
      - {series: 'filbert_members{job="a", instance="1"}', values: 3x30}
      - {series: 'filbert_members{job="a", instance="2"}', values: 3x30}
      - {series: 'filbert_members{job="a", instance="3"}', values: 3x30}
      - {series: 'filbert_members{job="b", instance="1"}', values: 3x30}
      - {series: 'filbert_members{job="b", instance="2"}', values: 3x30}
      - {series: 'filbert_members{job="b", instance="3"}', values: 3x30}
      - {series: 'filbert_ready{job="a"}', values: 1x30}
      - {series: 'filbert_founded_timestamp_seconds{job="a"}', values: 0x30}
      - {series: 'filbert_map_partitions{job="a", role="backup"}', values: 256x30}
      - {series: 'filbert_map_lost_partitions_total{job="a"}', values: 0x30}
      - {series: 'filbert_map_used_bytes{job="a"}', values: 50x30}
      - {series: 'filbert_map_limit_bytes{job="a"}', values: 100x30}
      - {series: 'filbert_cp_lost_leases_total{job="a"}', values: 4x30}
      - {series: 'filbert_listener_gaps_total{job="a"}', values: 4x30}
      - {series: 'filbert_clock_skew_seconds{job="a"}', values: 0.1x30}
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
  - name: one of two grids stops, and comes back empty
    interval: 1m
    input_series:
      - {series: 'filbert_ready{job="a"}', values: 1x40}
      - {series: 'filbert_ready{job="b"}', values: 1x14 stale _x4 1x20}
      - {series: 'filbert_founded_timestamp_seconds{job="b"}', values: 0x14 stale _x4 1190x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="FilbertDown", job="b"}', value: 1}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="FilbertBeganEmpty", job="b"}', value: 1}
      - expr: *firing
        eval_time: 35m
  - name: a member is cut off, beside a grid that has its backups
    interval: 1m
    input_series:
      - {series: 'filbert_members{job="a", instance="1"}', values: 2x20}
      - {series: 'filbert_members{job="a", instance="2"}', values: 2x20}
      - {series: 'filbert_members{job="a", instance="3"}', values: 1x20}
      - {series: 'filbert_ready{job="a", instance="3"}', values: 0x20}
      - {series: 'filbert_map_partitions{job="a", role="backup"}', values: 170x20}
      - {series: 'filbert_map_partitions{job="b", role="backup"}', values: 256x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FilbertNotReady", job="a"}', value: 1}
          - {labels: '{alertname="FilbertMemberMissing", job="a"}', value: 1}
          - {labels: '{alertname="FilbertSplit", job="a"}', value: 1}
          - {labels: '{alertname="FilbertBackupsMissing", job="a"}', value: 1}
  - name: partitions are lost, also before a member's first scrape
    interval: 1m
    input_series:
      - {series: 'filbert_map_lost_partitions_total{job="a"}', values: 0x14 85x25}
      - {series: 'filbert_map_lost_partitions_total{job="b"}', values: _x15 85x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="FilbertDataLost", job="a"}', value: 1}
          - {labels: '{alertname="FilbertDataLost", job="b"}', value: 1}
      - expr: *firing
        eval_time: 30m
  - name: a member in trouble
    interval: 1m
    input_series:
      - {series: 'filbert_map_used_bytes{job="a"}', values: 70x20}
      - {series: 'filbert_map_limit_bytes{job="a"}', values: 100x20}
      - {series: 'filbert_cp_lost_leases_total{job="a"}', values: 0+1x20}
      - {series: 'filbert_listener_gaps_total{job="a"}', values: 0+1x20}
      - {series: 'filbert_clock_skew_seconds{job="a"}', values: 2x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FilbertMemory", job="a"}', value: 1}
          - {labels: '{alertname="FilbertLeasesLost", job="a"}', value: 1}
          - {labels: '{alertname="FilbertEventsMissed", job="a"}', value: 1}
          - {labels: '{alertname="FilbertClocks", job="a"}', value: 1}
