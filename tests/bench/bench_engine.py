"""What replaying a window costs against its length, and how much of it is verified."""

import statistics
import subprocess
from pathlib import Path

from counted_programs import PROGRAMS
from harness import IPCPROF, ROOT, build

WINDOWS = 12
WINDOW_MS = 50
COST_TARGETS = {"python3": 3, "sqlite3": 3}
DRIVER = Path(IPCPROF).parent / "tests/bench/replay_windows"


def replay(command: list[str], mode: str) -> list[dict[str, float]]:
    """One entry for each window but the first, which pays for translating the code."""
    done = subprocess.run([DRIVER, str(WINDOWS), str(WINDOW_MS), mode, *map(str, command)],
                          check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    fields = [line.partition("#")[0].split() for line in done.stdout.splitlines()[1:]]
    return [{name: float(value) for name, value in (field.split("=") for field in line)}
            for line in fields]


def show(name: str, command: list[str], mode: str = "plain") -> None:
    windows = replay(command, mode)
    cost = statistics.median(window["cpu_ms"] / window["sampled_ms"] for window in windows)
    verified = sum(w["verified_ms"] for w in windows) / sum(w["sampled_ms"] for w in windows)
    limit = COST_TARGETS.get(name)
    verdict = "" if limit is None else "met" if cost <= limit else "missed"
    print(f"| {name} | {cost:.1f}x | {verified:.0%} | {f'at most {limit}x' if limit else ''} "
          f"| {verdict} |", flush=True)


def main() -> None:
    folder = Path(IPCPROF).parent
    folder = folder.relative_to(ROOT) if folder.is_relative_to(ROOT) else folder
    subprocess.run(["make", "-s", f"BUILD={folder}", f"{folder}/tests/bench/replay_windows"],
                   cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    print(f"| Windows of {WINDOW_MS} ms | Replay's CPU time / window's | Verified | Target | |")
    print("|---|---|---|---|---|")
    for name, program in PROGRAMS.items():
        show(name, program.command(500))
    show("python3, traced", PROGRAMS["python3"].command(500), "traced")
    show("python3, recursion, closing snapshot",
         ["/usr/bin/python3", "-c", "f = lambda n: n < 2 or f(n - 1) + f(n - 2); f(50)"], "closed")
    show("C++ that throws", [build("throws.cpp"), "60"])
    for name in ("chase", "histogram"):
        show(f"{name} over 512 MB", [build("replay_targets.c"), name, "60", "512"])


if __name__ == "__main__":
    main()
