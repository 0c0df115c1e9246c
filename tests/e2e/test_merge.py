"""Several profiles in one report."""

import perf_writer as w
from harness import IPCPROF, TestCase, ipcprof, line_of, needs, report, row
from recordings import MOVED, MOVED_LINES, VERSION_1, counted, edited, job, shapes
from terminal import Terminal


class Merging(TestCase):
    def test_runs_add_up_by_function_line_and_stack(self):
        for by in ("function", "line", "module"):
            once, twice = report(VERSION_1, "--by", by), report(VERSION_1, VERSION_1, "--by", by)
            self.assertEqual([(r["function"], r["line"], r["samples"]) for r in twice["rows"][:1]],
                             [(r["function"], r["line"], 2 * r["samples"]) for r in once["rows"][:1]])
            self.assertEqual(len(twice["rows"]), len(once["rows"]))
        for field in ("wall_seconds", "cpu_seconds"):
            self.assertWithin(twice[field], 2 * once[field], 1e-6)
        stacks = [ipcprof("report", *[VERSION_1] * count, "--format", "folded").stdout.split()
                  for count in (1, 3)]
        self.assertEqual([str(3 * int(word)) if word.isdigit() else word for word in stacks[0]],
                         stacks[1])

    def test_a_kernel_without_names_keeps_one_row(self):
        event, path, start = w.Event(), self.folder / "perf.data", 0xffffffff81000000
        data = event.mmap(0, start, "[kernel.kallsyms]_text", offset=start, mode=w.KERNEL)
        path.write_bytes(w.as_file([event], data + event.sample(5, start, mode=w.KERNEL)))
        self.assertEqual([(r["module"], r["samples"]) for r in report(path, path)["rows"]],
                         [("[kernel.kallsyms]", 2)])

    def test_across_a_rebuild_each_line_keeps_its_own_text(self):
        paths = job(), job(MOVED, ("i < EDITED_STEPS", "i < EDITED_STEPS / 2"))
        old, new, both = report(paths[0]), report(paths[1]), report(*paths)
        self.assertEqual(row(both, function="steady")["samples"],
                         row(old, function="steady")["samples"] + row(new, function="steady")["samples"])
        self.assertCountEqual([r["line"] for r in both["rows"] if r["function"] == "edited"],
                              [row(old, function="edited")["line"],
                               row(old, function="edited")["line"] + MOVED_LINES])
        self.assertIn("differs between the runs", "".join(both["warnings"]))
        self.assertRegex(ipcprof("annotate", "steady", paths[0]).stdout,
                         rf" {line_of('job.c', '/* STEADY')} .*STEADY ")

    def test_cpi_is_a_ratio_of_sums(self):
        table = report(counted({"/none/a": [900, 300, 5]}), counted({"/none/a": [100, 200, 5]}))
        self.assertEqual([(e["name"], e["total"]) for e in table["events"]],
                         [("cycles", 100000), ("instructions", 50000), ("cache-misses", 1000)])
        self.assertEqual((table["total"]["cpi"], table["total"]["cache_mpki"]), (2, 20))

    def test_an_event_that_one_run_lacks_gives_no_ratio(self):
        paths = [counted({"/none/a": [900, 300, 5]}),
                 counted({"/none/a": [100, 200]}, ["cycles", "instructions"])]
        for order in (paths, paths[::-1]):
            table = report(*order)
            self.assertEqual((table["total"]["cpi"], table["total"]["cache_mpki"]), (2, None))
            self.assertIn("only some of the merged runs", "".join(table["warnings"]))

    def test_replay_on_hosts_with_different_clocks(self):
        other = edited(VERSION_1, """UPDATE facts SET value = value * 1.5 WHERE key = 'ghz';
                                     UPDATE facts SET value = 'Other' WHERE key = 'cpu_name'""")
        slow, fast, both = report(VERSION_1), report(other), report(VERSION_1, other)
        for found in slow["rows"][:3]:
            parts = found, row(fast, function=found["function"])
            for field, error in (("cycles", 0.001), ("instructions", 0.03)):
                self.assertWithin(row(both, function=found["function"])[field],
                                  parts[0][field] + parts[1][field], error)
        self.assertWithin(both["cpu_seconds"], 2 * slow["cpu_seconds"], 0.001)
        self.assertIn("different CPUs", "".join(both["warnings"]))

    def test_what_does_not_add_up_is_refused(self):
        done = ipcprof("report", shapes(), counted({"/none/a": [900, 300, 5]}), status=1)
        self.assertIn("do not add up", done.stderr)
        self.assertIn("absent", ipcprof("report", shapes(), self.folder / "absent", status=1).stderr)

    @needs("tmux")
    def test_view(self):
        terminal = Terminal(self.folder)
        self.addCleanup(terminal.close)
        terminal.run(IPCPROF, "view", counted({"/none/first": [300, 100, 1]}),
                     counted({"/none/second": [100, 100, 1]}))
        terminal.wait(r"75\.0% +3\.00.*first.*\n.*25\.0% +1\.00.*second")
