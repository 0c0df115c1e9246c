#!/bin/sh
# Runs a command, under sudo if this user may not use perf_event_open. Changes no setting.
set -eu

paranoid=$(cat "${PERF_EVENT_PARANOID_FILE:-/proc/sys/kernel/perf_event_paranoid}")
if [ "$(id -u)" = 0 ] || [ "$paranoid" -le 2 ]; then
    exec "$@"
fi
echo "kernel.perf_event_paranoid is $paranoid, which lets only root profile: running under sudo." >&2
exec sudo env "PATH=$PATH" ${IPCPROF_PERFDATA:+"IPCPROF_PERFDATA=$IPCPROF_PERFDATA"} "$@"
