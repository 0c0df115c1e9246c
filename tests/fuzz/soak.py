"""Checks a long live run against a churning target for leaks: soak.py MINUTES."""

import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import IPCPROF, SCRATCH, build, report, row

READINGS = 200
PARTS = 10
# How far the last part may exceed the highest part of the first half.
ALLOWANCE = {"memory, MiB": 4, "descriptors": 4, "mappings": 400, "threads": 1, "children": 1}


def children(pid):
    lists = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [child for text in lists for child in text.split()]


def measure(pid):
    folder = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return {
        "memory, MiB": int(status["RssAnon"].split()[0]) / 1024,
        "descriptors": len(os.listdir(folder / "fd")),
        "mappings": len((folder / "maps").read_bytes().splitlines()),
        "threads": int(status["Threads"]),
        "children": len(children(pid)),
    }


def watch(profiler, minutes):
    """The median of each figure in each part of the run."""
    print("| minute |", " | ".join(ALLOWANCE), "|\n|" + "---|" * (len(ALLOWANCE) + 1))
    for part in range(1, PARTS + 1):
        readings = []
        for _ in range(READINGS // PARTS):
            time.sleep(minutes * 60 / READINGS)
            if profiler.poll() is not None:
                sys.exit(f"ipcprof ended early, with status {profiler.returncode}")
            readings.append(measure(profiler.pid))
        medians = {name: statistics.median(r[name] for r in readings) for name in ALLOWANCE}
        print(f"| {minutes * part / PARTS:g} |", " | ".join(f"{m:.1f}" for m in medians.values()),
              "|", flush=True)
        yield medians


def run(minutes, saved):
    libraries = [build("lifecycle_part.c", "-shared", "-fPIC", f"-DWORK={name}_work")
                 for name in ("first", "other", "passing")]
    target = subprocess.Popen([build("lifecycle.c", "-ldl"), "churn", SCRATCH, *libraries],
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    profiler = subprocess.Popen([IPCPROF, "record", "-g", "-o", saved, "-p", str(target.pid)])
    try:
        parts = list(watch(profiler, minutes))
        profiler.send_signal(signal.SIGINT)
        if profiler.wait() != 0 or target.poll() is not None:
            sys.exit(f"ipcprof's status is {profiler.returncode}, the target's {target.returncode}")
        return parts
    finally:
        profiler.kill()
        target.kill()


def main(minutes):
    saved = SCRATCH / "soak.db"
    parts = run(minutes, saved)
    table = report(saved)
    for function in ("old_work", "brief_work", "child_work", "first_work", "other_work"):
        row(table, function=function)
    print(f"\n{table['method']}: {table['total']['samples']} samples, {table['lost']} lost,",
          f"{len(report(saved, '--by', 'thread')['rows'])} thread rows,",
          f"{len(report(saved, '--by', 'module')['rows'])} modules,",
          f"{saved.stat().st_size / 1e6:.1f} MB saved")
    grown = [name for name, allowance in ALLOWANCE.items()
             if parts[-1][name] > max(part[name] for part in parts[:PARTS // 2]) + allowance]
    if grown:
        sys.exit(f"still growing: {'; '.join(grown)}")


main(float(sys.argv[1]))
