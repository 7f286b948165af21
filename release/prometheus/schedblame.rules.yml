# Recording rules, which the alerts and the dashboard need. Rates are CPU-seconds a second.
# Levels: "name" is a container or unit on one host, "pair" a victim and a culprit there, and
# "workload" all replicas in the fleet. Waits behind others and blame leave out hand-offs here.
groups:
  - name: schedblame.rules
    rules:
      # Who should be recording: the targets of the job "schedblame", and any that ever did. Widen
      # the first `up` to your other targets, or narrow the second to let one go. A pod
      # is no target while it has no address, so there it is the kubelet that says the node is alive.
      - record: instance:schedblame_expected:info
        expr: >
          group by (job, instance) (
            up{job="schedblame"}
            or up and on (job, instance) (
              schedblame_build_info or last_over_time(instance:schedblame_expected:info[1d])
            )
            or last_over_time(instance:schedblame_expected:info[1d])
            and on (instance) label_replace(kubelet_node_name, "instance", "$1", "node", "(.+)")
          )

      # rate() misses what a series gained before its first scrape, which can be a whole burst. So
      # a new series counts from zero, on the hosts where it cannot be older than it looks.
      - record: instance:schedblame_counts_from_zero:info
        expr: >
          group by (job, instance) (
            schedblame_build_info offset 5m or schedblame_start_timestamp_seconds > time() - 300
          )

      - record: name:schedblame_external_seconds:rate5m
        expr: >
          (
            schedblame_external_seconds_total - schedblame_handoff_seconds_total
            unless on (job, instance, name) schedblame_external_seconds_total offset 5m
            and on (job, instance) instance:schedblame_counts_from_zero:info
          ) / 300
          or rate(schedblame_external_seconds_total[5m])
          - rate(schedblame_handoff_seconds_total[5m])

      - record: name:schedblame_demand_seconds:rate5m
        expr: >
          (
            schedblame_run_seconds_total + schedblame_internal_seconds_total
            + schedblame_external_seconds_total + schedblame_throttled_seconds_total
            unless on (job, instance, name) schedblame_run_seconds_total offset 5m
            and on (job, instance) instance:schedblame_counts_from_zero:info
          ) / 300
          or rate(schedblame_run_seconds_total[5m])
          + rate(schedblame_internal_seconds_total[5m])
          + rate(schedblame_external_seconds_total[5m])
          + rate(schedblame_throttled_seconds_total[5m])

      - record: name:schedblame_contention:ratio_rate5m
        expr: name:schedblame_external_seconds:rate5m / (name:schedblame_demand_seconds:rate5m > 0)

      - record: pair:schedblame_blame_seconds:rate5m
        expr: >
          (
            schedblame_blame_seconds_total - schedblame_blame_handoff_seconds_total
            unless on (job, instance, name, culprit, culprit_realtime)
            schedblame_blame_seconds_total offset 5m
            and on (job, instance) instance:schedblame_counts_from_zero:info
          ) / 300
          or rate(schedblame_blame_seconds_total[5m])
          - rate(schedblame_blame_handoff_seconds_total[5m])

      - record: workload:schedblame_external_seconds:rate5m
        expr: sum by (namespace, workload) (name:schedblame_external_seconds:rate5m)

      - record: workload:schedblame_contention:ratio_rate5m
        expr: >
          workload:schedblame_external_seconds:rate5m
          / (sum by (namespace, workload) (name:schedblame_demand_seconds:rate5m) > 0)

      # Waits a second, for histogram_quantile().
      - record: workload:schedblame_wait_seconds_bucket:rate5m
        expr: >
          sum by (namespace, workload, le) (
            (
              schedblame_wait_seconds_bucket
              unless on (job, instance, name) schedblame_wait_seconds_bucket offset 5m
              and on (job, instance) instance:schedblame_counts_from_zero:info
            ) / 300
            or rate(schedblame_wait_seconds_bucket[5m])
          )

      - record: workload_pair:schedblame_blame_seconds:rate5m
        expr: >
          sum by (namespace, workload, culprit_namespace, culprit_workload, culprit_kind)
          (pair:schedblame_blame_seconds:rate5m)
