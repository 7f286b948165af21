# The metrics name every workload on the node, so only Prometheus's namespace may read them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: schedblame
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: schedblame
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
