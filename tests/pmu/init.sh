#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process: runs /jobs/*, and writes what they leave to the disk as a tar file.

/bin/busybox mkdir -p /proc /sys /dev /tmp /results /etc /sbin /usr/sbin
/bin/busybox --install -s
export PATH=/programs:/usr/bin:/bin:/usr/sbin:/sbin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
chmod 777 /tmp /results
printf 'root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n' >/etc/passwd

# Emulated interrupts look slow, and the kernel would lower the sample rate for it.
sysctl -qw kernel.perf_cpu_time_max_percent=0

cd /tmp || exit
for job in /jobs/*; do
    result=/results/${job##*/}
    sysctl -qw kernel.perf_event_paranoid=2 kernel.perf_event_mlock_kb=516
    sh -e "$job" </dev/null >"$result.out" 2>"$result.err"
    echo $? >"$result.status"
done

until [ -e /dev/nvme0n1 ]; do usleep 10000; done
tar -c -f /dev/nvme0n1 -C /results .
poweroff -f
