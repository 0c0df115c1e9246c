"""The split of wall time against threads' own clocks, and what ten times the usual size costs."""

import os
import subprocess
import sys
import time

from harness import IPCPROF, SCRATCH, build, report, row, show

SAVED = SCRATCH / "waits.db"
SECONDS = 5
KINDS = "sleep", "two-sleeps", "poll", "child", "lock", "disk", "kernel"
HELPERS = {"lock": ["hold-asleep"]}
SLEEPERS = """
import os, sys, threading, time
processes, threads = map(int, sys.argv[1:])
for _ in range(processes - 1):
    if os.fork() == 0:
        break
threading.stack_size(1 << 16)
for _ in range(threads - 1):
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
os.write(1, b".")
sys.stdin.read()
"""


def splits():
    """A thread is in its waiting call until it has a CPU again, so that includes some ready time."""
    for kind in KINDS:
        done = subprocess.run([IPCPROF, "record", "-o", SAVED, "--", build("waiting.c"), str(SECONDS),
                               "20", kind, *HELPERS.get(kind, [])],
                              capture_output=True, check=True, text=True, cwd=SCRATCH)
        seconds, _, cpu_seconds = next(map(float, line.split()[1:]) for line in done.stdout.splitlines()
                                       if line.split()[0] == kind)
        found = row(report("--by", "thread", SAVED), thread=kind)
        off, truth = found["wall_ready"] + found["wall_waiting"], 1 - cpu_seconds / seconds
        show(f"Time off the CPU, `{kind}`", f"{off:.1%}, mostly `{found['wait_reason']}`",
             f"its own clocks: {truth:.1%}", "within 2 points", abs(off - truth) <= 0.02)


def service():
    processes, threads = 300, 17
    with subprocess.Popen([sys.executable, "-c", SLEEPERS, str(processes), str(threads)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.read(processes)
        start = time.monotonic()
        with subprocess.Popen([IPCPROF, "record", "-o", SAVED, "-d", str(SECONDS), "-p", str(target.pid)],
                              stderr=subprocess.DEVNULL) as recorder:
            time.sleep(SECONDS / 2)
            files = len(os.listdir(f"/proc/{recorder.pid}/fd"))
            usage = os.wait4(recorder.pid, 0)[2]
        late = time.monotonic() - start - SECONDS
    table = report("--by", "process", SAVED)
    seen = sum(found["threads"] for found in table["rows"])
    show(f"{processes} processes with {processes * threads:,} waiting threads, for {SECONDS} s",
         f"{seen:,.0f} threads in {len(table['rows'])} rows; {files:,} descriptors, "
         f"{usage.ru_maxrss // 1024} MB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, ends {late:.1f} s late",
         "", "all are seen, in under 300 MB", seen == processes * threads and usage.ru_maxrss < 300 << 10)


print("\n| Work | ipcprof | Reference | Target | |\n|---|---|---|---|---|")
splits()
service()
