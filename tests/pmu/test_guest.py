"""The counters method under Linux's own Arm PMU driver, where every instruction takes 4 cycles."""

import json
import re
import unittest

import guest

CPI = guest.CYCLES_PER_INSTRUCTION
INSTRUCTIONS_PER_ROUND = 40_000_000
ROUNDS = 5

# QEMU notices the overflow of an instruction counter only at the next interrupt.
PROMPTLY = "hold_events interrupts"

# The target waits until ipcprof has attached, so that whole rounds are profiled.
ATTACH = f"""
(until grep -qsx collect /proc/[0-9]*/task/*/comm; do usleep 50000; done) | known_split {ROUNDS} &
{{}} ipcprof record --no-source -p $! -o $!.db
ipcprof report --format json $!.db
ipcprof report --format json --by line $!.db
"""


def as_nobody(script):
    return f"su nobody -c 'PATH=/programs:$PATH sh -e' <<'END'\n{{ {script}\n}} </dev/null\nEND\n"


JOBS = {
    "root": ATTACH.format(PROMPTLY),
    "crowded": ATTACH.format(f"{PROMPTLY} hold_events most"),
    "nobody": f"{PROMPTLY} " + as_nobody(ATTACH.format("")),
    "evicted": f"{PROMPTLY} hold_events by-turns ipcprof --format json -- known_split {2 * ROUNDS}",
    "launched": f"{PROMPTLY} "
                + as_nobody(f"ipcprof --format json -- sh -c 'known_split {ROUNDS}; true'"),
    "taken": "hold_events all " + as_nobody("ipcprof --format json -- known_split 1"),
    "perf": f"""
        {PROMPTLY} perf record -q -N --no-bpf-event --synth=no \\
            -e cycles/period=1000003/u,instructions/period=200003/u known_split {ROUNDS}
        ipcprof report --format json perf.data""",
    "stacks": as_nobody("ipcprof -g --format folded -- known_stacks"),
    "some-stacks": as_nobody("ipcprof --format folded -- known_stacks"),
    "all": f"""
        known_split {ROUNDS} &
        {PROMPTLY} ipcprof record --no-source -a -o all.db -- sh -c 'known_split {ROUNDS}; true'
        wait
        ipcprof report --format json --by process all.db
        ipcprof report --format json all.db""",
    "all-refused": as_nobody("ipcprof -a -d 1"),
    "all-timer": f"""
        hold_events all ipcprof --format json --by process -a -d 0.5 &
        known_split {ROUNDS} >/dev/null
        wait""",
    "cgroup": f"""
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/service
        known_split {ROUNDS} &
        (until grep -qsx collect /proc/[0-9]*/task/*/comm; do usleep 50000; done
         sh -c 'echo $$ >/sys/fs/cgroup/service/cgroup.procs; exec known_split {ROUNDS}'
         rmdir /sys/fs/cgroup/service) &
        {PROMPTLY} ipcprof record --no-source --cgroup service -o cgroup.db
        wait
        ipcprof report --format json --by process cgroup.db
        ipcprof report --format json cgroup.db""",
    "doctor": as_nobody("ipcprof doctor"),
    "verify": f"{PROMPTLY} " + as_nobody("ipcprof doctor --verify"),
    "paranoid": "sysctl -qw kernel.perf_event_paranoid=3\n" + as_nobody("ipcprof -- true"),
    "unlockable": "sysctl -qw kernel.perf_event_mlock_kb=0\nulimit -l 0\n"
                  + as_nobody("ipcprof -- true"),
}
results = {}


def setUpModule():
    results.update(guest.run(JOBS))


def line_of(marker):
    lines = (guest.HERE / "known_split.c").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if f"/* {marker} */" in text)


def find(items, **fields):
    for item in items:
        if fields.items() <= item.items():
            return item
    raise AssertionError(f"no {fields} in {items[:5]}")


class Guest(unittest.TestCase):
    def output(self, job):
        self.assertEqual(results[job].returncode, 0, results[job].stderr)
        return results[job].stdout

    def reports(self, job):
        text, reports = self.output(job), []
        while text := text.lstrip():
            report, end = json.JSONDecoder().raw_decode(text)
            reports.append(report)
            text = text[end:]
        return reports

    def check_row(self, report, share, **fields):
        with self.subTest(**fields):
            row = find(report["rows"], **fields)
            self.assertAlmostEqual(row["share"], share, delta=0.02)
            self.assertAlmostEqual(row["cpi"], CPI, delta=0.05 * CPI)
            self.assertEqual("cpi" in row["estimated"], "line" in fields)

    def check_functions(self, report):
        self.assertEqual((report["method"], report["lost"]), ("counters", 0))
        self.check_row(report, 0.75, function="heavy")
        self.check_row(report, 0.25, function="light")

    def check_attached(self, job):
        functions, lines = self.reports(job)
        self.check_functions(functions)
        for marker, share in ("half", 0.5), ("second quarter", 0.25), ("last quarter", 0.25):
            self.check_row(lines, share, line=line_of(marker))
        return functions

    def check_instructions(self, report, rounds, tolerance):
        expected = rounds * INSTRUCTIONS_PER_ROUND
        counted = sum(find(report["rows"], function=name)["instructions"]
                      for name in ("heavy", "light"))
        self.assertAlmostEqual(counted, expected, delta=tolerance * expected)

    def test_root_attaches(self):
        report = self.check_attached("root")
        self.assertFalse(report["user_only"])
        self.assertAlmostEqual(report["ghz"], guest.GHZ, delta=0.05)

    def test_an_unprivileged_user_attaches(self):
        report = self.check_attached("nobody")
        self.assertTrue(report["user_only"])
        self.check_instructions(report, ROUNDS, 0.02)

    def test_two_events_take_turns_on_the_last_counter(self):
        events = self.check_attached("crowded")["events"]
        # QEMU counts no stalls, which an event can only find out once it has had its turns.
        for name in "stall_frontend", "stall_backend":
            self.assertIn("counts nothing", find(events, name=name)["unavailable"])

    def test_counts_are_scaled_for_the_time_without_a_counter(self):
        (report,) = self.reports("evicted")
        self.assertGreater(find(report["events"], name="cpu_cycles")["scale"], 1.25)
        # The gaps are as long as a round, so they shift the shares, but no ratio.
        for name in "heavy", "light":
            self.assertAlmostEqual(find(report["rows"], function=name)["cpi"], CPI, delta=0.05 * CPI)
        # Arm cannot sample inside an interrupt, so root's counts include those of PROMPTLY.
        self.check_instructions(report, 2 * ROUNDS, 0.15)

    def test_a_launched_commands_child_is_counted_in_full(self):
        (report,) = self.reports("launched")
        self.check_functions(report)
        self.check_instructions(report, ROUNDS, 0.02)

    def test_events_that_are_missing_or_count_nothing_are_unknown(self):
        (report,) = self.reports("launched")
        self.assertIn("no such event",
                      find(report["events"], name="ll_cache_miss_rd")["unavailable"])
        self.assertIn("counts nothing", find(report["events"], name="stall_backend")["unavailable"])
        total = report["total"]
        self.assertIsNone(total["cache_mpki"])
        for field in "frontend_bound", "backend_bound", "memory_bound":
            self.assertTrue(total[field] is None or field in total["estimated"], field)

    def test_the_timer_takes_over_when_all_counters_are_taken(self):
        (report,) = self.reports("taken")
        self.assertEqual(report["method"], "timer")
        self.assertIn("counters are all taken", report["method_reason"])
        self.assertEqual(report["rows"][0]["function"], "heavy")

    def test_stacks_without_frame_pointers(self):
        self.check_stacks("stacks", 0.03)

    def test_the_clock_takes_stacks_by_default(self):
        self.check_stacks("some-stacks", 0.1)

    def check_stacks(self, run, tolerance):
        weights = dict(line.rsplit(" ", 1) for line in self.output(run).splitlines())
        stacks = {stack: int(weight) for stack, weight in weights.items()}
        total = sum(stacks.values())
        for pattern in (r"_start;.*;main;through_library;sort_pair[^;]*;.*qsort.*;compare;spin$",
                        r"_start;.*;main;through_signal;.*(raise|gsignal);.*;on_signal;spin$",
                        r";in_thread;spin$"):
            with self.subTest(pattern):
                weight = sum(weight for stack, weight in stacks.items() if re.search(pattern, stack))
                self.assertAlmostEqual(weight / total, 1 / 3, delta=tolerance, msg=stacks)

    def test_a_recording_by_perf(self):
        (report,) = self.reports("perf")
        self.check_functions(report)
        self.check_instructions(report, ROUNDS, 0.02)

    def splitters(self, report):
        return [row for row in report["rows"] if row["process"] == "known_split"]

    def test_all_processes_are_sampled_but_ipcprof(self):
        processes, functions = self.reports("all")
        self.assertEqual(len(self.splitters(processes)), 2)
        for row in self.splitters(processes):
            self.assertGreater(row["share"], 0.25)
            self.assertGreater(row["wall_ready"], 0.25, "they share the one CPU")
        self.assertNotIn("ipcprof", [row["process"] for row in processes["rows"]])
        self.assertAlmostEqual(find(functions["rows"], function="heavy")["cpi"], CPI, delta=0.15 * CPI)
        self.assertAlmostEqual(functions["ghz"], guest.GHZ, delta=0.15)
        self.assertLess(functions["cpu_seconds"], functions["wall_seconds"])

    def test_all_processes_need_root(self):
        self.assertEqual(results["all-refused"].returncode, 1)
        self.assertIn("needs root or CAP_PERFMON", results["all-refused"].stderr)

    def test_all_processes_without_counters_get_the_timer(self):
        (report,) = self.reports("all-timer")
        self.assertEqual((report["method"], report["pauses"]), ("timer", None))
        self.assertIn("-a pauses no process", report["method_reason"])
        self.assertEqual(report["rows"][0]["process"], "known_split")

    def test_a_cgroup_has_what_joins_it_and_nothing_else(self):
        processes, functions = self.reports("cgroup")
        self.assertEqual(len(self.splitters(processes)), 1)
        self.check_instructions(functions, ROUNDS, 0.15)

    def test_doctor_finds_the_counters(self):
        self.assertRegex(self.output("doctor"), r"Counters +yes: Neoverse N1")
        self.assertRegex(self.output("doctor"), r"Method +counters")

    def test_doctor_verifies_the_counters(self):
        self.assertEqual(results["verify"].returncode, 0, results["verify"].stdout)
        counters = self.output("verify").partition("\ncounters:")[2].partition("\ntimer:")[0]
        self.assertEqual(len(re.findall(r"(?m) (instructions|CPI) .* ok$", counters)), 7, counters)

    def test_paranoid_3_is_named_with_its_remedy(self):
        self.assertEqual(results["paranoid"].returncode, 1)
        self.assertIn("kernel.perf_event_paranoid is 3", results["paranoid"].stderr)
        self.assertIn("sudo sysctl kernel.perf_event_paranoid=2", results["paranoid"].stderr)

    def test_no_locked_memory_is_named_with_its_remedy(self):
        self.assertEqual(results["unlockable"].returncode, 1)
        self.assertIn("ulimit -l is 0", results["unlockable"].stderr)
