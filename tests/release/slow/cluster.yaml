# One workload of each kind and class. cluster.sh applies them by their label `step`.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {step: first}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: batch, labels: {step: first}}}

  # Burstable, and the neighbour's victim. Its first run fails, so that it is restarted.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: checkout, namespace: shop, labels: {step: first}}
    spec:
      selector: {matchLabels: {app: checkout}}
      template:
        metadata: {labels: {app: checkout}}
        spec:
          volumes: [{name: state, emptyDir: {}}]
          containers:
            - name: app
              image: loads:1
              command: [/busybox, sh, -c]
              args:
                - /busybox mkdir /state/ran && exec /load --seconds 3;
                  while /load --run-us 30000 --period-us 100000 --seconds 600; do :; done
              volumeMounts: [{name: state, mountPath: /state}]
              resources: {requests: {cpu: 20m}}

  # Guaranteed, with too low a limit for what `web` asks of it.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop, labels: {step: first}}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec:
          containers:
            - name: server
              image: loads:1
              command: [/busybox, sh, -c, 'while :; do /tier -s tcp:0.0.0.0:7000 -w 12000; done']
              resources: {limits: {cpu: 50m, memory: 64Mi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop, labels: {step: client}}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          initContainers:
            - name: sidecar
              image: loads:1
              restartPolicy: Always
              command: &ticking
                - /busybox
                - sh
                - -c
                - while /load --run-us 2000 --period-us 500000 --seconds 600; do :; done
              resources: {requests: {cpu: 10m}}
          containers:
            - name: frontend
              image: loads:1
              command: [/busybox, sh, -c]
              args:
                - while :; do /tier -a tcp:DB_ADDRESS:7000 -p 80000 -w 200; /busybox sleep 0.2; done
              resources: {requests: {cpu: 50m}}

  # BestEffort.
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: render, namespace: batch, labels: {step: first}}
    spec:
      completionMode: Indexed
      completions: 2
      parallelism: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: frame, image: "loads:1", command: *ticking}]

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: reindex, namespace: batch, labels: {step: hog}}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: loads:1
              command: [/load, --threads, "2", --seconds, "600"]
              resources: {requests: {cpu: 400m}}

  # What the Prometheus Operator would have installed, without its schemas.
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: podmonitors.monitoring.coreos.com, labels: {step: first}}
    spec:
      <<: &operators
        group: monitoring.coreos.com
        scope: Namespaced
        versions:
          - name: v1
            served: true
            storage: true
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      names: {kind: PodMonitor, plural: podmonitors}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: prometheusrules.monitoring.coreos.com, labels: {step: first}}
    spec:
      <<: *operators
      names: {kind: PrometheusRule, plural: prometheusrules}
