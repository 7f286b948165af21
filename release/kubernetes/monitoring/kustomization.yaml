# For the Prometheus Operator: kubectl apply -k release/kubernetes/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - podmonitor.yaml
  - prometheusrule.yaml
labels:
  # Add what your Prometheus selects by, such as the "release" of a Helm chart.
  - pairs:
      app.kubernetes.io/name: schedblame
