"""How much of each language's time has a name and a whole stack, and what node's flags cost.

usage: bench_names.py [PART OF A ROW'S NAME...]"""

import bisect
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import SCRATCH, WORKLOADS, build, folded, ipcprof, report, show

SOURCES = WORKLOADS / "names"
SAVED = SCRATCH / "names.db"
CUT = "[cut off]"
NO_NAME = re.compile(r"\+0x[0-9a-f]+$| or ")
COST_ROUNDS = 20


def output(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE,
                          **options).stdout


def go(*flags):
    program = SCRATCH / f"orders-go{len(flags)}"
    output("go", "build", *flags, "-o", program, SOURCES / "orders.go")
    return program


def java():
    output("javac", "-d", SCRATCH, SOURCES / "Orders.java")
    # The map is the reference, and ipcprof does not read it. It lists only code that was not freed.
    return ("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
            "-XX:-UseCodeCacheFlushing", "-XX:-MethodFlushing", "-cp", SCRATCH, "Orders")


def rust():
    output("rustc", "-O", "-g", "-o", SCRATCH / "orders-rust", SOURCES / "orders.rs")
    return SCRATCH / "orders-rust"


def fortran(*flags):
    return build("names/heat.f90", f"-J{SCRATCH}", *flags, compiler="gfortran")


class Listing:
    """Names by address, from triples of start, size and name."""

    def __init__(self, triples):
        self.names = {}
        for start, size, name in triples:
            self.names.setdefault((start, start + size), []).append(name)
        self.extents = sorted(self.names)

    def at(self, address):
        index = bisect.bisect(self.extents, (address, float("inf"))) - 1
        return self.names[self.extents[index]] if index >= 0 and address < self.extents[index][1] else []


def plain(name):
    """Without what tools spell in different ways: hashes, punctuation and the marks of Fortran."""
    name = re.sub(r"^__(\w+?)_MOD_", r"\1::", name)
    name = re.sub(r" \[\+\d+ identical\]|::h[0-9a-f]{16}|\.llvm\.\d+|\.abi0$|\[[^]]*\]$", "", name)
    return re.sub(r"\W", "", name)


def by_nm(program):
    lines = (line.split(maxsplit=3) for line in output("nm", "-SC", program).splitlines())
    return Listing((int(f[0], 16), int(f[1], 16), f[3]) for f in lines
                   if len(f) == 4 and f[2] in "tTwW")


def by_map(path):
    lines = [line.split(maxsplit=2) for line in Path(path).read_text().splitlines()]
    Path(path).unlink()
    return Listing((int(start, 16), int(size, 16), name) for start, size, name in lines)


def check_by(listing, module, rows):
    """The names that were compared, and those that differ by more than a return type."""
    rows = [r for r in rows if r["module"] == str(module) and r["function"] and
            not re.search(r"@plt$|^\.plt| or ", r["function"])]
    known = [(r["function"], names) for r in rows if (names := listing.at(int(r["address"], 16)))]
    return {name for name, _ in known}, {
        name for name, names in known if not any(plain(n).endswith(plain(name)) for n in names)}


def check_program(command, rows):
    return check_by(by_nm(command[0]), command[0], rows)


def check_stripped_go(command, rows):
    return check_by(by_nm(go()), command[0], rows)


def check_java(_, rows):
    (path,) = {r["module"] for r in rows if r["module"].endswith(".map")}
    return check_by(by_map(path), path, rows)


def check_node(*_):
    """V8's map is the only list, so this asks whether each caller is one that the script has."""
    callers = {"write": {"round"}, "parse": {"round"}, "compare": {"round"}, "round": {"main"},
               "next": {"write"}}
    seen, wrong = set(), set()
    for stack in folded(SAVED):
        names = [found[1] for frame in stack
                 if (found := re.match(r"\w+:\W*(\w+) .*orders\.js", frame))]
        # A caller that is interpreted or inlined has no frame under its own name.
        for caller, callee in zip(names, names[1:]):
            seen.add(callee)
            outer = set(callers.get(callee, ()))
            for _ in callers:
                outer |= {name for each in outer for name in callers.get(each, ())}
            if caller not in outer:
                wrong.add(callee)
    return seen, wrong


@dataclass(frozen=True)
class Case:
    needs: str
    command: Callable[[], tuple]
    check: Callable
    reference: str


CASES = {
    "Go": Case("go", lambda: (go(), 200), check_program, "nm"),
    "Go, stripped": Case("go", lambda: (go("-ldflags=-s -w"), 200), check_stripped_go,
                         "nm, before stripping"),
    "Java": Case("javac", lambda: (*java(), 300), check_java, "the JVM's map"),
    "node": Case("node", lambda: ("node", SOURCES / "orders.js", 250), check_node,
                 "the script's calls"),
    "Rust": Case("rustc", lambda: (rust(), 600), check_program, "nm"),
    "C++": Case("g++", lambda: (build("names/orders.cpp"), 400), check_program, "nm"),
    "C++, libstdc++ with symbols": Case(
        "g++", lambda: (build("names/orders.cpp", "-static-libstdc++"), 400), check_program, "nm"),
    "Fortran": Case("gfortran", lambda: (fortran(), 1000), check_program, "nm"),
    "Fortran, libgfortran with symbols": Case(
        "gfortran", lambda: (fortran("-static-libgfortran"), 1000), check_program, "nm"),
    "Fortran, the same with OpenMP, and so with arrays on the stack": Case(
        "gfortran", lambda: (fortran("-static-libgfortran", "-fopenmp"), 1000), check_program, "nm"),
}


def show_case(name, case):
    command = case.command()
    SAVED.unlink(missing_ok=True)
    ipcprof("record", "--method", "timer", "-g", "-o", SAVED, "--", *command,
            env={**os.environ, "OMP_WAIT_POLICY": "passive"})
    rows = [r for r in report(SAVED, "--by", "instruction", "--top", 0)["rows"] if r["user_share"]]
    nameless = Counter()
    for r in rows:
        if not r["function"] or NO_NAME.search(r["function"]):
            nameless[Path(r["module"]).name] += r["samples"]
    unnamed = nameless.total() / sum(r["samples"] for r in rows)
    stacks = folded(SAVED)
    whole = sum(count for stack, count in stacks.items() if stack[0] != CUT) / sum(stacks.values())
    compared, wrong = case.check(command, rows)
    where = f" (most in {nameless.most_common(1)[0][0]})" if unnamed >= 0.005 else ""
    show(name, f"{unnamed:.1%} unnamed{where}; {whole:.1%} of stacks whole; "
         f"{len(wrong)} of {len(compared)} names wrong{''.join(f' `{w}`' for w in sorted(wrong)[:3])}",
         case.reference, "under 2%; 98%; none",
         unnamed < 0.02 and whole >= 0.98 and compared and not wrong)


def node_flags():
    """Those that ipcprof gives, with copies of the files that they name."""
    job = f"""const fs = require('fs');
        const words = fs.readFileSync('/proc/self/cmdline', 'utf8').split('\\0');
        const flags = words.slice(1, words.indexOf('-e'));
        const folder = require('path').dirname(flags.at(-1).split('=')[1]);
        fs.cpSync(folder, '{SCRATCH}/node', {{recursive: true}});
        console.log(flags.join(' ').replaceAll(folder, '{SCRATCH}/node'));"""
    SAVED.unlink(missing_ok=True)
    return ipcprof("record", "--method", "timer", "-o", SAVED, "--", "node", "-e", job).stdout.split()


def node_instructions(flags, rounds):
    process = subprocess.Popen(
        ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null",
         "node", *flags, "--predictable", "--predictable-gc-schedule", SOURCES / "orders.js",
         str(rounds)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    messages = process.communicate()[1]
    Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
    return int(re.search(r"refs: +([\d,]+)", messages)[1].replace(",", ""))


def show_node_cost(name):
    """In instructions, since node's time differs from run to run by far more than the target."""
    counts = [[node_instructions(flags, rounds) for rounds in (0, COST_ROUNDS)]
              for flags in ([], node_flags())]
    (bare_start, bare), (start, flagged) = counts
    extra = (flagged - start) / (bare - bare_start) - 1
    show(name, f"{extra:+.1%} instructions, and {(start - bare_start) / 1e6:.0f} million at the start",
         "Valgrind, without them", "under 2%", extra < 0.02)


def main(wanted):
    print("| Program | Measured | Reference | Target | |\n|---|---|---|---|---|")
    rows = [(name, case.needs, lambda name, case=case: show_case(name, case))
            for name, case in CASES.items()] + [("The cost of V8's flags", "node", show_node_cost)]
    for name, needs, run in rows:
        if wanted and not any(part in name for part in wanted):
            continue
        if shutil.which(needs):
            run(name)
        else:
            print(f"| {name} | not run: {needs} is not installed | | | |")


if __name__ == "__main__":
    main(sys.argv[1:])
