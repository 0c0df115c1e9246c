"""Runs the loops of workloads/kernels.c under ipcprof, for the tests and the benchmark."""

from dataclasses import dataclass
from pathlib import Path

from harness import ipcprof, report

SMALL = 16 << 10


def large_size():
    """A power of two, well past this machine's largest cache."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    largest = max((int(size.read_text().strip("K\n")) << 10 for size in sizes), default=0)
    return max(256 << 20, 1 << (3 * largest).bit_length())


@dataclass
class Run:
    saved: Path
    iterations: int  # of the innermost loop, as the source has it
    ns: float  # per iteration

    def rows(self, by, function):
        return [row for row in report(self.saved, "--by", by)["rows"]
                if row["function"] == function]


def run_kernel(saved, program, name, size, seconds, *options):
    done = ipcprof("record", "-o", saved, *options, "--", program, name, size, seconds)
    iterations, ns = done.stdout.split()
    return Run(saved, int(iterations), float(ns))
