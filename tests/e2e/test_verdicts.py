"""Loops, accesses and verdicts on real programs. bench_kernels.py has the exact targets."""

import functools
import math

from harness import (SCRATCH, TestCase, build, ipcprof, line_of, needs, needs_x86, profile, row,
                     statistical)
from kernels import SMALL, large_size, run_kernel

SOURCE = "kernels.c"
TIMER = ("--method", "timer")


@functools.cache
def kernel(name, size, seconds, *options):
    saved = SCRATCH / f"{name}-{size}-{len(options)}.db"
    return run_kernel(saved, build(SOURCE), name, size, seconds, *options)


@statistical
class WithTheTimerAlone(TestCase):
    def test_in_a_cache_missing_for_loop_the_load_s_line_gets_the_time(self):
        lines = kernel("chase", large_size(), 0.7, *TIMER).rows("line", "chase")
        self.assertEqual(lines[0]["line"], line_of(SOURCE, "the load of chase"))
        self.assertGreater(lines[0]["share"], 0.9 * sum(line["share"] for line in lines))

    def test_a_chase_through_memory_waits_for_its_latency(self):
        run = kernel("chase", large_size(), 0.7, *TIMER)
        loop = run.rows("loop", "chase")[0]
        self.assertEqual((loop["verdict"], loop["access_pattern"], loop["access_level"]),
                         ("memory-latency", "dependent", "DRAM"))
        self.assertWithin(loop["access_footprint"], large_size(), 0.4)
        self.assertIn("memory_bound", loop["estimated"])
        self.assertIsNone(loop["iterations"])

        text = ipcprof("report", run.saved).stdout
        load = line_of(SOURCE, "the load of chase")
        self.assertRegex(text, rf"(?s)memory-latency: chase.*The load at kernels\.c:{load} .* function\n")

    def test_the_same_chase_in_l1_is_a_chain(self):
        function = kernel("chase", SMALL, 0.3, *TIMER).rows("function", "chase")[0]
        self.assertEqual((function["memory_bound"], function["access_level"]), (0, "L1"))
        self.assertEqual(function["verdict"], "dependency-chain")

    def test_a_stride_that_is_known_only_at_run_time(self):
        size = 64 << 20
        side = (math.isqrt(size // 8) - 8) // 16 * 16 + 8
        function = kernel("column_walk", size, 0.3, *TIMER).rows("function", "column_walk")[0]
        self.assertEqual((function["access_pattern"], function["access_stride"]),
                         ("strided", 8 * side))

    def test_what_an_access_touches(self):
        mapped = self.folder / "mapped"
        table = profile(*TIMER, "--", build("regions.c"), mapped)
        expected = {"in_global": ("global", "lookup_table"), "in_stack": ("stack", None),
                    "in_thread_stack": ("stack", None), "in_heap": ("heap", None),
                    "in_file": ("file", str(mapped))}
        for name, target in expected.items():
            with self.subTest(name):
                function = row(table, function=name)
                self.assertEqual((function["access_region"], function["access_target"]), target)
                self.assertEqual(function["access_pattern"], "irregular")
                self.assertWithin(function["access_footprint"], 1 << 20, 0.5)
        self.assertIn("libc", row(table, access_target="library_buffer")["module"])

    def test_nested_loops_and_their_lines(self):
        outer, inner = kernel("matrix_product", 1 << 20, 0.3, *TIMER).rows("loop",
                                                                           "matrix_product")[:2]
        *lines, end = [line_of(SOURCE, f"{part} of the product")
                       for part in ("outer loop", "inner loop", "body", "end")]
        self.assertEqual([outer["line"], inner["line"], inner["last_line"]], lines)
        self.assertIn(outer["last_line"], (end - 1, end))  # gcc gives the last line no code
        self.assertEqual((outer["depth"], inner["depth"]), (0, 1))
        self.assertGreaterEqual(outer["samples"], inner["samples"])

    @needs("g++", "clang++")
    def test_a_loop_is_placed_where_it_is_written(self):
        source = "inlined_loops.cpp"
        for compiler in ("g++", "clang++"):
            program = build(source, "-fno-unroll-loops", compiler=compiler)
            table = profile(*TIMER, "--by", "loop", "--", program)
            for depth, name in enumerate(("outer", "inner")):
                with self.subTest(compiler=compiler, loop=name):
                    loop = row(table, depth=depth)
                    self.assertTrue(loop["file"].endswith(source), loop["file"])
                    self.assertEqual([loop["line"], loop["last_line"]],
                                     [line_of(source, f"the {name} loop {what}")
                                      for what in ("starts", "ends")])


@needs_x86
@statistical
class WithInstructionCounts(TestCase):
    """Under counters where the machine has them, otherwise under replay."""

    def test_verdicts_on_data_that_fits_l1(self):
        for name, verdict in {"float_sum": "dependency-chain", "scramble": "efficient",
                              "divide": "divider", "locked_add": "atomic",
                              "coin_toss": "branches"}.items():
            with self.subTest(name):
                self.assertEqual(kernel(name, SMALL, 1).rows("function", name)[0]["verdict"],
                                 verdict)

    def test_iterations_and_flops_are_those_of_the_source(self):
        run = kernel("float_sum", SMALL, 1)
        loop = run.rows("loop", "float_sum")[0]
        self.assertWithin(loop["iterations"] * loop["elements_per_iteration"], run.iterations, 0.3)
        self.assertWithin(loop["flops"], run.iterations, 0.3)
        self.assertWithin(loop["gbytes_per_second"] / loop["gflops"], 4, 0.01)

    def test_bandwidth_is_told_from_latency_and_from_a_slow_loop_that_streams(self):
        for name, verdict in {"line_sum": "memory-bandwidth", "histogram": "memory-latency",
                              "byte_hash": "dependency-chain"}.items():
            with self.subTest(name):
                function = kernel(name, large_size(), 1.5).rows("function", name)[0]
                self.assertEqual(function["verdict"], verdict)
