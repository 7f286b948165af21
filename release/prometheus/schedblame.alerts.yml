# These need schedblame.rules.yml. The recorder has already told incidents from noise, so their
# alerts have no "for"; they last until five minutes after the incident's end. A textfile
# outlives its writer, so they also ask that it is fresh.
groups:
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

      # The largest of many small culprits, or the kernel, is nobody to evict: no culprit is named.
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

      # Waits behind the kernel have SchedblameContention. This is time taken while it ran.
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

      # It names nobody: a newcomer on a busy CPU waits behind its own victims.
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

      # Such as a batch job, which is nothing to wake anyone for.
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

      # Moderate contention that was there from the start makes no incident.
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

  # While one of these fires, silence from the group above means nothing.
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

      # A pod that never got an address is no target. kube-state-metrics knows of it. A rollout
      # that is still moving always lacks one.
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
