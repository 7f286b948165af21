# Made by `make rules` from release/prometheus, which has the comments.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: schedblame
spec:
  groups:
    - name: schedblame.rules
      rules:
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
    - name: schedblame.contention
      rules:
        - alert: SchedblameNoisyNeighbor
          expr: >
            schedblame_incident_contention_ratio
            and schedblame_incident_culprit_ratio{culprit_kind=~"workload|host"} > 0.5
            and on (job, instance) time() - schedblame_last_update_timestamp_seconds < 300
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} waited for a CPU behind {{ $labels.culprit }}"
            description: >-
              On {{ $labels.instance }} it lost {{ $value | humanizePercentage }} of its demand to
              others, far more than usual. {{ $labels.culprit }} ran for most of that time.
        - alert: SchedblameContention
          expr: >
            max without (culprit, culprit_kind, culprit_namespace, culprit_pod, culprit_container,
                         culprit_workload, culprit_realtime) (
              schedblame_incident_contention_ratio
              unless schedblame_incident_culprit_ratio{culprit_kind=~"workload|host"} > 0.5
              and on (job, instance) time() - schedblame_last_update_timestamp_seconds < 300
            )
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} waited for a CPU, behind no single neighbor"
            description: >-
              On {{ $labels.instance }} it lost {{ $value | humanizePercentage }} of its demand to
              others, far more than usual. 'schedblame report' on that host lists who ran.
        - alert: SchedblameThrottled
          expr: >
            schedblame_incident_lost_ratio{cause="throttled",unusual="true"}
            and on (job, instance) time() - schedblame_last_update_timestamp_seconds < 300
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} was stopped by a CPU limit"
            description: >-
              On {{ $labels.instance }} it lost {{ $value | humanizePercentage }} of its demand that
              way, which is not usual for it. 'schedblame report --stalls' there says whose limit.
        - alert: SchedblameSelfContention
          expr: >
            schedblame_incident_lost_ratio{cause="self",unusual="true"}
            and on (job, instance) time() - schedblame_last_update_timestamp_seconds < 300
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} waited for a CPU behind its own threads"
            description: >-
              On {{ $labels.instance }} it lost {{ $value | humanizePercentage }} of its demand that
              way, which is not usual for it.
        - alert: SchedblameHostInterference
          expr: >
            schedblame_incident_lost_ratio{cause="host",unusual="true"}
            unless on (job, instance, name) schedblame_incident_contention_ratio
            and on (job, instance) time() - schedblame_last_update_timestamp_seconds < 300
          labels:
            severity: warning
          annotations:
            summary: "Interrupts or the hypervisor took CPU time from {{ $labels.name }}"
            description: >-
              On {{ $labels.instance }} it lost {{ $value | humanizePercentage }} of its demand that
              way, which is not usual for it.
        - alert: SchedblameStarved
          expr: >
            schedblame_incident_lost_ratio{cause=~"neighbors|host|unknown",unusual="false"} > 0.65
            and time() - schedblame_incident_end_timestamp_seconds < 90
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.name }} hardly gets a CPU, and was never seen to"
            description: >-
              On {{ $labels.instance }} it loses {{ $value | humanizePercentage }} of its demand.
              'schedblame report' on that host lists who runs.
        - alert: SchedblameAlwaysShortOfCPU
          expr: >
            schedblame_incident_lost_ratio{cause=~"throttled|self",unusual="false"}
            and time() - schedblame_incident_end_timestamp_seconds < 90
          for: 15m
          labels:
            severity: info
          annotations:
            summary: "{{ $labels.name }} keeps losing CPU time ({{ $labels.cause }})"
            description: >-
              On {{ $labels.instance }} it loses {{ $value | humanizePercentage }} of its demand, as
              it usually does.
        - alert: SchedblameSustainedContention
          expr: >
            name:schedblame_contention:ratio_rate5m{kind!="other"} > 0.25
            and name:schedblame_external_seconds:rate5m > 0.05
          for: 15m
          labels:
            severity: info
          annotations:
            summary: "{{ $labels.name }} keeps waiting for a CPU"
            description: >-
              On {{ $labels.instance }} it loses {{ $value | humanizePercentage }} of its demand to
              others.
    - name: schedblame.health
      rules:
        - alert: SchedblameNotRecording
          expr: >
            group by (job, instance) (time() - schedblame_last_update_timestamp_seconds > 120)
            or instance:schedblame_expected:info unless on (job, instance) schedblame_build_info
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: "schedblame on {{ $labels.instance }} is not measuring"
        - alert: SchedblameNotDeployed
          expr: >
            absent(instance:schedblame_expected:info)
            or max by (namespace, daemonset) (
              kube_daemonset_status_number_unavailable{daemonset="schedblame"} > 0
              unless changes(kube_daemonset_status_updated_number_scheduled[5m]) > 0
            )
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "Prometheus finds no schedblame, or its DaemonSet lacks a pod on some node"
        - alert: SchedblameBlind
          expr: >
            rate(schedblame_blind_seconds_total[5m]) > 0.05
            or rate(schedblame_dropped_intervals_total[5m]) > 0.05
            or schedblame_unmeasured_workloads > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "schedblame on {{ $labels.instance }} is missing time or workloads"
            description: "If schedblame_loss_seconds_total grows, raise --buffer or lower --sample."
        - alert: SchedblameOutputFailing
          expr: >
            sum without (outcome) (increase(schedblame_output_items_total{outcome!="delivered"}[10m]))
            > 0
          labels:
            severity: warning
          annotations:
            summary: "schedblame on {{ $labels.instance }} is losing its {{ $labels.output }} output"
            description: "Its stderr says why."
        - alert: SchedblameConfigRefused
          expr: schedblame_config_last_reload_successful == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "schedblame on {{ $labels.instance }} refused its new configuration"
            description: "It runs on the old one, and would not start again. Its stderr names the line."
