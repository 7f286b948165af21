# shellcheck shell=sh
# What docs/install.md has an operator do, on the node of harness/node.sh. /given/manual/NAME holds
# a command from that page.
export IMAGE="$REGISTRY/schedblame:0.1.0"

from_the_manual() {
    capture "$1" sh -ec "cd /given/checkout; . /given/manual/$1"
}

apply() {
    sed "s/DB_ADDRESS/${2:-}/" /given/cluster.yaml | kubectl apply -l "step=$1" -f - >/dev/null
}

# runs NAMESPACE LABEL
runs() {
    answers "/api/v1/namespaces/$1/pods?labelSelector=$2" '"phase": *"Running"'
}

# in_recorder NAME ARGUMENT...
in_recorder() {
    _as=$1
    shift
    capture "$_as" kubectl -n kube-system exec ds/schedblame -- /schedblame "$@"
}

query() {
    curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode "query=$1"
}

finds() {
    query "$1" | grep -q '"metric"'
}

# Whether the kubelet has nothing left to do for the pod of that `app`.
is_resized() {
    ! answers "/api/v1/namespaces/shop/pods?labelSelector=app=$1" PodResize &&
        answers "/api/v1/namespaces/shop/pods?labelSelector=app=$1" '"observedGeneration": *2'
}

# follow_advice NAME APP: asks about NAME, runs the first command that it advises, and asks again.
follow_advice() {
    in_recorder "$1.before" --root /host --record /dev/shm/capture --json -d 8s "$1"
    in_recorder "$1.text" --replay /dev/shm/capture "$1"
    sed -n "/^  kubectl /,/}'\$/ { p; /}'\$/q; }" "$1.text.stdout" >"$1.advice"
    capture "$1.patch" sh "$1.advice"
    [ ! -s "$1.patch.stdout" ] || await is_resized "$2"
    in_recorder "$1.after" --root /host --json -d 8s "$1"
}

install_schedblame() {
    prepare_machine
    start_control_plane
    await curl -f localhost:5000/v2/
    from_the_manual build
    cat >/etc/cluster/manifests/agent.yaml <<END
apiVersion: v1
kind: Pod
metadata: {name: agent, namespace: kube-system}
spec:
  containers:
    - {name: agent, image: "loads:1", resources: {requests: {cpu: 10m}},
       command: [/load, --run-us, "2000", --period-us, "500000", --seconds, "600"]}
END
    start_node
    from_the_manual deploy
    apply first
    daemon scraper prometheus --config.file /given/prometheus.yml \
        --web.listen-address 127.0.0.1:9090 --storage.tsdb.path /var/lib/prometheus
    await runs kube-system app.kubernetes.io/name=schedblame
    await runs shop app=db
    apply client "$(api /api/v1/namespaces/shop/pods/db-0 | sed -n 's/.*"podIP": *"\([^"]*\)".*/\1/p')"
    from_the_manual monitor
    await runs shop app=web
    await answers '/api/v1/namespaces/shop/pods?labelSelector=app=checkout' '"restartCount": *1'
}

# As from a terminal: kubectl lets go of the pod when its own input ends.
at_a_terminal() {
    mkfifo /tmp/keyboard
    capture "$1" script -qec "stty cols 100 rows 50; $2" /dev/null <>/tmp/keyboard
    rm /tmp/keyboard
}

plant_and_cure() {
    follow_advice web db
    # A Guaranteed pod's request rose with its limit, and may have left no room for the hog.
    kubectl -n shop patch pod db-0 --subresource resize -p '{"spec": {"containers": [{"name":
        "server", "resources": {"requests": {"cpu": "300m"}, "limits": {"cpu": "300m"}}}]}}' >/dev/null
    await finds 'schedblame_measured_seconds_total > 75'
    apply hog
    # While the hog's pod starts, the kubelet and containerd can be the largest culprit.
    await finds 'ALERTS{workload="shop/checkout", culprit_workload="batch/reindex"}'
    query ALERTS >alerts
    follow_advice checkout checkout
    query 'schedblame_workload_info' >workloads
    query 'schedblame_workload_info * on (id) group_left container_start_time_seconds' >joined
    while read -r expression; do
        query "$expression"
        echo
    done </given/queries >answers
    at_a_terminal debug "sh /given/manual/debug"
    pkill -STOP -f '^/load --threads'
    at_a_terminal rootless "$(sed 's|--root /host||' /given/manual/debug)"
    kubectl get pods -o name | xargs -n 1 kubectl logs >debuggers
}

# A limit on the node itself, and a hog outside it, are out of the recorder's sight.
disturb_from_outside() {
    systemd-run -q --unit outsider -p CPUWeight=300 load --threads 2 --seconds 300
    in_recorder outsider --root /host --json -d 4s checkout
    systemctl stop outsider
    systemctl set-property node CPUQuota=50%
    in_recorder limited --root /host --json -d 4s checkout
    systemctl set-property node CPUQuota=
}

take_the_recordings() {
    recorder=$(pgrep -f '^/schedblame record')
    cat "/proc/$recorder/mountinfo" >mountinfo
    cat "/proc/$recorder/oom_score_adj" >oom_score_adj
    api /api/v1/pods >pods
    in_recorder check check --root /host --json
    capture log kubectl -n kube-system logs ds/schedblame
    POD=$(kubectl -n kube-system get pods -o name -l app.kubernetes.io/name=schedblame)
    export POD
    from_the_manual copy
    (cd /given/checkout && tar c "$NODE") >recordings.tar
}
