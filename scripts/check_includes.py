#!/usr/bin/env python3
"""Fails if an include points up the list of folders or closes a circle: check_includes.py [ROOT]."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include only itself and those after it. docs/architecture.md says what each is for.
FOLDERS = """
    cli
    tui/views tui tui/terminal
    reports reports/export reports/diff reports/listing reports/write reports/table
    reports/waits reports/verdict reports/gain reports/library reports/row reports/data reports/diagnose reports/extrapolate reports/analysis
    profiler profiler/waits profiler/store profiler/merge profiler/perfdata
    profiler/replay profiler/replay/stretch profiler/replay/legs profiler/replay/laps profiler/replay/models
    profiler/replay/verify profiler/replay/syscalls profiler/replay/warm
    profiler/replay/guest profiler/replay/x86 profiler/replay/sandbox profiler/replay/capture
    profiler/replay/pause
    profiler/events profiler/events/families profiler/ingest
    profiler/host/runtimes profiler/host/process profiler/host profiler/model
    symbolize symbolize/unwind symbolize/jit symbolize/jvm symbolize/module symbolize/data symbolize/go
    symbolize/dwarf symbolize/elf symbolize/decode
    base
""".split()


def includes(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each source file with each of the project's headers that it includes."""
    for top in sorted({Path(folder).parts[0] for folder in FOLDERS}):
        for source in sorted((root / top).rglob("*.[chS]")):
            for header in re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE):
                yield source.relative_to(root), Path(header)


def upward(pairs: list[tuple[Path, Path]]) -> Iterator[str]:
    rank = {Path(folder): place for place, folder in enumerate(FOLDERS)}
    for source, header in pairs:
        if unlisted := {source.parent, header.parent} - rank.keys():
            yield f"{source} includes {header}, but {unlisted.pop()}/ is not in the list of folders"
        elif rank[header.parent] < rank[source.parent]:
            yield f"{source} includes {header}, which is higher up in the list of folders"


def circles(pairs: list[tuple[Path, Path]]) -> Iterator[str]:
    """Among headers, and among the source files, each of which stands for its header."""
    for suffix in (".h", ".c"):
        order: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
        for source, header in pairs:
            if source.suffix == suffix and source != header.with_suffix(suffix):
                order.add(source, header.with_suffix(suffix))
        try:
            order.prepare()
        except graphlib.CycleError as error:
            yield "includes form a circle: " + " -> ".join(map(str, reversed(error.args[1])))


def main() -> int:
    pairs = list(includes(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    faults = [*upward(pairs), *circles(pairs)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
