# For `promtool test rules`: what takes minutes in a live run.
rule_files:
  - ../../release/prometheus/schedblame.rules.yml
  - ../../release/prometheus/schedblame.alerts.yml
evaluation_interval: 1m

tests:
  - name: a burst that is over before its series is first scraped still counts
    interval: 1m
    input_series:
      - {series: 'schedblame_build_info{instance="old"}', values: 1x20}
      - {series: 'schedblame_blame_seconds_total{instance="old",culprit="hog"}', values: _x10 45x10}
      - series: schedblame_blame_handoff_seconds_total{instance="old",culprit="hog"}
        values: _x10 15x10
      - {series: 'schedblame_build_info{instance="new"}', values: _x10 1x10}
      - {series: 'schedblame_blame_seconds_total{instance="new",culprit="hog"}', values: _x10 900x10}
      - series: schedblame_blame_handoff_seconds_total{instance="new",culprit="hog"}
        values: _x10 0x10
    promql_expr_test:
      - eval_time: 12m
        expr: sum by (instance) (pair:schedblame_blame_seconds:rate5m)
        exp_samples: [{labels: '{instance="old"}', value: 0.1}, {labels: '{instance="new"}', value: 0}]
      - eval_time: 16m
        expr: sum(pair:schedblame_blame_seconds:rate5m)
        exp_samples: [{labels: '{}', value: 0}]

  - name: so does a new workload's, and that under a recorder which has just started
    interval: 1m
    input_series:
      - {series: 'schedblame_build_info{instance="n"}', values: _x10 1x10}
      - {series: 'schedblame_start_timestamp_seconds{instance="n"}', values: _x10 590x10}
      - {series: 'schedblame_run_seconds_total{instance="n",workload="w"}', values: _x10 30x10}
      - {series: 'schedblame_internal_seconds_total{instance="n",workload="w"}', values: _x10 0x10}
      - {series: 'schedblame_external_seconds_total{instance="n",workload="w"}', values: _x10 30x10}
      - {series: 'schedblame_throttled_seconds_total{instance="n",workload="w"}', values: _x10 0x10}
      - {series: 'schedblame_handoff_seconds_total{instance="n",workload="w"}', values: _x10 0x10}
      - series: schedblame_wait_seconds_bucket{instance="n",workload="w",le="+Inf"}
        values: _x10 600x10
    promql_expr_test:
      - eval_time: 12m
        expr: sum(workload:schedblame_external_seconds:rate5m)
        exp_samples: [{labels: '{}', value: 0.1}]
      - eval_time: 12m
        expr: sum(workload:schedblame_contention:ratio_rate5m)
        exp_samples: [{labels: '{}', value: 0.5}]
      - eval_time: 12m
        expr: sum(workload:schedblame_wait_seconds_bucket:rate5m)
        exp_samples: [{labels: '{}', value: 2}]

  - name: a target's new label makes no burst, and units do not break a join by container
    interval: 1m
    input_series:
      - {series: 'schedblame_build_info{instance="n"}', values: 1x20}
      - {series: 'schedblame_external_seconds_total{instance="n",name="a"}', values: 3000x10 stale}
      - {series: 'schedblame_handoff_seconds_total{instance="n",name="a"}', values: 0x10 stale}
      - {series: 'schedblame_external_seconds_total{instance="n",name="a",zone="z"}', values: _x11 3000x9}
      - {series: 'schedblame_handoff_seconds_total{instance="n",name="a",zone="z"}', values: _x11 0x9}
      - {series: 'schedblame_external_seconds_total{name="b",container="c"}', values: 0+15x20}
      - {series: 'schedblame_handoff_seconds_total{name="b",container="c"}', values: 0x20}
      - {series: 'kube_pod_container_resource_requests{resource="cpu",container="c"}', values: 0.5x20}
    promql_expr_test:
      - eval_time: 13m
        expr: sum(name:schedblame_external_seconds:rate5m{name="a"})
        exp_samples: [{labels: '{}', value: 0}]
      - eval_time: 13m
        expr: name:schedblame_external_seconds:rate5m{container!=""} / on (namespace, pod, container) group_left kube_pod_container_resource_requests{resource="cpu"}
        exp_samples: [{labels: '{name="b",container="c"}', value: 0.5}]

  - name: a recorder that died or never started alerts until it is mended
    interval: 1m
    input_series:
      - {series: 'up{job="node",instance="died"}', values: 1x1600}
      - {series: 'schedblame_build_info{job="node",instance="died"}', values: 1x5 stale _x1550 1x50}
      - {series: 'up{job="schedblame",instance="unborn"}', values: 0x1555 1x50}
      - {series: 'schedblame_build_info{job="schedblame",instance="unborn"}', values: _x1556 1x50}
      - {series: 'up{job="node",instance="never meant to"}', values: 1x1600}
      - {series: 'kubelet_node_name{job="kubelet",node="podless"}', values: 1x1553 stale}
      - {series: 'up{job="schedblame",instance="podless"}', values: 1x5 stale}
      - {series: 'schedblame_build_info{job="schedblame",instance="podless"}', values: 1x5 stale}
    promql_expr_test:
      - eval_time: 1550m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SchedblameNotRecording",instance="died"}', value: 1}
          - {labels: '{alertname="SchedblameNotRecording",instance="unborn"}', value: 1}
          - {labels: '{alertname="SchedblameNotRecording",instance="podless"}', value: 1}
      - {eval_time: 1560m, expr: ALERTS, exp_samples: []}

  - name: so does one that is no target at all
    interval: 1m
    input_series:
      - series: kube_daemonset_status_number_unavailable{daemonset="schedblame"}
        values: 1x20
    promql_expr_test:
      - eval_time: 16m
        expr: count by (alertname, daemonset) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SchedblameNotDeployed"}', value: 1}
          - {labels: '{alertname="SchedblameNotDeployed",daemonset="schedblame"}', value: 1}

  - name: only a neighbor with most of the blame is named, and only while its recorder lives
    interval: 1m
    input_series:
      - {series: 'schedblame_last_update_timestamp_seconds{instance="n"}', values: 0+60x3 180x20}
      - series: schedblame_incident_contention_ratio{instance="n",name="a",culprit="hog",culprit_kind="workload"}
        values: 0.4x20
      - series: schedblame_incident_culprit_ratio{instance="n",name="a",culprit="hog",culprit_kind="workload"}
        values: 0.9x20
      - series: schedblame_incident_contention_ratio{instance="n",name="b",culprit="small",culprit_kind="workload"}
        values: 0.4x20
      - series: schedblame_incident_culprit_ratio{instance="n",name="b",culprit="small",culprit_kind="workload"}
        values: 0.2x20
      - series: schedblame_incident_contention_ratio{instance="n",name="c",culprit="unknown",culprit_kind="unknown"}
        values: 0.4x20
      - series: schedblame_incident_culprit_ratio{instance="n",name="c",culprit="unknown",culprit_kind="unknown"}
        values: 1x20
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname, name, culprit) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SchedblameNoisyNeighbor",name="a",culprit="hog"}', value: 1}
          - {labels: '{alertname="SchedblameContention",name="b"}', value: 1}
          - {labels: '{alertname="SchedblameContention",name="c"}', value: 1}
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="SchedblameNotRecording"}', value: 1}]

  - name: each kind of trouble has its alert, and a healthy or retired host none
    interval: 1m
    input_series:
      - {series: 'up{instance="gone"}', values: 1x5 0x20}
      - {series: 'schedblame_build_info{instance="gone"}', values: 1x5 stale}
      - {series: 'up{instance="retired"}', values: 1x5 stale}
      - {series: 'schedblame_build_info{instance="retired"}', values: 1x5 stale}
      - {series: 'up{instance="well"}', values: 1x25}
      - {series: 'schedblame_build_info{instance="well"}', values: 1x25}
      - {series: 'schedblame_last_update_timestamp_seconds{instance="well"}', values: 0+60x25}
      - {series: 'schedblame_blind_seconds_total{instance="well"}', values: 3x25}
      - {series: 'schedblame_blind_seconds_total{instance="lossy"}', values: 0+30x25}
      - {series: 'schedblame_unmeasured_workloads{instance="crowded"}', values: 4x25}
      - {series: 'schedblame_output_items_total{instance="full",outcome="failed"}', values: 0+60x25}
      - {series: 'schedblame_output_items_total{instance="well",outcome="delivered"}', values: 0+60x25}
      - {series: 'schedblame_config_last_reload_successful{instance="typo"}', values: 0x25}
      - {series: 'schedblame_run_seconds_total{instance="busy"}', values: 0+30x25}
      - {series: 'schedblame_external_seconds_total{instance="busy"}', values: 0+30x25}
      - {series: 'schedblame_handoff_seconds_total{instance="busy"}', values: 0x25}
      - {series: 'schedblame_run_seconds_total{instance="tiers"}', values: 0+30x25}
      - {series: 'schedblame_external_seconds_total{instance="tiers"}', values: 0+30x25}
      - {series: 'schedblame_handoff_seconds_total{instance="tiers"}', values: 0+29x25}
      - {series: 'schedblame_internal_seconds_total{instance="tiers"}', values: 0x25}
      - {series: 'schedblame_throttled_seconds_total{instance="tiers"}', values: 0x25}
      - {series: 'schedblame_internal_seconds_total{instance="busy"}', values: 0x25}
      - {series: 'schedblame_throttled_seconds_total{instance="busy"}', values: 0x25}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SchedblameNotRecording",instance="gone"}', value: 1}
          - {labels: '{alertname="SchedblameBlind",instance="lossy"}', value: 1}
          - {labels: '{alertname="SchedblameBlind",instance="crowded"}', value: 1}
          - {labels: '{alertname="SchedblameOutputFailing",instance="full"}', value: 1}
          - {labels: '{alertname="SchedblameConfigRefused",instance="typo"}', value: 1}
          - {labels: '{alertname="SchedblameSustainedContention",instance="busy"}', value: 1}

  - name: each new cause has an alert of its own, and a job at its limit only informs
    interval: 1m
    input_series:
      - {series: 'up{instance="n"}', values: 1x20}
      - {series: 'schedblame_build_info{instance="n"}', values: 1x20}
      - {series: 'schedblame_last_update_timestamp_seconds{instance="n"}', values: 0+60x20}
      - series: schedblame_incident_lost_ratio{instance="n",name="limited",cause="throttled",unusual="true"}
        values: 0.9x20
      - series: schedblame_incident_lost_ratio{instance="n",name="threads",cause="self",unusual="true"}
        values: 0.5x20
      - series: schedblame_incident_lost_ratio{instance="n",name="stolen",cause="host",unusual="true"}
        values: 0.5x20
      - series: schedblame_incident_lost_ratio{instance="n",name="batch",cause="throttled",unusual="false"}
        values: 0.8x20
      - series: schedblame_incident_end_timestamp_seconds{instance="n",name="batch",cause="throttled",unusual="false"}
        values: 0+60x20
      - series: schedblame_incident_lost_ratio{instance="n",name="newborn",cause="neighbors",unusual="false"}
        values: 0.8x20
      - series: schedblame_incident_end_timestamp_seconds{instance="n",name="newborn",cause="neighbors",unusual="false"}
        values: 0+60x20
      - series: schedblame_incident_lost_ratio{instance="n",name="brief",cause="neighbors",unusual="false"}
        values: 0.8x20
      - series: schedblame_incident_end_timestamp_seconds{instance="n",name="brief",cause="neighbors",unusual="false"}
        values: 0x20
    promql_expr_test:
      - eval_time: 16m
        expr: count by (alertname, name, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="SchedblameThrottled",name="limited",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedblameSelfContention",name="threads",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedblameHostInterference",name="stolen",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedblameStarved",name="newborn",severity="warning"}', value: 1}
          - {labels: '{alertname="SchedblameAlwaysShortOfCPU",name="batch",severity="info"}', value: 1}
