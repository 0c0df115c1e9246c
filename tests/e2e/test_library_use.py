"""Time in libraries, at the user's lines, and the verdicts on how a library is used."""

import os
import re
import unittest

from harness import ROOT, TestCase, alone, build, ipcprof, line_of, needs, needs_root, report, row, slow
from recordings import recorded, truth_of

SOURCE = "library_use.cpp"
FOREVER = 1000
CAUSES = "allocation|copying|lock-contention|spin-wait"


def findings(path):
    """Each as (verdict, name, share, advice)."""
    return [(found["verdict"] or "", found["name"], found["share"], found["advice"])
            for found in report(path)["findings"]]


def place(name, marker):
    return f"{SOURCE}:{truth_of(name)['// ' + marker]}"


class Saved(TestCase):
    def test_the_allocator_s_functions_are_one_finding_with_the_rate_of_its_line(self):
        ((verdict, name, share, advice), *_) = findings(recorded("allocates"))
        self.assertEqual((verdict, name.split(",")[0]), ("allocation", "allocates"))
        self.assertGreater(share, 0.85)
        rate = re.search(rf"{place('allocates', 'allocates')} \(\d+%, ~([\d.]+)M calls", advice)[1]
        self.assertWithin(float(rate) * 1e6, int(truth_of("allocates")["printed"][0]), 0.2)
        self.assertEqual(report(recorded("allocates"))["rows"][0]["verdict"], "allocation")

    def test_a_contended_lock_outranks_the_kernel_s_work_for_it(self):
        ((verdict, _, _, advice), *_) = findings(recorded("contends"))
        self.assertEqual(verdict, "lock-contention")
        self.assertIn(place("contends", "locks"), advice)

    def test_each_line_gets_the_library_that_it_calls(self):
        found = {name: advice for _, name, _, advice in findings(recorded("sorts"))}
        self.assertIn("mathematical", found[f"sorts_and_raises, {place('sorts', 'raises')}"])
        self.assertIn("library's sort", found[f"sorts_and_raises, {place('sorts', 'sorts')}"])

    def test_folded_rows_hold_the_same_time_at_the_user_s_lines(self):
        path, truth = recorded("sorts"), truth_of("sorts")
        modules, lines = report(path, "--by", "module"), report(path, "--by", "line", "--fold")
        self.assertEqual(sum(found["samples"] for found in lines["rows"]), lines["total"]["samples"])
        libm = next(found["share"] for found in modules["rows"] if "libm" in found["module"])
        raises, sorts = (row(lines, line=truth[marker])["share"] for marker in ("// raises", "// sorts"))
        self.assertAlmostEqual(raises, libm, delta=0.05)
        self.assertGreater(raises + sorts, 0.95)
        top = report(path, "--fold")["rows"][0]
        self.assertRegex(top["function"], "^sorts_and_raises")
        self.assertGreater(top["share"], 0.97)

    def test_the_text_report_has_the_same_findings(self):
        text = " ".join(ipcprof("report", recorded("sorts")).stdout.split())
        for verdict, name, share, advice in findings(recorded("sorts")):
            self.assertIn(f"{verdict}: {name}, {share:.0%} of the time {advice}", text)

    def test_a_listing_says_what_each_line_spends_in_a_library(self):
        text = ipcprof("annotate", "--source", "allocates", recorded("allocates")).stdout
        self.assertRegex(text, rf" {truth_of('allocates')['// allocates']} *\n.* \d\d% more .* in operator new")

    def test_only_functions_and_lines_fold(self):
        self.assertIn("--by function or", ipcprof("report", "--fold", "--by", "loop", status=2).stderr)


@slow
@needs("g++")
class Running(TestCase):
    def findings_of(self, mode, is_enough=lambda table: True):
        self.record_until(lambda table: table["total"]["samples"] >= 400 and is_enough(table),
                          "--method", "timer", "--", build(SOURCE, "-fopenmp"), mode, FOREVER,
                          env={**os.environ, "OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"})
        return findings(self.saved)

    def check(self, found, verdict, marker):
        self.assertIn(verdict, [finding[0] for finding in found], found)
        advice = next(finding[3] for finding in found if finding[0] == verdict)
        self.assertIn(f"{SOURCE}:{line_of(SOURCE, marker)}", advice)
        return advice

    def check_none(self, mode, causes=CAUSES):
        verdicts = [finding[0] for finding in self.findings_of(mode)]
        verdicts += [found["verdict"] or "" for found in report(self.saved)["rows"]]
        self.assertNotRegex(" ".join(verdicts), causes)

    def test_copies_by_their_lines(self):
        advice = self.check(self.findings_of("copies"), "copying", "// copies often")
        self.assertAlmostEqual(int(re.search(r"cpp:\d+ \((\d+)%\)", advice)[1]), 75, delta=10)

    def test_the_guide_s_example_allocates_at_the_line_that_the_guide_gives(self):
        self.record_until(lambda table: table["total"]["samples"] >= 1500, "--method", "timer", "--",
                          build(ROOT / "docs/examples/swarm.cpp"), 10**9)
        names = [f"{verdict}: {name}," for verdict, name, _, _ in findings(self.saved)]
        self.assertIn(re.search(r"(?m)^allocation: .*:\d+,", (ROOT / "docs/guide.md").read_text())[0], names)

    def test_a_copy_inside_printf_is_formatting(self):
        self.check_none("formats")
        self.assertIn("formatting", self.check(findings(self.saved), "", "// formats"))

    @needs_root
    def test_the_faults_on_blocks_that_are_freed_again_are_the_allocator_s(self):
        advice = self.check(self.findings_of("large-blocks"), "allocation", "// gets a large block")
        self.assertIn("page faults", advice)
        self.assertIn("instead of freeing them", advice)

    @needs_root
    def test_a_heap_that_only_grows_is_not_told_to_free_less(self):
        saved = self.folder / "fills.db"
        ipcprof("record", "--method", "timer", "-g", "-F", 5000, "-o", saved, "--",
                build(SOURCE, "-fopenmp"), "fills", FOREVER)
        self.assertIn("The heap grows", self.check(findings(saved), "allocation", "// adds an item"))

    def test_faults_on_pages_that_the_program_maps_are_not(self):
        self.check_none("maps", "allocation")

    @alone
    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two CPUs")
    def test_a_contended_lock_is_named(self):
        def has_waiters(table):
            return sum(found["samples"] for found in table["rows"]
                       if re.search("lll_lock_w|futex", found["function"] or "")) >= 100

        advice = self.check(self.findings_of("contends", has_waiters), "lock-contention", "// locks")
        self.assertIn("ledger_lock", advice)

    def test_a_lock_for_each_thread_is_not_contended(self):
        self.check_none("locks-alone")

    def test_a_loop_that_polls_a_flag_spins(self):
        self.check(self.findings_of("spins"), "spin-wait", "// spins")

    def test_a_loop_that_works_until_a_flag_is_set_does_not(self):
        self.check_none("works")

    def test_openmp_s_barrier_spins(self):
        self.check(self.findings_of("barrier"), "spin-wait", "// starts the team")
