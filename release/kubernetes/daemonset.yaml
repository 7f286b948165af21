# Records on every node into its /var/lib/schedblame, and prints incidents as JSON to the pod's log.
# The namespace must allow the "privileged" Pod Security level, for host paths and CAP_SYS_ADMIN.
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
      # This gives the pod the node's name, which recordings carry. No socket is opened.
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: schedblame
          # Built from release/Containerfile. Put your registry in front.
          image: schedblame:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - record
            - --root=/host
            - --dir=/var/lib/schedblame
            - --json
            # Serves metrics, to all who can reach the node:
            # - --listen=0.0.0.0:9464
          resources:
            # No CPU limit: a throttled recorder loses records just when the node is busy.
            requests:
              # The request is its weight: what it gets while other pods fill the node.
              cpu: 250m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Leave out BPF and PERFMON if the runtime is too old to know them.
              add: [SYS_ADMIN, BPF, PERFMON, DAC_READ_SEARCH, SYS_PTRACE, SYS_RESOURCE, SETPCAP]
            # The runtimes' profiles differ on perf_event_open. schedblame installs its own filter.
            seccompProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: machine-id
              mountPath: /etc/machine-id
              readOnly: true
            - name: recordings
              mountPath: /var/lib/schedblame
      volumes:
        - name: host
          hostPath:
            path: /
            type: Directory
        - name: machine-id
          hostPath:
            path: /etc/machine-id
            type: File
        - name: recordings
          hostPath:
            path: /var/lib/schedblame
            type: DirectoryOrCreate
