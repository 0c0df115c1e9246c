"""How fast the screen answers with 100,000 rows, and what it costs to leave it up."""

import os
import pty
import select
import subprocess
import termios
import time
from pathlib import Path

from harness import IPCPROF, SCRATCH, build, report, show

ROWS = 100_000
KEY_SECONDS = 0.05
QUIET_SECONDS = 2
ESCAPE, PAGE_DOWN = "\033", "\006"
BUSY_PYTHON = ["/usr/bin/python3", "-c", "while True: sorted(str(i) for i in range(9999))"]


class Screen:
    """ipcprof on a bare pseudo-terminal, so that no terminal's own delay is measured."""

    def __init__(self, *arguments):
        self.terminal, other_end = pty.openpty()
        termios.tcsetwinsize(other_end, (40, 120))
        self.process = subprocess.Popen([IPCPROF, *map(str, arguments)], stdin=other_end,
                                        stdout=other_end, stderr=other_end,
                                        env={**os.environ, "TERM": "xterm-256color"})
        os.close(other_end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def read(self, seconds):
        ready = select.select([self.terminal], [], [], seconds)[0]
        return os.read(self.terminal, 1 << 16) if ready else b""

    def wait(self, text):
        output = b""
        while text not in output:
            if not (more := self.read(120)):
                raise SystemExit(f"the screen never showed {text}")
            output += more

    def idle(self, seconds):
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.read(left)

    def press(self, key, quiet):
        """Seconds until the screen first changes, and until its last change before a quiet spell."""
        start = time.perf_counter()
        os.write(self.terminal, key.encode())
        if not self.read(60):
            raise SystemExit(f"the screen did not answer {key!r}")
        first = last = time.perf_counter()
        while self.read(quiet):
            last = time.perf_counter()
        return first - start, last - start

    def cpu_seconds(self):
        """Of ipcprof and of the sandboxes that it has waited for."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def many_functions():
    """A program that spends equal time in each of twice ROWS functions."""
    source = SCRATCH / "many.s"
    names = [f"function_{number}" for number in range(2 * ROWS)]
    source.write_text("\n".join([
        ".text\n.globl main\nmain:", *(f"call {name}" for name in names), "jmp main",
        *(f".type {name},@function\n{name}: mov $9999,%ecx\n1: dec %ecx\njnz 1b\nret\n"
          f".size {name},.-{name}" for name in names),
        '.section .note.GNU-stack,"",@progbits\n']))
    return build(source)


def record_many_rows(program):
    saved = SCRATCH / "many.db"
    for seconds in (10, 30, 90):
        subprocess.run([IPCPROF, "record", "--method", "timer", "-F", "20000", "-d", str(seconds),
                        "-o", saved, "--", program], check=True, stderr=subprocess.DEVNULL)
        if (rows := len(report(saved)["rows"])) >= ROWS:
            return saved, rows, seconds
    raise SystemExit(f"only {rows} functions got samples")


def show_keys(work, times):
    first, last = map(max, zip(*times))
    show(work, f"answers in {1000 * first:.0f} ms", f"rows complete after {1000 * last:.0f} ms",
         "answers in 50 ms", first <= KEY_SECONDS)


def saved_keys(saved, rows):
    groups = {"moving": ["j", PAGE_DOWN, "G", "k", "g"],
              "sorting by name, and reversing": "Srs",
              "sorting by a figure, and reversing": "SSrr",
              "typing a filter": [*"/_123\n", ESCAPE],
              "opening a function and going back": ["a", ESCAPE],
              "first opening another view of as many rows": "23",
              "returning to a view": "121"}
    with Screen("view", saved) as screen:
        screen.wait(b"function_")
        screen.idle(QUIET_SECONDS)
        for work, keys in groups.items():
            show_keys(f"Slowest key, {rows:,} rows: {work}",
                      [screen.press(key, QUIET_SECONDS) for key in keys])


def live_keys(program, seconds):
    with subprocess.Popen([program]) as target, Screen(
            "--method", "timer", "-F", 20000, "-p", target.pid) as screen:
        try:
            screen.idle(seconds)
            times = []
            for _ in range(100):
                screen.idle(0.1)
                times.append(screen.press("j", 0))
        finally:
            target.kill()
    show_keys("Slowest of 100 moves while as many rows are live, at 20 kHz", times)


def live_cost():
    with subprocess.Popen(BUSY_PYTHON) as target, Screen("-p", target.pid) as screen:
        try:
            screen.idle(30)
            before = screen.cpu_seconds()
            screen.idle(20)
            use = (screen.cpu_seconds() - before) / 20
        finally:
            target.kill()
    show("Own CPU, live screen on python3, seconds 30 to 50", f"{use:.1%} of a core",
         f"first 30 s: {before / 30:.0%}", "under 10%", use < 0.1)


def main():
    print("\n| Work | ipcprof | Reference | Target | |\n|---|---|---|---|---|")
    program = many_functions()
    saved, rows, seconds = record_many_rows(program)
    saved_keys(saved, rows)
    live_keys(program, seconds)
    live_cost()
    print("\nA key whose rows take longer than 15 ms is answered with the mark \"working\" first. "
          "Esc includes\nthe 25 ms that tell it from the start of another key's sequence.")


if __name__ == "__main__":
    main()
