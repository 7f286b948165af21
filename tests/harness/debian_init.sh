#!/bin/busybox sh
# shellcheck shell=sh
# Process 1 of a Debian guest: unpacks the system into memory, and hands over to its systemd.
/bin/busybox --install -s /bin
set -e
mkdir /new
mount -t tmpfs -o mode=755,size=75% root /new
tar -xf /root.tar -C /new
rm /root.tar
[ ! -e /overlay.tar ] || tar -xf /overlay.tar -C /new
cp -r /given /script /library.sh /new
[ ! -e /kernel.btf ] || cp /kernel.btf /new
cp /bin/load /bin/outbox /new/usr/local/bin
mkdir /new/out
echo guest >/new/etc/hostname
cat >/new/run-script <<END
cd /out
outbox "timeout -s KILL ${limit:?} sh /script >.stdout 2>.stderr </dev/null
    echo \\\$? >.status; journalctl --merge >.journal; tar c ."
busybox reboot -f
END
cat >/new/etc/systemd/system/script.service <<END
[Unit]
Wants=basic.target dbus.service
After=basic.target dbus.service
[Service]
ExecStart=/bin/sh /run-script
StandardOutput=tty
END
exec switch_root /new /lib/systemd/systemd
