"""Call stacks, against gdb's backtrace and against perf's unwinding of the very same samples."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from harness import TestCase, build, folded, ipcprof, needs, report, row, slow
from naming import SECONDS, SOURCES, NamingCase

CUT = "[cut off]"
PYTHON = Path("/usr/bin/python3").resolve()
NODE_JOB = """
function inner(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
function outer() { return inner(100000) + 1; }
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 300000;) outer();
"""


def bare(name):
    """Without parameters, template arguments and the compiler's suffixes."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)| const| \[clone [^]]*\]", "", name)) != name:
        name = shorter
    return name


def only(stack, names):
    return tuple(name for name in stack if name in names)


class Stacks(NamingCase):
    def stacks_in(self, function, *command):
        self.remove_jit_maps_later(self.launch(*command, options=["-g"]))
        found = {stack[:stack.index(function) + 1] for stack in folded(self.saved)
                 if function in stack}
        self.assertTrue(found)
        return found

    @needs("gdb")
    def test_cpp_in_a_signal_handler_agrees_with_gdb(self):
        program = build("binaries/templates.cpp", "-fomit-frame-pointer")
        trace = self.shell("gdb -nx -batch -ex 'handle SIGUSR1 nostop' -ex 'break fold' -ex run "
                           f"-ex 'set print frame-arguments none' -ex bt --args {program} 9")
        frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(<signal|.*? \()(.*)", trace, re.M)[::-1]
        # In the C library gdb adds the frames of tail calls, which are not on the stack.
        theirs = ["signal" if name == "<signal" else bare(name[:-2]) for name, rest in frames
                  if name == "<signal" or "templates.cpp" in rest]
        self.assertEqual(theirs, ["main", "interrupted", "signal", "on_signal", *["work"] * 3,
                                  "geometry::Grid::fold"])
        theirs.remove("signal")

        self.launch(program, SECONDS, options=["-g"])
        stacks = [tuple(map(bare, stack)) for stack in folded(self.saved)]
        stacks = [stack for stack in stacks if "geometry::Grid::fold" in stack]
        self.assertEqual({(s[0], *only(s, theirs)) for s in stacks}, {("_start", *theirs)})
        self.assertIn(("geometry::Grid::fold", "std::accumulate"), {s[-3:-1] for s in stacks})

    def perf_stacks(self, module):
        """For each sample, the frames that perf finds in the module: (symbol, offset in it)."""
        script = self.shell("perf script -i perf.data --no-inline --no-demangle "
                            "-F ip,sym,symoff,dso")
        return [re.findall(rf" (\S+)\+(0x\w+) \({re.escape(str(module))}\)", sample)[::-1]
                for sample in script.strip().split("\n\n")]

    @slow
    @needs("perf")
    def test_python_agrees_with_perf_and_addr2line(self):
        build_id = re.search(r"Build ID: (..)(\w+)", self.shell(f"readelf -n {PYTHON}"))
        debug = Path("/usr/lib/debug/.build-id/{}/{}.debug".format(*build_id.groups()))
        if not debug.exists():
            self.skipTest("not installed: python3-dbg")
        self.shell("perf record -q -N -D 50 -e task-clock:u -F 997 --call-graph dwarf,32768 -m 8M "
                   f"-o perf.data {PYTHON} {SOURCES}/mixed_job.py 0.4")
        starts = {name: int(start, 16) for start, name in
                  re.findall(r"(\w+) [tTwW] (\S+)", self.shell(f"nm {debug}"))}
        samples = [[(name, starts[name] + int(offset, 16)) for name, offset in frames
                    if name in starts]  # nm does not list PLT stubs
                   for frames in self.perf_stacks(PYTHON)]
        if not any(len(frames) > 3 for frames in samples):
            self.skipTest("this perf cannot unwind by DWARF")
        inlined = inlined_calls(debug, {address for frames in samples for _, address in frames})
        # Without what is inlined at the sampled address, since we blame the instruction before it.
        theirs = Counter((*(name for symbol, address in frames[:-1]
                            for name in (symbol, *inlined[address])), frames[-1][0])
                         for frames in samples if frames)
        names = {name for stack in theirs for name in stack}
        ours = Counter()
        for stack, count in folded(self.folder / "perf.data").items():
            stack = only(stack, names)
            while stack and stack not in theirs:
                stack = stack[:-1]
            ours[stack] += count
        self.assertGreater(sum(map(len, inlined.values())), 100)
        # The rest: stubs and aliases, which perf names otherwise.
        self.assertGreater((ours & theirs).total(), 0.95 * theirs.total(),
                           ((ours - theirs).most_common(2), (theirs - ours).most_common(2)))

    def test_frame_pointers_lead_through_generated_code(self):
        program = build("binaries/generated.c", "-fno-omit-frame-pointer")
        stacks = self.stacks_in("called_back", program, SECONDS / 2, "map")
        self.assertEqual({(stack[0], *stack[-4:]) for stack in stacks},
                         {("_start", "main", "run_until", copy, "called_back")
                          for copy in ("early copy", "late copy")})

    @slow
    @needs("node")
    def test_node(self):
        table = self.launch("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                            "--no-turbo-inlining", "-e", NODE_JOB, options=["-g"])
        self.remove_jit_maps_later(table)
        inner = Counter()
        for stack, samples in folded(self.saved).items():
            if re.search(r"[*^~+]inner ", stack[-1]):
                inner[stack[0] == "_start" and "outer " in stack[-2]] += samples
        self.assertGreater(inner[True], 9 * inner[False])

    def test_a_stack_that_fits_the_copy_is_whole(self):
        (stack,) = self.stacks_in("bottom", build("binaries/deep.c"), SECONDS, 10)
        self.assertEqual((stack[0], *stack[-12:]), ("_start", "main", *["descend"] * 10, "bottom"))

    def test_a_deeper_stack_is_marked_as_cut_off(self):
        for stack in self.stacks_in("bottom", build("binaries/deep.c"), SECONDS, 100):
            self.assertEqual((stack[0], *set(stack[1:-1])), (CUT, "descend"))

    def test_frame_pointers_reach_beyond_the_copy(self):
        program = build("binaries/deep.c", "-fno-omit-frame-pointer")
        for stack in self.stacks_in("bottom", program, SECONDS, 100):
            self.assertEqual(stack[-102:], ("main", *["descend"] * 100, "bottom"))

    def test_the_c_librarys_first_frames_are_known_from_a_shallower_stack(self):
        program = build("binaries/deep.c", "-fno-omit-frame-pointer")
        stacks = self.stacks_in("bottom", program, SECONDS / 2, 1, 100)
        self.assertEqual({stack.count("descend") for stack in stacks}, {1, 100})
        (start,) = {stack[:stack.index("main")] for stack in stacks}
        self.assertEqual(start[0], "_start")


class ByDefault(TestCase):
    def record(self, seconds, *options):
        saved = self.folder / "profile.db"
        ipcprof("record", "--method", "timer", "-o", saved, *options, "--", build("two_callers.c"),
                seconds)
        return saved

    def test_callers_get_their_parts_though_only_some_samples_keep_stacks(self):
        saved = self.record(0.8, "-F", 8000)
        everything = folded(saved)
        stacks = {stack: count for stack, count in everything.items() if stack[-1] == "work"}
        work = row(report(saved), function="work")
        self.assertEqual({stack[-3:] for stack in stacks},
                         {("main", "often", "work"), ("main", "seldom", "work")})
        self.assertAlmostEqual(sum(stacks.values()), work["share"] * sum(everything.values()), delta=3)
        often = sum(count for stack, count in stacks.items() if "often" in stack)
        self.assertAlmostEqual(often / sum(stacks.values()), 0.75, delta=0.08)

    def test_no_stacks(self):
        self.assertIn(("work",), folded(self.record(0.1, "--no-stacks")))
        refusal = ipcprof("-g", "--no-stacks", "--", "true", status=2)
        self.assertIn("contradict", refusal.stderr)


def inlined_calls(file, addresses):
    """By address, the functions that addr2line finds inlined there, from the outermost in."""
    listing = subprocess.run(["addr2line", "-afi", "-e", file], capture_output=True, text=True,
                             input="".join(f"{a:x}\n" for a in addresses), check=True).stdout
    entries = [entry.splitlines() for entry in re.split("^0x", listing, flags=re.M)[1:]]
    return {int(lines[0], 16): lines[1::2][-2::-1] for lines in entries}
