"""Where the wall time goes, on threads that measure their own."""

import csv
import os
import subprocess
from pathlib import Path

from harness import (IPCPROF, NOBODY, TestCase, build, folded, ipcprof, line_of, needs, needs_root,
                     needs_user_events, needs_x86, public_ipcprof, report, row, slow, wait_for)
from terminal import Terminal

FOREVER = 10**6
REASONS = "sleep", "pipe", "network", "poll", "child", "lock"


def line(marker):
    return line_of("waiting.c", f"/* {marker} */")


def has_looks(least, *functions):
    return lambda table: all(
        sum(found["samples"] for found in table["rows"] if found["function"] == name) >= least
        for name in functions)


def has_holder(table):
    return any(found["holder_function"] for found in table["rows"])


@needs_x86
class Waits(TestCase):
    def record(self, is_enough, *arguments, **options):
        """Lines may come only at the end."""
        self.record_until(is_enough, "--method", "timer", *arguments, by="wait", **options)
        return report("--by", "wait", self.saved)

    def check_reasons(self, *flags, **user):
        table = self.record(has_looks(5, *(f"in_{reason}" for reason in REASONS)), "--",
                            build("waiting.c", *flags), FOREVER, 0, *REASONS, "feed", "hold-asleep",
                            program=public_ipcprof(), **user)
        for reason in REASONS:
            with self.subTest(reason):
                found = row(table, function=f"in_{reason}", wait_reason=reason)
                self.assertEqual((Path(found["file"]).name, found["line"]),
                                 ("waiting.c", line(f"waits in {reason}")))

    def test_each_reason_has_the_users_line(self):
        self.check_reasons()

    @needs_root
    @needs_user_events
    def test_an_ordinary_user_gets_the_same(self):
        self.check_reasons(cwd="/", **NOBODY)

    def test_stacks_pass_through_frames_that_need_their_frame_pointer(self):
        self.record(has_looks(20, "in_sleep"), "-g", "--", build("waiting.c", "-O0"), FOREVER, 0,
                    "sleep")
        stacks = folded("--by", "wait", self.saved)
        longest = max((stack for stack in stacks if stack[-1] == "[sleep]"), key=stacks.get)
        self.assertNotEqual(longest[0], "[cut off]")
        self.assertEqual(longest[longest.index("work"):][:3], ("work", "in_sleep", "usleep"))

    def test_a_thread_that_was_stuck_before_the_attach(self):
        program = self.start(build("waiting.c"), FOREVER, 5, "deadlock")
        wait_for(lambda: all(path.read_text().startswith("202 ") for path in
                             Path(f"/proc/{program.pid}/task").glob("*/syscall")) and
                 len(os.listdir(f"/proc/{program.pid}/task")) == 7, "the deadlock")
        table = self.record(has_holder, "-p", program.pid)
        first = table["rows"][0]
        self.assertEqual((first["wait_reason"], first["line"], first["thread"]),
                         ("lock", line("waits for ever"), "deadlock"))
        self.assertEqual(table["total"]["wall_waiting"], 1)
        pool = row(table, line=line("waits for work"))
        self.assertEqual((pool["threads"], pool["share"], pool["idle_seconds"]),
                         (5, 0, pool["wait_seconds"]))

    def test_the_holder_of_a_lock_that_sleeps(self):
        table = self.record(has_holder, "--", build("waiting.c"), FOREVER, 0, "lock", "hold-asleep")
        found = row(table, function="in_lock", wait_reason="lock")
        self.assertEqual((found["holder_function"], found["holder_line"]),
                         ("hold_asleep", line("holds the lock")))

    def test_the_holder_of_a_lock_that_computes(self):
        table = self.record(has_holder, "--", build("waiting.c"), FOREVER, 0, "lock", "hold-busy")
        found = row(table, function="in_lock", wait_reason="lock")
        self.assertEqual(found["holder_function"], "compute")

    def measure(self, *command):
        """Returns for each thread its seconds in all, in its wait, and on a CPU."""
        self.saved = self.folder / "profile.db"
        done = ipcprof("record", "--method", "timer", "-o", self.saved, "--", *command)
        return {name: list(map(float, figures))
                for name, *figures in map(str.split, done.stdout.splitlines())}

    def test_each_threads_time_off_the_cpu_is_its_own_measure(self):
        truth = self.measure(build("waiting.c"), 2, 0, "sleep", "two-sleeps", "kernel")
        threads = report("--by", "thread", self.saved)
        for name, (seconds, _, cpu_seconds) in truth.items():
            with self.subTest(name):
                found = row(threads, thread=name)
                self.assertAlmostEqual(found["wall_ready"] + found["wall_waiting"],
                                       1 - cpu_seconds / seconds, delta=0.05)
        self.assertLess(row(threads, thread="kernel")["wall_waiting"], 0.05)
        waits = report("--by", "wait", self.saved)
        self.assertWithin(sum(found["wait_seconds"] for found in waits["rows"]),
                          waits["total"]["wait_seconds"], 1e-6)

    def test_threads_that_share_a_cpu_are_ready(self):
        cpu = min(os.sched_getaffinity(0))
        self.measure("taskset", "-c", cpu, build("waiting.c"), 1.5, 0, "busy", "busy", "busy")
        table = report("--by", "wait", self.saved)
        self.assertGreater(table["total"]["wall_ready"], 0.55)
        self.assertEqual((table["rows"][0]["wait_reason"], table["rows"][0]["function"]),
                         ("cpu", "compute"))
        self.assertRegex(ipcprof("report", self.saved).stdout, r"waiting: cpu, \d+% of the wall time")

    def test_every_format_carries_the_waits(self):
        self.record(has_looks(20, "in_sleep"), "--", build("waiting.c"), FOREVER, 3, "sleep")
        table = report("--by", "wait", self.saved)
        total = table["total"]
        working = total["wait_seconds"] - total["idle_seconds"] + total["cpu_seconds"]
        self.assertWithin(sum(folded("--by", "wait", self.saved).values()) / 1e6, working, 1e-3)
        write = lambda name: ipcprof("report", "--by", "wait", "--format", name, self.saved).stdout
        self.assertIn("events: samples wall waiting", write("callgrind"))
        self.assertIn(f"sleep: waiting.c:{line('waits in sleep')}", write("html"))
        self.assertRegex(write("text"), r"wall time: user \d+% .* waiting \d+% +\(\d threads idle\)")
        rows = list(csv.DictReader(write("csv").splitlines()))
        self.assertEqual([found["wait_reason"] for found in rows],
                         [found["wait_reason"] for found in table["rows"]])

    @slow
    @needs("tmux")
    def test_from_the_picker_to_the_line_that_holds_a_lock(self):
        program = self.start(build("waiting.c"), FOREVER, 4, "lock", "hold-asleep",
                             stdout=subprocess.DEVNULL)
        terminal = Terminal(self.folder, 80, 24)
        self.addCleanup(terminal.close)
        terminal.run(IPCPROF, "--method", "timer")
        terminal.wait("Pick a process")
        terminal.type(f"/{program.pid} {program.args[0]}")
        terminal.wait_gone("tmux")
        terminal.wait(rf"^ +{program.pid} +\d+% +7 ")
        terminal.press("Enter")
        terminal.wait(rf"pid {program.pid} [\s\S]*wall time: user")
        terminal.type("W/in_lock")
        terminal.press("Enter")
        terminal.wait(r"holds this lock is mostly in hold_asleep")
        terminal.press("Enter")
        terminal.wait(rf"> +{line('holds the lock')} +usleep")
        terminal.type("P")
        terminal.wait(rf"waiting \({program.pid}\)")
        terminal.press("Enter")
        terminal.wait(rf"process waiting \({program.pid}\)")
        terminal.type("q")
        terminal.wait("was not saved")

    @slow
    @needs("tmux")
    def test_quitting_the_picker_profiles_nothing(self):
        terminal = Terminal(self.folder, 80, 24)
        self.addCleanup(terminal.close)
        terminal.type(f"{IPCPROF}; echo status $?")
        terminal.press("Enter")
        terminal.wait("Pick a process")
        terminal.type("q")
        terminal.wait("^status 0")
