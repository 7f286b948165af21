"""50 spinning cgroups for each CPU, among which schedblame must get its own work done."""
import json
import re

from harness import ROOT, boot, on_kernels

CROWD, SECONDS = 100, 6


def shipped_weight():
    """Of the DaemonSet's pod, by the kubelet's rule for cgroup v2."""
    manifest = (ROOT / "release/kubernetes/daemonset.yaml").read_text()
    shares = int(re.search(r"cpu: (\d+)m", manifest)[1]) * 1024 // 1000
    return 1 + (shares - 2) * 9999 // 262142


# The pods' requests fill the node, which gives each the weight 1. Against the root group they
# weigh as much as so many cgroups of the default weight.
SCRIPT = f"""
    cgroup pods/victim pods/recorder script
    set_weight script 10000
    echo $$ >$CG/script/cgroup.procs
    seq 0 {CROWD - 1} | sed "s|^|$CG/pods/|" | xargs mkdir
    echo 1 | tee $CG/pods/*/cpu.weight >/dev/null
    set_weight pods {100 * CROWD}
    set_weight pods/recorder {shipped_weight()}
    mkfifo /tmp/gate /tmp/incidents
    load --cgroup $CG/pods/victim --run-us 3000 --sleep-us 3000 --seconds 60 &
    load --spread $CG/pods --count {CROWD} --gate /tmp/gate --seconds {SECONDS} &
    crowd=$!
    until [ $(cat $CG/pods/[0-9]*/cgroup.procs | wc -l) = {CROWD} ]; do sleep 0.3; done
    ln -s /tmp/incidents record.stdout
    (head -n 1 >incident; cat /proc/uptime >opened; cat >/dev/null) </tmp/incidents &
    start_watching root --json victim 1
    cat root.pid >$CG/cgroup.procs
    start_watching record record --json --warm-up 2 --dir /tmp/r --textfile /tmp/m.prom victim
    cat record.pid >$CG/pods/recorder/cgroup.procs
    sleep 2.5
    cat /proc/uptime >began
    exec 9<>/tmp/gate
    wait $crowd
    for name in record root; do stop_watching $name; done
    rm record.stdout
"""


@on_kernels()
class Crowd:
    @classmethod
    def setUpClass(cls):
        cls.guest = boot(cls.kernel, SCRIPT, append="tsc=noirqtime")

    def test_a_recorder_with_the_shipped_weight_reports_the_crowd_while_it_lasts(self):
        began, opened = (float(self.guest.text(name).split()[0]) for name in ("began", "opened"))
        self.assertLess(opened - began, 5)
        # Its ratio says little: the crowd may have come at the very end of the first second.
        names = [culprit["name"] for culprit in json.loads(self.guest.text("incident"))["culprits"]]
        self.assertGreater(sum(bool(re.fullmatch(r"/pods/\d+", name)) for name in names),
                           len(names) / 2, names)

    def test_in_the_root_group_it_keeps_its_interval(self):
        intervals = self.guest.command("root").json()
        self.assertLess(max(interval["interval_ns"] for interval in intervals), 2e9)
