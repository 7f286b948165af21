# kubectl apply -k release/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Clusters that restrict privileged or critical pods allow both here.
namespace: kube-system
resources:
  - daemonset.yaml
  - networkpolicy.yaml
images:
  - name: schedblame
    # Put your registry in front, unless the nodes have the image already.
    newName: schedblame
