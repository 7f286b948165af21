# shellcheck shell=sh
# Starts a cluster of one node in a Debian guest. cluster.py sets $NODE, $DRIVER and $IS_CONTAINER.
export PATH=/given/bin:"$PATH" KUBECONFIG=/etc/cluster/kubeconfig HOME=/root
# What is pushed here, the node finds as schedblame:0.1.0.
export REGISTRY=localhost:5000/library

# await COMMAND...: tries for three minutes, and then ends the script.
await() {
    _deadline=$(($(date +%s) + 180))
    until "$@" >/dev/null 2>&1; do
        [ "$(date +%s)" -lt $_deadline ] || {
            echo "never came true: $*" >&2
            kubectl get pods,events -A >&2
            exit 1
        }
        sleep 2
    done
}

# api PATH: far cheaper than kubectl, on an emulated CPU.
api() {
    curl -sfk -H "Authorization: Bearer admin" "https://127.0.0.1:6443$1"
}

# answers PATH PATTERN
answers() {
    api "$1" | grep -q "$2"
}

# daemon NAME COMMAND...
daemon() {
    _name=$1
    shift
    systemd-run -q --unit "$_name" -p Delegate=yes -p TasksMax=infinity -E GOGC=400 -E PATH="$PATH" \
        "$@" || exit
}

configure_node() {
    mkdir -p /etc/cluster/manifests /etc/cni/net.d
    echo admin,admin,1,system:masters >/etc/cluster/tokens
    echo "127.0.0.1 localhost $NODE" >/etc/hosts
    : >/etc/resolv.conf
    cat >"$KUBECONFIG" <<END
{apiVersion: v1, kind: Config, current-context: c,
 clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}],
 users: [{name: u, user: {token: admin}}], contexts: [{name: c, context: {cluster: c, user: u}}]}
END
    cat >/etc/cluster/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: $DRIVER
staticPodPath: /etc/cluster/manifests
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
    cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "loads:1"
disable_apparmor = true
cni.bin_dir = "/given/bin"
registry.mirrors."*".endpoint = ["http://localhost:5000"]
containerd.snapshotter = "native"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = $([ "$DRIVER" = systemd ] && echo true || echo false)
END
    cat >/etc/cni/net.d/00-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.1.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >/etc/cluster/registry.yml <<END
{version: "0.1", log: {level: error}, http: {addr: "127.0.0.1:5000"},
 storage: {filesystem: {rootdirectory: /var/lib/registry}}}
END
    printf '[[registry]]\nlocation = "localhost:5000"\ninsecure = true\n' \
        >/etc/containers/registries.conf
    printf '[storage]\ndriver = "vfs"\nrunroot = "/run/podman"\ngraphroot = "/var/lib/podman"\n' \
        >/etc/containers/storage.conf
}

start_control_plane() {
    openssl ecparam -genkey -name prime256v1 -noout -out /etc/cluster/key
    daemon etcd etcd --data-dir /var/lib/etcd --heartbeat-interval 500 --election-timeout 2500
    daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
        --advertise-address 10.0.0.1 --service-cluster-ip-range 10.2.0.0/24 --allow-privileged \
        --token-auth-file /etc/cluster/tokens --disable-admission-plugins ServiceAccount \
        --service-account-key-file /etc/cluster/key --service-account-issuer https://cluster.test \
        --service-account-signing-key-file /etc/cluster/key --enable-priority-and-fairness=false \
        --kubelet-preferred-address-types InternalIP --feature-gates SizeBasedListCostEstimate=false
    daemon registry docker-registry serve /etc/cluster/registry.yml
}

# Runs containerd and the given kubelet as a node of kind does, in namespaces of its own.
start_as_container() {
    cat >/etc/cluster/enter <<END
umount -l /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /sys/fs/cgroup/init.scope
echo 0 >/sys/fs/cgroup/init.scope/cgroup.procs
sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
exec unshare --pid --fork --mount-proc sh -c 'mount --make-rshared /; containerd &
    until [ -e /run/imported ]; do sleep 1; done; $* & wait'
END
    daemon node unshare --cgroup --mount sh -e /etc/cluster/enter
}

start_node() {
    set -- kubelet --config /etc/cluster/kubelet.yaml --kubeconfig "$KUBECONFIG" \
        --hostname-override "$NODE" --node-ip 10.0.0.1 --housekeeping-interval 30s
    if [ "$IS_CONTAINER" = 1 ]; then
        start_as_container "$@"
    else
        systemctl start containerd
    fi
    await ctr -n k8s.io images import --snapshotter native /given/loads.tar
    await api /readyz
    daemon controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
        --secure-port 0 --controllers deployment,replicaset,statefulset,daemonset,job
    daemon scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    touch /run/imported
    [ "$IS_CONTAINER" = 1 ] || daemon kubelet "$@"
    await answers "/api/v1/nodes/$NODE" KubeletReady
    # The controller that would lift it is left out, since it also evicts pods from a slow node.
    kubectl taint node "$NODE" node.kubernetes.io/not-ready- >/dev/null
}

prepare_machine() {
    # Some nodes have none.
    umount /etc/machine-id 2>/dev/null
    rm /etc/machine-id
    keep_text_unpatched 2>/dev/null # systemd has mounted tracefs
    busybox insmod /given/veth.ko
    busybox ip address add 10.0.0.1/32 dev lo
    configure_node
}
