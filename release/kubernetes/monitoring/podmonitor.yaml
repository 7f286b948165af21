apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: schedblame
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: schedblame
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      # namespace, pod and container are the workloads', not the recorder's.
      honorLabels: true
      relabelings:
        - action: labeldrop
          regex: namespace|pod|container|endpoint
        # A recorder's series and alerts go on when its pod is replaced.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
