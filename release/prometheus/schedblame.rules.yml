# Recording rules, which the alerts and the dashboard need. Rates are CPU-seconds a second.
# Levels: "name" is a container or unit on one host, "pair" a victim and a culprit there, and
# "workload" all replicas in the fleet. Waits behind others and blame leave out hand-offs here.
groups:
  - name: schedblame.rules
    rules:
      - record: name:schedblame_external_seconds:rate5m
        expr: >
          rate(schedblame_external_seconds_total[5m]) - rate(schedblame_handoff_seconds_total[5m])

      - record: name:schedblame_demand_seconds:rate5m
        expr: >
          rate(schedblame_run_seconds_total[5m])
          + rate(schedblame_internal_seconds_total[5m])
          + rate(schedblame_external_seconds_total[5m])
          + rate(schedblame_throttled_seconds_total[5m])

      - record: name:schedblame_contention:ratio_rate5m
        expr: name:schedblame_external_seconds:rate5m / (name:schedblame_demand_seconds:rate5m > 0)

      # rate() misses what a series gained before its first scrape, which for a new culprit can be
      # the whole burst. So a series that is new on a host that is not counts from zero.
      - record: pair:schedblame_blame_seconds:rate5m
        expr: >
          (
            (
              schedblame_blame_seconds_total - schedblame_blame_handoff_seconds_total
              unless schedblame_blame_seconds_total offset 5m
            ) / 300
            and on (job, instance) schedblame_build_info offset 5m
          )
          or rate(schedblame_blame_seconds_total[5m])
          - rate(schedblame_blame_handoff_seconds_total[5m])

      - record: workload:schedblame_external_seconds:rate5m
        expr: sum by (namespace, workload) (name:schedblame_external_seconds:rate5m)

      - record: workload:schedblame_contention:ratio_rate5m
        expr: >
          workload:schedblame_external_seconds:rate5m
          / (sum by (namespace, workload) (name:schedblame_demand_seconds:rate5m) > 0)

      - record: workload_pair:schedblame_blame_seconds:rate5m
        expr: >
          sum by (namespace, workload, culprit_namespace, culprit_workload, culprit_kind)
          (pair:schedblame_blame_seconds:rate5m)
