"""CPI without counters, on programs whose true figures are known. Loose: make bench is strict."""

import json
import subprocess
import unittest
from pathlib import Path

import counted_programs
from harness import (IPCPROF, TestCase, as_nobody, build, needs, needs_root, needs_x86, profile,
                     row, statistical)

REPLAY = ["--method", "replay"]
# 100 dependent instructions take 3 cycles or 1 each, and the loop's own 2 run beside them.
MULTIPLY_CPI, ADD_CPI = 300 / 102, 100 / 102
# Another program on the same core takes a part of it.
LOOSELY = 0.3


def target(*arguments):
    return [build("replay_targets.c"), *arguments]


def has_flag(flag):
    return flag in Path("/proc/cpuinfo").read_text().split()


def warning_about(report, words):
    matching = [warning for warning in report["warnings"] if words in warning]
    assert matching, f"no word of {words!r} in {report['warnings']}"
    return matching[0]


@needs_x86
@statistical
class KnownCpi(TestCase):
    def check_alternating(self, report):
        self.assertEqual(report["method"], "replay")
        for function, cpi in ("multiply", MULTIPLY_CPI), ("add", ADD_CPI):
            found = row(report, function=function)
            self.assertWithin(found["cpi"], cpi, LOOSELY)
            self.assertLess(found["cpi_low"], found["cpi"])
            self.assertGreater(found["cpi_high"], found["cpi"])
            self.assertIn("instructions", found["estimated"])
        counts = [row(report, function=name)["instructions"] for name in ("multiply", "add")]
        self.assertWithin(counts[1] / counts[0], 3, 0.2)

    def test_loops_that_alternate_in_a_running_process(self):
        process = self.start(*target("alternate", 1.5), stdout=subprocess.PIPE)
        process.stdout.readline()
        report = profile(*REPLAY, "-p", process.pid)
        self.check_alternating(report)
        self.assertGreater(report["total"]["coverage"], 0.5)
        self.assertGreater(report["pause_max_ms"], 0)
        self.assertGreaterEqual(report["pause_total_ms"], report["pause_max_ms"])
        self.assertGreater(report["pause_share"], 0)

    @needs_root
    def test_an_ordinary_users_command_and_its_children(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("ordinary users may not profile here")
        done = as_nobody(*REPLAY, "--format", "json", "--", "sh", "-c", '"$@"; true', "sh",
                         *target("alternate", 1))
        self.check_alternating(json.loads(done.stdout))

    def test_a_short_command(self):
        self.assertIsNotNone(profile(*REPLAY, "--", *target("alternate", 0.3))["total"]["cpi"])

    def test_with_stacks_and_few_samples(self):
        report = profile(*REPLAY, "-g", "-F", 199, "--", *target("alternate", 1))
        self.assertWithin(report["total"]["cpi"], (MULTIPLY_CPI + 3 * ADD_CPI) / 4, LOOSELY)

    def test_a_late_phase_is_not_judged_by_an_early_one(self):
        report = profile(*REPLAY, "--", *target("phases", 2))
        self.assertWithin(row(report, function="multiply")["cpi"], MULTIPLY_CPI, LOOSELY)
        self.assertWithin(row(report, function="add")["cpi"], ADD_CPI, LOOSELY)

    def test_every_busy_thread(self):
        report = profile(*REPLAY, "--by", "thread", "--", *target("threads", 3))
        expected = {"multiplies": MULTIPLY_CPI, "adds": ADD_CPI}
        workers = [found for found in report["rows"] if found["thread"] in expected]
        self.assertEqual(len(workers), 4)
        for worker in workers:
            self.assertWithin(worker["cpi"], expected[worker["thread"]], LOOSELY + 0.1)


@needs_x86
@statistical
class AwkwardCode(TestCase):
    def cpi_once_ready(self, *command, options=()):
        process = self.start(*command, stdout=subprocess.PIPE)
        process.stdout.readline()
        report = profile(*REPLAY, *options, "-p", process.pid)
        self.assertIsNotNone(report["total"]["cpi"], report["warnings"])
        return report["total"]["cpi"]

    def test_pointer_chase(self):
        self.assertGreater(self.cpi_once_ready(*target("chase", 1.2, 128)), 10)

    def test_histogram_larger_than_a_pause_can_copy(self):
        self.cpi_once_ready(*target("histogram", 1.5, 128))

    def test_a_loop_whose_only_counter_is_in_memory(self):
        self.assertWithin(self.cpi_once_ready(*target("recurring", 1.5)), MULTIPLY_CPI, LOOSELY)

    @unittest.skipUnless(has_flag("avx2"), "needs AVX2")
    def test_avx2(self):
        self.cpi_once_ready(*target("avx2", 0.6))

    @unittest.skipUnless(has_flag("avx512f"), "needs AVX-512")
    def test_avx512(self):
        self.cpi_once_ready(*target("avx512", 0.6))

    @needs("g++")
    def test_exceptions(self):
        self.cpi_once_ready(build("throws.cpp"), 0.8)

    @needs("node")
    def test_compiled_javascript(self):
        self.cpi_once_ready("node", Path(__file__).parents[1] / "workloads/hot_loop.js", 1.5)

    def test_the_pause_that_a_rewritten_heap_needs_is_named_and_works(self):
        process = self.start(*target("scramble", 1.5, 48), stdout=subprocess.PIPE)
        process.stdout.readline()
        report = profile(*REPLAY, "--max-pause", 1, "-p", process.pid)
        self.assertIsNone(report["total"]["cpi"])
        self.assertRegex(warning_about(report, "--max-pause"), r"--max-pause \d+$")
        self.cpi_once_ready(*target("scramble", 1.5, 48), options=["--max-pause", 1000])


@needs_x86
class WhereNothingVerifies(TestCase):
    def check_time_profile(self, report, reason):
        self.assertEqual(report["method"], "replay")
        self.assertGreater(row(report, function="multiply")["share"], 0.2)
        self.assertEqual(report["total"]["coverage"], 0)
        self.assertEqual({found["instructions"] for found in report["rows"]}, {None})
        warning_about(report, reason)

    def test_system_calls_that_cannot_be_repeated(self):
        self.check_time_profile(profile(*REPLAY, "--", *target("calls", 0.6)), "wait4")

    def test_a_thread_that_blocks_all_signals(self):
        process = self.start(*target("deaf", 0.5), stdout=subprocess.PIPE)
        process.stdout.readline()
        report = profile(*REPLAY, "-p", process.pid)
        self.check_time_profile(report, "every signal")
        self.assertEqual(report["pause_total_ms"], 0)

    @statistical
    def test_only_the_phase_that_verifies_has_counts(self):
        report = profile(*REPLAY, "--", *target("mixed", 2))
        self.assertWithin(row(report, function="add")["cpi"], ADD_CPI, LOOSELY)
        self.assertIsNone(row(report, function="multiply")["instructions"])

    def test_without_ptrace(self):
        def run(*options):
            return subprocess.run([build("without_call.c", "-lseccomp"), "ptrace", IPCPROF,
                                   "--format", "json", *options, "--", *target("alternate", "0.1")],
                                  capture_output=True, text=True, check=False)
        named = run(*REPLAY)
        self.assertEqual((named.returncode, named.stdout), (1, ""))
        self.assertIn("SYS_PTRACE", named.stderr)
        report = json.loads(run().stdout)
        if report["method"] != "counters":
            self.assertEqual(report["method"], "timer")
            warning_about(report, "SYS_PTRACE")


@needs_x86
@needs("valgrind", "readelf")
@statistical
class AgainstValgrind(TestCase):
    def check(self, program):
        compared = counted_programs.compare(program, counted_programs.units_for(program, 2))
        self.assertGreater(compared.user_coverage, 0.7)
        self.assertWithin(compared.report["total"]["instructions"], compared.total, 0.25)
        hottest, instructions = compared.functions[0]
        self.assertWithin(hottest["instructions"], instructions, 0.35)

    @needs("sqlite3")
    def test_sqlite(self):
        self.check(counted_programs.PROGRAMS["sqlite3"])

    @needs("gzip")
    def test_gzip_which_reads_and_writes(self):
        self.check(counted_programs.compressor("gzip", "-9", 0.5))
