"""Recordings, written byte by byte, that give wrong figures or names if taken at face value."""

import os
import platform
import random
import re
import struct
import subprocess
import unittest
from pathlib import Path

import perf_writer as w
from harness import TestCase, build, folded, line_of, needs, report, row
from perf_writer import Event, words
from recordings import totals, warnings

CYCLES, INSTRUCTIONS = Event("cycles", 0, id=1), Event("instructions", 1, id=2)
A = 0x10000
KERNEL_CODE = 0xffffffff81000000
MS = 10**6


class Program:
    """A binary at a fixed address, with its symbols by nm."""

    def __init__(self, source, *flags):
        self.path = build(source, "-no-pie", *flags)
        listing = subprocess.run(["nm", self.path], capture_output=True, text=True).stdout
        self.address = {name: int(value, 16) for value, name in
                        re.findall(r"(?m)^(\w+) [TtW] (\w+)$", listing)}

    def mapped(self, event, pid=100):
        headers = subprocess.run(["readelf", "-lW", self.path], capture_output=True, text=True).stdout
        offset, start, size = (int(field, 16) for field in re.search(
            r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers).groups())
        return event.mmap(1, start, str(self.path), size, offset, pid)


class Written(TestCase):
    def write(self, events, data, features=None):
        path = self.folder / "recording"
        path.write_bytes(w.as_file(events, data, features))
        return path


class Hybrid(Written):
    def recording(self, cpu, pmus, named=True):
        """The nth type of core runs module n, at a CPI of n."""
        events, data = [], b""
        for n, number in enumerate(pmus, 1):
            pair = [Event(f"{pmus[number]}/{name}/", number << 32 | config, id=10 * n + config)
                    for config, name in enumerate(("cycles", "instructions"))]
            data += pair[0].mmap(1, A * n, f"/none/{n}")
            data += (pair[0].sample(5, A * n, 6000) + pair[1].sample(5, A * n, 6000 // n)) * 50
            events += pair
        return self.write(events, data, {w.CPU_ID: w.string(cpu),
                                         w.PMU_NAMES: w.pmu_names(pmus) if named else None})

    def test_every_type_of_core_counts(self):
        for cpu, pmus, named in (
                ("GenuineIntel,99,1,1", {4: "cpu_core", 8: "cpu_atom", 9: "cpu_lowpower"}, True),
                ("0x410fd050", {8: "armv8_cortex_a55", 9: "armv8_cortex_a76"}, True),
                ("0x610f0220", {7: "apple_icestorm_pmu", 8: "apple_firestorm_pmu"}, True),
                ("GenuineIntel,6,186,3", {4: "cpu_core", 8: "cpu_atom"}, False)):
            path = self.recording(cpu, pmus, named)
            for copies in (1, 2):
                with self.subTest(cpu=cpu, copies=copies):
                    table = report(*[path] * copies, "--by", "module")
                    self.assertEqual(
                        sorted((r["module"], r["cycles"], r["cpi"]) for r in table["rows"]),
                        [(f"/none/{n}", 300000 * copies, n) for n in range(1, len(pmus) + 1)])
                    self.assertNotIn("cpi", table["total"]["estimated"])

    def test_one_pmu_is_one_type_of_core_however_events_name_it(self):
        retired = Event("armv8_pmuv3/inst_retired/", 0x08, id=2, type=8)
        data = (CYCLES.sample(5, A, 3000) + retired.sample(5, A, 1000)) * 50
        path = self.write([CYCLES, retired], data, {w.CPU_ID: w.string("0x410fd0c0"),
                                                    w.PMU_NAMES: w.pmu_names({8: "armv8_pmuv3"})})
        self.assertEqual(report(path)["total"]["cpi"], 3)


class RoughCounts(Written):
    def estimated(self, events, data):
        total = report(self.write(events, data, {w.CPU_ID: w.string("AuthenticAMD,25,17,1")}))["total"]
        self.assertEqual(total["cpi"], 1)
        return {"cycles", "instructions", "cpi"} & set(total["estimated"])

    def test_more_events_than_counters_give_estimates(self):
        """Zen 4 has six counters, and the NMI watchdog may hold one."""
        for count, expected in ((5, set()), (6, {"cycles", "instructions", "cpi"})):
            events = [Event(f"event{config}", config, id=config + 1) for config in range(count)]
            data = b"".join(event.sample(5, A) for event in events) * 50
            self.assertEqual(self.estimated(events, data), expected)

    def test_leader_sampling_gives_estimates(self):
        form = {"fields": w.READ, "read_format": w.FORMAT_GROUP | w.FORMAT_ID}
        events = [Event("cycles", 0, 1, **form), Event("instructions", 1, 2, **form)]
        data = b"".join(events[0].sample(i, A, rest=words(2, 1000 * i, 1, 1000 * i, 2))
                        for i in range(1, 50))
        self.assertIn("cpi", self.estimated(events, data))


class OffCpu(Written):
    CLOCK = Event("cpu-clock", 0, id=1, type=w.SOFTWARE)
    LAST = 2**64 - 2**32

    def test_the_sums_at_the_end_take_no_time(self):
        waits = Event("offcpu-time", 10, id=2, type=w.SOFTWARE)
        sums = waits.sample(self.LAST, A, 500 * MS) + waits.sample(self.LAST + 1, A, 250 * MS)
        run = b"".join(self.CLOCK.sample((9000 + 4 * i) * MS, A, MS) for i in range(251))
        table = report(self.write([self.CLOCK, waits], run + sums))
        self.assertEqual((table["wall_seconds"], table["cpu_seconds"]), (1, 0.251))
        self.assertEqual(totals(table)[1], ("offcpu-time", 2, 750 * MS))
        self.assertIsNone(report(self.write([waits], sums))["wall_seconds"])

    def test_the_waits_have_the_users_line_and_a_reason(self):
        program = Program("waiting.c", "-static")
        waits = Event("offcpu-time", 10, id=2, type=w.SOFTWARE, fields=w.CALLCHAIN)
        data = program.mapped(waits)
        data += b"".join(self.CLOCK.sample((9000 + 4 * i) * MS, A, MS) for i in range(250))
        for callee, caller, ms in ("clock_nanosleep", "in_sleep", 500), ("poll", "in_poll", 250):
            chain = w.CONTEXT_USER, program.address[callee] + 8, program.address[caller] + 12
            data += waits.sample(self.LAST + ms, chain[1], ms * MS, rest=words(3, *chain))
        table = report("--by", "wait", self.write([self.CLOCK, waits], data))
        self.assertEqual([(found["function"], found["wait_reason"], found["wait_seconds"])
                          for found in table["rows"]],
                         [("in_sleep", "sleep", 0.5), ("in_poll", "poll", 0.25)])
        self.assertEqual((table["total"]["wall_waiting"], table["total"]["wall_ready"]), (0.75, None))

    def test_the_raw_data_says_who_waited_and_for_how_long(self):
        waits = Event("offcpu-time", 10, id=2, type=w.SOFTWARE, fields=w.RAW)
        data = waits.mmap(1, A, "/none/a") + waits.fork(2, 100, parent=100, tid=101)
        for task in ((100, 101), (101, 100)):
            raw = struct.pack("<ii", *task) + words(600 * MS, 2, w.CONTEXT_USER, A, 0) + bytes(4)
            data += waits.sample(5, KERNEL_CODE, 1, pid=0, mode=w.KERNEL,
                                 rest=struct.pack("<I", len(raw)) + raw)
        path = self.write([waits], data)
        self.assertEqual(totals(report(path)), [("offcpu-time", 2, 1200 * MS)])
        self.assertEqual(row(report(path, "--by", "module"), module="/none/a")["share"], 1)
        self.assertEqual(row(report(path, "--by", "thread"), tid=101)["share"], 1)


class DeferredChains(Written):
    EVENT = Event(fields=w.CALLCHAIN)

    def setUp(self):
        super().setUp()
        self.program = Program("binaries/identical.c", "-O0")

    def in_kernel(self, time, cookie, pid=100):
        chain = words(4, w.CONTEXT_KERNEL, KERNEL_CODE, w.CONTEXT_USER_DEFERRED, cookie)
        return self.EVENT.sample(time, KERNEL_CODE, pid=pid, mode=w.KERNEL, rest=chain)

    def frames(self, time, cookie, function, pid=100):
        frames = [self.program.address[name] + 1 for name in (function, "main")]
        return self.EVENT.user_chain(time, cookie, frames, pid)

    def user_stacks(self, *records):
        """Samples by the frames between the process's name and the kernel's one."""
        maps = self.program.mapped(self.EVENT) + self.program.mapped(self.EVENT, 200)
        found = {}
        for stack, samples in folded(self.write([self.EVENT], maps + b"".join(records))).items():
            key = ";".join(name for name in stack if name in self.program.address or "cut" in name)
            found[key] = found.get(key, 0) + samples
        return found

    def test_each_thread_gets_its_own_frames(self):
        found = self.user_stacks(
            self.in_kernel(10, 7), self.in_kernel(11, 7, 200), w.ROUND, self.in_kernel(12, 7), w.ROUND,
            self.frames(13, 7, "stir_the_seed", 200), self.frames(14, 7, "mix"), self.in_kernel(15, 7))
        self.assertEqual(found, {"main;mix": 3, "main;stir_the_seed": 1})

    def test_a_sample_whose_frames_never_come_is_cut_off(self):
        found = self.user_stacks(
            self.in_kernel(10, 1), self.frames(11, 2, "mix"),
            self.in_kernel(12, 3), self.EVENT.comm(13, "other", by_exec=True), self.frames(14, 3, "mix"),
            self.in_kernel(15, 4, 200), self.EVENT.exit(16, 200), self.in_kernel(17, 5))
        self.assertEqual(found, {"[cut off]": 4})


@unittest.skipUnless(platform.machine() == "x86_64", "only x86-64 samples precisely")
class PreciseRegisters(Written):
    TABLE_BYTES = 8 << 20

    def footprint(self, with_index, with_value, mode=w.USER, **event_options):
        """Samples take turns at two labels. %rax holds an index at one, and a small entry at the other."""
        program, chance = Program("binaries/table_lookup.c"), random.Random(1)
        event = Event(registers=0x1ff, **event_options)
        data = program.mapped(event)
        for time in range(10, 2000):
            label, limit = (with_index, self.TABLE_BYTES // 8) if time % 8 == 0 else (with_value, 11)
            ip = program.address[label]
            registers = words(2, chance.randrange(limit), 0, 0, 0, 99, 1 << 40, 0, 1 << 46, ip)
            data += event.sample(time, ip, mode=mode, rest=registers + words(0))
        path = self.write([event], data, {w.ARCH: w.string("x86_64")})
        return report(path, "--by", "loop")["rows"][0]["access_footprint"]

    def precise_footprint(self, fields):
        return self.footprint("at_shift", "at_load", w.USER | w.EXACT_IP, fields=fields, flags=w.PRECISE_2)

    def test_an_interrupt_has_the_registers_before_its_instruction(self):
        found = self.footprint("at_load", "after_load", fields=w.REGS_USER)
        self.assertAlmostEqual(found / self.TABLE_BYTES, 1, delta=0.2)

    def test_a_precise_sample_has_those_after_it(self):
        found = self.precise_footprint(w.REGS_USER | w.REGS_INTR)
        self.assertAlmostEqual(found / self.TABLE_BYTES, 1, delta=0.2)

    def test_those_of_a_later_interrupt_give_no_index(self):
        self.assertIsNone(self.precise_footprint(w.REGS_USER))


class NoBuildIds(Written):
    def test_a_binary_that_was_built_after_the_recording_names_nothing(self):
        program = Program("binaries/identical.c", "-O0")
        path = self.write([CYCLES], program.mapped(CYCLES) + CYCLES.sample(5, program.address["mix"]))
        self.assertEqual(report(path)["rows"][0]["function"], "mix")
        os.utime(path, (0, os.stat(program.path).st_mtime - 60))
        table = report(path)
        self.assertIsNone(table["rows"][0]["function"])
        self.assertIn("has changed since the recording", warnings(table))
        self.assertEqual(report(path, "--symfs", "/")["rows"][0]["function"], "mix")


class SharedCode(Written):
    def check_folding(self, linker):
        program = Program("binaries/identical.c", "-ffunction-sections", "-fno-ipa-icf",
                          f"-fuse-ld={linker}", "-Wl,--icf=all")
        shared = program.address["mix"]
        self.assertEqual(program.address["stir_the_seed"], shared)
        data = program.mapped(CYCLES) + CYCLES.sample(5, shared + 5) * 2
        path = self.write([CYCLES], data + CYCLES.sample(5, program.address["square"]))
        folded_row, aliased_row = report(path, "--by", "line")["rows"]
        owner, mark = folded_row["function"].split(" ", 1)
        self.assertEqual(mark, "[+2 identical]")
        self.assertEqual(folded_row["line"], line_of("binaries/identical.c", f"body of {owner} "))
        self.assertEqual(aliased_row["function"], "square")
        self.assertIn(mark, report(path)["rows"][0]["function"])

    @needs("ld.lld")
    def test_folded_by_lld(self):
        self.check_folding("lld")

    @needs("ld.gold")
    def test_folded_by_gold(self):
        self.check_folding("gold")

    def test_a_reused_address_in_a_jit_map_lists_both_functions(self):
        pid = os.getpid()
        jit_map = Path(f"/tmp/perf-{pid}.map")
        self.addCleanup(jit_map.unlink)
        jit_map.write_text(f"{A:x} 20 old\n{A:x} 10 new\n")
        data = CYCLES.mmap(1, A, "//anon", pid=pid)
        data += CYCLES.sample(5, A, pid=pid) * 2 + CYCLES.sample(6, A + 16, pid=pid)
        table = report(self.write([CYCLES], data), "--by", "instruction")
        self.assertEqual([(r["function"], r["address"]) for r in table["rows"]],
                         [("old or new", hex(A)), ("old", hex(A + 16))])
        self.assertNotIn("no names", warnings(table))
