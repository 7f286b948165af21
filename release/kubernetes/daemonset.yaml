# Records on every node into its /var/lib/schedblame, prints incidents as JSON to the pod's log, and
# serves metrics on the pod's address. It needs the "privileged" Pod Security level.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: schedblame
  labels:
    app.kubernetes.io/name: schedblame
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: schedblame
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedblame
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A full node makes room for it, and one under pressure does not evict it.
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: schedblame
          # Built from release/Containerfile. kustomization.yaml says where your copy is.
          image: schedblame:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - record
            - --root=/host
            - --dir=/var/lib/schedblame
            - --json
            - --listen=[$(POD_IP)]:9464
          env:
            - name: SCHEDBLAME_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - name: metrics
              containerPort: 9464
          resources:
            # No CPU limit: a throttled recorder loses records just when the node is busy.
            requests:
              # The request is its weight: what it gets while other pods fill the node.
              cpu: 250m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Leave out BPF and PERFMON if the runtime is too old to know them.
              add: [SYS_ADMIN, BPF, PERFMON, DAC_READ_SEARCH, SYS_RESOURCE, SETPCAP]
            # The runtimes' profiles differ on perf_event_open. schedblame installs its own filter.
            seccompProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
            - name: log-links
              mountPath: /host/var/log/containers
              readOnly: true
            - name: recordings
              mountPath: /var/lib/schedblame
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        # The names of these links name every container. The logs that they lead to stay outside.
        - name: log-links
          hostPath:
            path: /var/log/containers
            type: Directory
        - name: recordings
          hostPath:
            path: /var/lib/schedblame
            type: DirectoryOrCreate
