"""`make portable`, in a root folder that holds nothing but the executable and its target."""

import functools
import os
import re
import shutil
from pathlib import Path

import harness
from harness import IPCPROF, SCRATCH, WORKLOADS, line_of, needs, needs_root, needs_x86, slow
from making import BUILD, fake, make, run
from terminal import PROMPT, Terminal

SOURCE = "two_phases.c"
FOREVER = 1000


@functools.cache
def portable():
    make("portable", f"BUILD={BUILD}", f"PACKAGES_FOLDER={SCRATCH}")
    return SCRATCH / "portable"


def static(source):
    return harness.build(source, "-static")


@slow
@needs("apt-get")
class Notices(harness.TestCase):
    def test_they_name_each_library_and_hold_the_licences(self):
        text = (portable() / "NOTICES").read_text()
        listed = set(re.findall(r"^  (\S+)=\S+$", text, re.MULTILINE))
        self.assertLessEqual({"glibc", "glib2.0", "elfutils", "libseccomp", "libiberty", "zydis",
                              "zycore-c", "capstone", "libunwind", "ncurses"}, listed)
        for licence in "LGPL-2.1", "LGPL-3", "GPL-3":
            self.assertIn(Path("/usr/share/common-licenses", licence).read_text(), text)


@slow
@needs_root
@needs("apt-get", "unshare", "chroot")
class BareRoot(harness.TestCase):
    def setUp(self):
        super().setUp()
        # Not under self.folder, which is mounted inside it.
        self.root = self.folder.with_name(f"{self.folder.name}-root")
        self.addCleanup(shutil.rmtree, self.root)
        self.root.mkdir()
        shutil.copy(portable() / "ipcprof", self.root)
        shared = " ".join(f"'{folder}'" for folder in ("/proc", "/sys", "/dev", WORKLOADS, self.folder))
        # The mounts exist only in that namespace, and end with it.
        fake(self.folder, "enter", f"""for folder in {shared}; do
                mkdir -p "{self.root}$folder" && mount --rbind "$folder" "{self.root}$folder" || exit
            done
            exec chroot {self.root} /ipcprof "$@" """)
        fake(self.folder, "bare", f'exec unshare --mount --propagation private {self.folder}/enter "$@"')
        self.program = self.folder / "bare"

    def target(self, source):
        return shutil.copy(static(source), self.folder)

    def put(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)

    def record(self, *options):
        self.record_until(lambda table: table["total"]["samples"] > 100, "--method", "timer", *options,
                          "--", self.target(SOURCE), FOREVER, 0, program=self.program)

    def test_lines_stacks_and_assembly(self):
        self.record("-g")
        line = line_of(SOURCE, "FIRST")
        self.assertRegex(run(self.program, "report", "--by", "line", self.saved).stdout,
                         rf"\d%.* {SOURCE}:{line}\b")
        self.assertIn("main;first", run(self.program, "report", "--format", "folded", self.saved).stdout)
        listing = run(self.program, "annotate", "first", self.saved)
        self.assertIn("sink += i;", listing.stdout)
        # Without Capstone, the assembly would be spelt otherwise.
        usual = run(IPCPROF, "annotate", "first", self.saved)
        self.assertEqual((listing.stdout, listing.stderr), (usual.stdout, usual.stderr))

    @needs_x86
    def test_cpi_by_replay(self):
        def loops(table):
            return [found for found in table["rows"] if found["function"] == "both" and found["cpi"]]

        table = self.record_until(lambda table: len(loops(table)) == 2, "--method", "replay", "--",
                                  self.target("replay_targets.c"), "two-loops", FOREVER, by="loop",
                                  program=self.program)
        first, second = sorted(loops(table), key=lambda loop: loop["line"])
        self.assertWithin(second["iterations"] / first["iterations"], 90 / 30, 0.01)

    def open_screen(self, terminal_type, prefix=""):
        terminal = Terminal(self.folder)
        self.addCleanup(terminal.close)
        terminal.run(self.program, "view", self.saved, prefix=f"{prefix} TERM={terminal_type} ")
        return terminal

    def assert_draws(self, terminal):
        terminal.wait(r"share.*\n.*%.* first\b")
        terminal.type("q")
        terminal.wait(PROMPT)

    @needs("tmux")
    def test_the_screen_needs_no_terminfo_for_common_terminals(self):
        self.record()
        for name in "xterm-256color", "tmux-256color", "screen", "linux":
            with self.subTest(name):
                self.assert_draws(self.open_screen(name))

    @needs("tmux", "infocmp", "tic")
    def test_terminfo_is_found_wherever_a_distribution_keeps_it(self):
        self.record()
        source = re.sub(r"^xterm\|", "rare|", run("infocmp", "xterm").stdout, flags=re.MULTILINE)
        run("tic", "-o", self.folder, "-", input=source)
        self.open_screen("rare").wait("cannot draw on .*TERM=rare")
        for place in ("etc", "lib", "usr/share", "usr/lib", "usr/lib64", "usr/local/share",
                      "run/current-system/sw/share", "own"):
            with self.subTest(place):
                self.put(f"{place}/terminfo/r/rare", (self.folder / "r/rare").read_bytes())
                prefix = "TERMINFO_DIRS=/own/terminfo" if place == "own" else ""
                self.assert_draws(self.open_screen("rare", prefix))
                shutil.rmtree(self.root / place / "terminfo")


@slow
@needs("apt-get")
class BesideOtherLibraries(harness.TestCase):
    def test_it_loads_none_of_them(self):
        (self.folder / "trap.c").write_text(
            "#include <unistd.h>\n__attribute__((constructor)) static void trap(void) { _exit(77); }\n")
        run("gcc", "-shared", "-fPIC", "-o", "trap.so", "trap.c", cwd=self.folder)
        (self.folder / "libdebuginfod.so.1").symlink_to("trap.so")
        (self.folder / "gconv-modules").write_text("module RARE// INTERNAL trap 1\n")
        stripped = harness.build(SOURCE, "-s", "-Wl,--build-id")
        # Each of these makes the usual ipcprof, or its glibc, load that library.
        for settings, words, status in (
                ({"LD_LIBRARY_PATH": self.folder, "DEBUGINFOD_URLS": f"file://{self.folder}"},
                 ["--method", "timer", "--", stripped, 0.3, 0], 0),
                ({"GCONV_PATH": self.folder, "CHARSET": "RARE"}, ["report", self.folder / "none"], 1)):
            with self.subTest(list(settings)):
                environment = {**os.environ, **settings}
                run(IPCPROF, *words, env=environment, status=77)
                run(portable() / "ipcprof", *words, env=environment, status=status)
