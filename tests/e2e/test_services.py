"""Services of several processes, and cgroups. `-a` is tested in the QEMU guest."""

import os
import signal
import unittest
from pathlib import Path

from harness import TestCase, build, ipcprof, needs_root, needs_x86, report, row, slow, wait_for

FOREVER = 10**6


def own_group(*mounts):
    """Our own group, in the first of these hierarchies in which we may make one below it."""
    groups = dict(entry.split(":", 2)[1:] for entry in Path("/proc/self/cgroup").read_text().split())
    for mount in mounts:
        folder = Path(f"/sys/fs/cgroup/{mount}{groups.get(mount, groups.get('', '/'))}")
        if os.access(folder / "cgroup.procs", os.W_OK):
            return folder
    raise unittest.SkipTest("no cgroup can be made here")


def has_samples(count):
    return lambda table: sum(found["samples"] >= 50 for found in table["rows"]) >= count


class Processes(TestCase):
    @slow
    @needs_x86
    def test_each_process_has_a_cpi_of_its_own(self):
        def has_cpis(table):
            return sum(found["cpi"] is not None and found["samples"] > 200 for found in table["rows"]) == 2

        kernels = build("kernels.c")
        shell = self.start("sh", "-c", f"{kernels} divide 16384 {FOREVER} & {kernels} scramble 16384 {FOREVER}; wait",
                           start_new_session=True)
        self.addCleanup(os.killpg, shell.pid, signal.SIGKILL)
        table = self.record_until(has_cpis, "--method", "replay", "-p", shell.pid, by="process")
        slower, faster = sorted((found["cpi"] for found in table["rows"][:2]), reverse=True)
        self.assertGreater(slower, 2 * faster)
        self.assertEqual(row(table, pid=shell.pid)["process"], "sh")

    def test_threads_are_summed(self):
        program = self.start(build("waiting.c"), FOREVER, 3, "sleep", "busy")
        wait_for(lambda: len(os.listdir(f"/proc/{program.pid}/task")) == 6, "its threads")
        self.record_until(has_samples(1), "--method", "timer", "-p", program.pid, by="process")
        (process,) = report("--by", "processes", self.saved)["rows"]
        threads = report("--by", "thread", self.saved)["rows"]
        self.assertEqual((process["pid"], process["process"], process["threads"], process["tid"]),
                         (program.pid, "waiting", 6, None))
        self.assertEqual(process["samples"], sum(thread["samples"] for thread in threads))


class Cgroups(TestCase):
    def make_group(self, *hierarchies):
        group = own_group(*hierarchies) / f"ipcprof-{self.folder.name}"
        group.mkdir()
        self.addCleanup(group.rmdir)
        return group

    def start_in(self, group, *command):
        return self.start("sh", "-c", 'echo $$ >"$0"; exec "$@"', group / "cgroup.procs", *command)

    def check_members(self, group):
        command = build("waiting.c"), FOREVER, 0, "sleep"
        outsider, early = self.start(*command), self.start_in(group, *command)
        wait_for(lambda: (group / "cgroup.procs").read_text(), "the first member")
        recorder = self.start_recorder("--method", "timer", "--cgroup", group)
        self.await_report(recorder, has_samples(1), "--by", "process")
        late = self.start(*command)
        (group / "cgroup.procs").write_text(str(late.pid))
        table = self.await_report(recorder, has_samples(2), "--by", "process")
        self.assertEqual({found["pid"] for found in table["rows"]}, {early.pid, late.pid},
                         f"{outsider.pid} is outside")
        waits = self.await_report(
            recorder, lambda table: any(found["threads"] == 2 and found["function"] == "in_sleep"
                                        for found in table["rows"]), "--by", "wait")
        self.assertIsNone(waits["pid"])
        self.stop_recorder(recorder)
        self.assertEqual(report(self.saved)["rows"][0]["function"], "compute")

    @needs_root
    def test_a_group_has_its_members_and_those_that_join(self):
        self.check_members(self.make_group("", "perf_event", "unified"))

    @needs_root
    def test_the_same_in_a_hierarchy_that_the_kernel_cannot_sample(self):
        self.check_members(self.make_group("pids", ""))

    @needs_root
    def test_a_quota_is_named_and_its_time_is_ready(self):
        group = self.make_group("cpu", "")
        limit = group / "cpu.max" if (group / "cpu.max").exists() else group / "cpu.cfs_quota_us"
        if not limit.exists():
            self.skipTest("no cgroup can be made here with a CPU quota")
        limit.write_text("10000")
        program = self.start_in(group, build("waiting.c"), FOREVER, 0, "busy")
        table = self.record_until(
            lambda table: has_samples(1)(table) and table["quota_throttled_share"] and
            table["wall_seconds"] > 2, "--method", "timer", "-p", program.pid)
        self.assertIn("quota of 0.1 CPUs throttled", " ".join(table["warnings"]))
        self.assertGreater(table["total"]["wall_ready"], 0.8)

    def test_bad_groups_and_combinations_are_refused(self):
        self.assertIn("no such group", ipcprof("--cgroup", "no/such", status=1).stderr)
        self.assertIn("no such group", ipcprof("--cgroup", self.folder, status=1).stderr)
        self.assertIn("only one of", ipcprof("--cgroup", "x", "-p", 1, status=2).stderr)
        self.assertIn("not with --cgroup", ipcprof("--cgroup", "x", "-a", status=2).stderr)
