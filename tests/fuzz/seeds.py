"""Writes the first inputs of each fuzz target into FOLDER/TARGET/: seeds.py FOLDER."""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import perf_writer as w
from harness import SCRATCH, build, ipcprof
from perf_writer import Event, words
from recordings import VERSION_1
from test_perfdata import Simpleperf

CODE = 0x10000
RICH = Event(fields=w.READ | w.CALLCHAIN | w.RAW | w.BRANCH_STACK | w.REGS_USER | w.STACK_USER,
             read_format=w.FORMAT_GROUP | w.FORMAT_ID, registers=0x1c0)
RICH_REST = (words(2, 10, 1, 20, 2) + words(5, w.CONTEXT_KERNEL, 2**63, w.CONTEXT_USER, CODE, CODE + 9) +
             struct.pack("<II", 4, 0) + words(1, 0, 0, 0) + words(2, 0x7008, 0x7000, CODE) +
             words(24, 0, 0x7010, CODE + 5, 24))


def life(event: Event, rest: bytes = b"") -> bytes:
    return (event.mmap(0, 2**63, "[kernel.kallsyms]_text", mode=w.KERNEL) + event.comm(1, "a") +
            event.mmap(2, CODE, "/none/a") + event.fork(3, 200, 100) +
            event.sample(4, CODE, pid=200, rest=rest) + w.ROUND + event.mmap(5, CODE + 8, "//anon") +
            event.sample(6, 2**63, mode=w.KERNEL, rest=rest) + event.exit(7, 200) +
            event.side_band(2, 8, words(1, 5)))


def recordings() -> Iterator[bytes]:
    plain, second = Event(), Event("instructions", 1, id=2)
    features = {w.BUILD_IDS: w.build_id("/none/a", b"12345678"), w.ARCH: w.string("x86_64"),
                w.CPU_ID: w.string("GenuineIntel,6,186,3"), w.PMU_NAMES: w.pmu_names({4: "cpu_core"}),
                11: struct.pack("<I", 2) + w.string("--") + w.string("a"),
                20: struct.pack("<6I", 1, 1, 1, 64, 64, 8) + w.string("Data") * 3}
    for form in (w.as_file, w.as_pipe):
        yield form([plain, second], life(plain) + second.sample(9, CODE), features)
        yield form([RICH, second], life(RICH, RICH_REST), features)
        for kind in (81, 83):
            yield form([plain], w.compressed(w.zstd_stream(life(plain)), kind, piece=100))
    yield Simpleperf.recording(128, Simpleperf.FIRST)
    yield Simpleperf.recording(132, Simpleperf.SECOND)


def rings() -> Iterator[bytes]:
    for event, rest in ((Event(), b""), (RICH, RICH_REST)):
        data = life(event, rest)[:1024]
        fields = struct.unpack_from("<Q", event.attr(128), 24)[0]
        yield struct.pack("<IIIQQI", fields, event.read_format, 0, event.registers, 1000,
                          len(data)) + data


def profiles() -> Iterator[bytes]:
    yield VERSION_1.read_bytes()
    saved = SCRATCH / "seed.db"
    for options in (("-g",), ("--method", "timer", "--no-source")):
        ipcprof("record", "-o", saved, *options, "--", build("lifecycle_part.c"), 1500)
        yield saved.read_bytes()


def libraries() -> Iterator[bytes]:
    for flags in (("-gdwarf-4", "-fno-asynchronous-unwind-tables"), ("-gdwarf-5",)):
        yield build("binaries/layers.c", "-shared", "-fPIC", "-nostdlib",
                    "-Wl,-z,noseparate-code,-z,norelro", *flags).read_bytes()


SEEDS = {
    "elf": libraries,
    "perfdata": recordings,
    "records": rings,
    "profile": profiles,
    "maps": lambda: [Path("/proc/self/maps").read_bytes()[-600:]],
    "jit_map": lambda: [b"1000 20 first\n0x1010 0x8 JS:*second a.js:1\r\n1000 40 third\n"],
}

for target, make in SEEDS.items():
    folder = Path(sys.argv[1]) / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(make()):
        (folder / f"seed-{number}").write_bytes(data)
