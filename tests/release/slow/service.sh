# shellcheck shell=sh
# Installs the .deb under systemd, and leads the recorder through its life. $BTF may name types.
state() {
    systemctl show --value -p ActiveState schedblame
}

main_pid() {
    systemctl show --value -p MainPID schedblame
}

# await COMMAND...: tries for a minute.
await() {
    for _ in $(seq 120); do
        ! "$@" >/dev/null 2>&1 || return 0
        sleep 0.5
    done
    echo "never came true: $*" >&2
}

# spin NAME CPU WEIGHT
spin() {
    systemd-run -q --unit "$1" -p CPUAffinity="$2" -p CPUWeight="$3" load --seconds 120
}

scrape() {
    busybox wget -qO- http://127.0.0.1:9464/metrics
}

# The script's own work can delay the victim too, before the hog starts.
logged_incidents() {
    journalctl -q -o json --since "$planted" SCHEDBLAME_VICTIM=victim.service | grep .
}

capture install dpkg -i /given/schedblame.deb
state >state.installed
capture verify systemd-analyze verify --man=no schedblame.service
capture security systemd-analyze security schedblame.service
# shellcheck disable=SC2086 # an option and its value, or nothing
capture demo sh /given/demo.sh /usr/bin/schedblame $BTF -d 1s

[ -z "$BTF" ] || echo "btf = /kernel.btf" >>/etc/schedblame.conf
echo "warm-up = 3s" >>/etc/schedblame.conf
spin victim 0 100
systemctl -q enable --now schedblame
await_tracer "$(main_pid)"
cp "/proc/$(main_pid)/status" status
cat "/proc/$(main_pid)/mountinfo" >mountinfo
systemctl --version >version
sed "s|^ExecStart=.*|ExecStart=/usr/bin/schedblame check $BTF|; s|^Restart=.*|Type=oneshot|" \
    /usr/lib/systemd/system/schedblame.service >/run/systemd/system/check.service
systemctl start check
journalctl --sync
journalctl -qu check -o cat >checklist

# As docs/install.md has it, but for the network.
useradd exporter
install -d -o exporter /var/lib/textfiles
echo "textfile = /var/lib/textfiles/schedblame.prom" >>/etc/schedblame.conf
systemctl reload schedblame
await sh -c 'journalctl -qu schedblame | grep "old settings stay"'
journalctl -qu schedblame -o cat >journal.refused
mkdir /etc/systemd/system/schedblame.service.d
printf '[Service]\nReadWritePaths=/var/lib/textfiles\nCapabilityBoundingSet=CAP_DAC_OVERRIDE\n' \
    >/etc/systemd/system/schedblame.service.d/textfile.conf
systemctl daemon-reload
systemctl restart schedblame
await_tracer "$(main_pid)"

main_pid >pid.before
echo "listen = 0.0.0.0:9464" >>/etc/schedblame.conf
systemctl reload schedblame
await scrape
main_pid >pid.reloaded
busybox ip address add 10.0.0.1/32 dev lo
capture afar timeout 3 busybox wget -qO- http://10.0.0.1:9464/metrics
sleep 6
planted=$(date '+%F %T')
spin hog 0 200
await logged_incidents
sleep 2
scrape >metrics
systemctl stop hog victim
logged_incidents >incidents
capture textfile setpriv --reuid exporter --regid exporter --clear-groups \
    cat /var/lib/textfiles/schedblame.prom

capture upgrade dpkg -i /given/schedblame.deb
main_pid >pid.upgraded
await_tracer "$(main_pid)"
systemctl stop schedblame
systemctl show --value -p Result schedblame >result.stopped
capture report schedblame report /var/lib/schedblame --json
stat -c %a /var/lib/schedblame >mode

cp /etc/schedblame.conf /tmp/good.conf
echo "max-size = plenty" >>/etc/schedblame.conf
systemctl start schedblame
await systemctl is-failed schedblame
state >state.misconfigured
cp /tmp/good.conf /etc/schedblame.conf
systemctl start schedblame

capture purge dpkg --purge schedblame
pidof schedblame >pid.purged
find /etc /usr /var/lib/schedblame -xdev -name '*schedblame*' -prune >left.deb
rm -r /etc/systemd/system/schedblame.service.d

# Debian's rpm knows nothing of the /bin/sh that dpkg installed.
capture rpm rpm -i --nodeps /given/schedblame.rpm
capture rpm-verify rpm -V --nodeps schedblame
[ -z "$BTF" ] || echo "btf = /kernel.btf" >>/etc/schedblame.conf
systemctl -q enable --now schedblame
capture rpm-tracing await_tracer "$(main_pid)"
capture erase rpm -e schedblame
pidof schedblame >pid.erased
find /etc/systemd /usr -xdev -name '*schedblame*' >left.rpm
