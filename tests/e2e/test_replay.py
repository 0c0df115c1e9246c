"""Replay on running programs. Each test waits for its evidence, and compares counts, not times.
test_known_cpi.py checks the arithmetic on saved profiles."""

import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

from harness import (IPCPROF, NOBODY, WORKLOADS, TestCase, build, has_counters, knows, needs,
                     needs_root, needs_user_events, needs_x86, public_ipcprof, report, row, slow)

REPLAY = ["--method", "replay"]
FOREVER = 1000
ROUND = 102  # instructions, in each loop of replay_targets.c


def target(name, *arguments, seconds=FOREVER):
    return [build("replay_targets.c"), name, seconds, *arguments]


def has_flag(flag):
    return flag in Path("/proc/cpuinfo").read_text().split()


def has_cpi(table):
    return table["total"]["cpi"] is not None


def warnings_about(table, words):
    return [warning for warning in table["warnings"] if words in warning]


@needs_x86
class Replaying(TestCase):
    def once_ready(self, *command):
        process = self.start(*command, stdout=subprocess.PIPE)
        process.stdout.readline()
        return "-p", process.pid

    def replay_until(self, is_enough, *arguments, **options):
        table = self.record_until(is_enough, *REPLAY, *arguments, **options)
        self.assertEqual(table["method"], "replay")
        return table


class KnownCounts(Replaying):
    def check_two_loops(self, *arguments, **options):
        def loops(table):
            return [found for found in table["rows"] if found["function"] == "both" and found["cpi"]]

        def has_both(table):
            """Lines are read beside the run, and may be saved later than the CPI."""
            return len(loops(table)) == 2 and all(loop["line"] for loop in loops(table))

        table = self.replay_until(has_both, *arguments, by="loop", **options)
        first, second = sorted(loops(table), key=lambda loop: loop["line"])
        # Each call has 30 rounds of one and 90 of the other, and a window holds thousands of calls.
        self.assertWithin(second["iterations"] / first["iterations"], 3, 0.01)
        self.assertIn("instructions", first["estimated"])
        return table

    def test_two_loops_in_a_running_process(self):
        table = self.check_two_loops(*self.once_ready(*target("two-loops")))
        self.assertGreater(table["pause_max_ms"], 0)
        self.assertGreaterEqual(table["pause_total_ms"], table["pause_max_ms"])
        self.assertGreater(table["pauses"], 0)
        self.assertEqual(table["pause_overruns"] > 0, table["pause_max_ms"] > 5)
        self.assertEqual(table["pauses_over_1ms"] > 0, table["pause_max_ms"] > 1)
        self.assertTrue(0 < table["pause_share"] < 1, table["pause_share"])

    @needs_root
    @needs_user_events
    def test_an_ordinary_users_command_and_its_children(self):
        self.check_two_loops("--", "sh", "-c", '"$@" & trap "kill $!" TERM; wait', "sh",
                               *target("two-loops"), program=public_ipcprof(), cwd="/", **NOBODY)

    @needs_root
    def test_a_loop_between_system_calls_that_cannot_be_repeated(self):
        self.replay_until(knows("cpi", "multiply"), "--", *target("calls"))
        listed = report(self.saved, "--by", "instruction")["rows"]
        calls = max(found["executions"] or 0 for found in listed if "wait4" in found["function"])
        self.assertWithin(row(report(self.saved), function="multiply")["instructions"] / calls,
                          100 * ROUND, 0.1)

    def test_with_stacks_and_few_samples(self):
        self.check_two_loops("-g", "-F", 199, "--", *target("two-loops"))

    def test_the_total_is_what_the_program_counted(self):
        recorder = self.start_recorder(*REPLAY, "--", *target("steady"), stdout=subprocess.PIPE)
        table = self.await_report(
            recorder, lambda table: has_cpi(table) and table["total"]["samples"] > 1500)
        os.kill(table["pid"], signal.SIGPROF)
        turns = int(recorder.communicate()[0].split()[-1])
        # Only the drift of the clock, between the windows and the rest, is left as an error.
        self.assertWithin(row(report(self.saved), function="multiply")["instructions"],
                          turns * 1000 * ROUND, 0.1)

    @slow
    def test_a_later_phase_gets_windows_of_its_own(self):
        table = self.replay_until(knows("cpi", "multiply"), "--", *target("phases"))
        self.assertGreater(row(table, function="add")["samples"], 0)
        self.assertGreater(row(table, function="multiply")["coverage"], 0.5)

    @slow
    def test_every_busy_thread(self):
        def knows_four(table):
            return sum(found["cpi"] is not None for found in table["rows"]) >= 4

        table = self.replay_until(knows_four, "--", *target("threads"), by="thread")
        self.assertCountEqual([found["thread"] for found in table["rows"] if found["cpi"]],
                              ["adds", "multiplies"] * 2)


class AwkwardCode(Replaying):
    """A copy verifies only if it reaches the very registers that the thread had at its samples."""

    def check_verifies(self, *command, options=()):
        table = self.replay_until(has_cpi, *options, *self.once_ready(*command))
        self.assertGreater(table["total"]["instructions"], 0)

    def test_pointer_chase(self):
        self.check_verifies(*target("chase", 128))

    def test_histogram_larger_than_a_pause_can_copy(self):
        self.check_verifies(*target("histogram", 128))

    def test_a_loop_whose_only_counter_is_in_memory(self):
        self.check_verifies(*target("recurring"))

    @unittest.skipUnless(has_flag("avx2"), "needs AVX2")
    def test_avx2(self):
        self.check_verifies(*target("avx2"))

    @unittest.skipUnless(has_flag("avx512f"), "needs AVX-512")
    def test_avx512(self):
        self.check_verifies(*target("avx512"))

    @needs("g++")
    def test_exceptions(self):
        self.check_verifies(build("throws.cpp"), FOREVER)

    @slow
    @needs("node")
    def test_compiled_javascript(self):
        self.check_verifies("node", WORKLOADS / "hot_loop.js", FOREVER)

    @slow
    @needs("sqlite3")
    def test_sqlite(self):
        self.check_verifies("sqlite3", ":memory:", ".shell echo", """
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
            SELECT max(length(printf('%d', i * i))) FROM n""")

    @slow
    def test_the_pause_that_a_rewritten_heap_needs_is_named_and_works(self):
        table = self.replay_until(lambda table: warnings_about(table, "--max-pause"),
                                  "--max-pause", 1, *self.once_ready(*target("scramble", 48)))
        self.assertRegex(warnings_about(table, "--max-pause")[0], r"--max-pause \d+$")
        self.check_verifies(*target("scramble", 48), options=["--max-pause", 1000])


class WhereNothingVerifies(Replaying):
    def check_time_profile(self, reason, *arguments):
        table = self.replay_until(
            lambda table: warnings_about(table, reason) and table["total"]["samples"] > 200, *arguments)
        self.assertGreater(row(table, function="multiply")["share"], 0.2)
        self.assertEqual(table["total"]["coverage"], 0)
        self.assertEqual({found["instructions"] for found in table["rows"]}, {None})
        return table

    def test_a_thread_that_blocks_all_signals(self):
        table = self.check_time_profile("every signal", *self.once_ready(*target("deaf")))
        self.assertEqual(table["pause_total_ms"], 0)

    def test_without_ptrace(self):
        def run(*options):
            return subprocess.run([build("without_call.c", "-lseccomp"), "ptrace", IPCPROF, "--format",
                                   "json", *options, "--", *target("alternate", seconds="0.1")],
                                  capture_output=True, text=True, check=False)
        named = run(*REPLAY)
        self.assertEqual((named.returncode, named.stdout), (1, ""))
        self.assertIn("SYS_PTRACE", named.stderr)
        table = json.loads(run().stdout)
        self.assertEqual(table["method"], "counters" if has_counters() else "timer")
        self.assertEqual(bool(warnings_about(table, "SYS_PTRACE")), not has_counters())
