"""The screen, driven in tmux."""

import contextlib
import functools
import os
import re
import select
import signal
import subprocess

import harness
from harness import IPCPROF, SCRATCH, build, ipcprof, line_of, needs, needs_x86, wait_for
from perf_writer import CALLCHAIN, CONTEXT_USER, Event, as_file, words
from recordings import recorded, truth_of
from terminal import PROMPT, Terminal

SOURCE = "screen.c"
LEFT_BUTTON, WHEEL_DOWN = 0, 65
COLOUR = r"\x1b\[(\d+;)*(3[0-68]|4[1-68])[;m]"


def selected(name):
    """The rule above the details names the selected row."""
    return rf"^[─-] (\S+: )?{name}\b"


def first_row(name):
    return rf"share.*\n.*%.* {name}\b"


def record(path, *command):
    ipcprof("record", "--method", "timer", "-g", "-o", path, "--", *command)
    return path


@functools.cache
def saved():
    return record(SCRATCH / "screen.db", build(SOURCE), 800)


@functools.cache
def counted():
    """A recording with counters: a second of heavy_chore at CPI 5, then one of late_chore at 0.4."""
    program = build(SOURCE, "-no-pie", "-Wl,-z,noseparate-code,-Ttext-segment=0x400000")
    symbols = subprocess.check_output(["nm", "--defined-only", program], text=True)
    addresses = {name: int(at, 16) for at, _, name in map(str.split, symbols.splitlines())}
    cycles, instructions = Event(fields=CALLCHAIN), Event("instructions", 1, 2, fields=CALLCHAIN)
    data = cycles.comm(1, "screen") + cycles.mmap(1, 0x400000, str(program), size=0x10000)
    for millisecond in range(2000):
        name, cpi = ("heavy_chore", 5) if millisecond < 1000 else ("late_chore", 0.4)
        stack = words(3, CONTEXT_USER, addresses[name], addresses["main"] + 1)
        for event, period in ((cycles, 3_000_000), (instructions, round(3_000_000 / cpi))):
            data += event.sample(2 + millisecond * 10**6, addresses[name], period, rest=stack)
    path = SCRATCH / "counted.data"
    path.write_bytes(as_file([cycles, instructions], data))
    return path


def has_ended(descriptor):
    return bool(select.select([descriptor], [], [], 0)[0])


def end_process(descriptor):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(descriptor, signal.SIGKILL)
    os.close(descriptor)


@needs("tmux")
class ScreenTest(harness.TestCase):
    def open(self, *arguments, size=(80, 24), prefix=""):
        self.terminal = Terminal(self.folder, *size)
        self.addCleanup(self.terminal.close)
        self.terminal.run(IPCPROF, *arguments, prefix=prefix)
        return self.terminal

    def view(self, *arguments, path=None, **options):
        terminal = self.open("view", *arguments, path or saved(), **options)
        terminal.wait(r"q quit")
        terminal.wait_gone("Working")
        return terminal

    def attach(self, *arguments):
        self.target = self.start(build(SOURCE), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        terminal = self.open("--method", "timer", *arguments, "-p", self.target.pid, size=(160, 24))
        terminal.wait(r"samples \d{3}[\s\S]*" + first_row("heavy_chore") + r".*\n.* light_chore")
        return terminal

    def assertRestored(self, status=None):
        terminal = self.terminal
        terminal.wait(PROMPT + r"\s*\Z")
        flags = ("alternate_on", "mouse_any_flag", "keypad_cursor_flag", "cursor_flag")
        self.assertEqual([terminal.ask(flag) for flag in flags], ["0", "0", "0", "1"])
        modes = subprocess.check_output(["stty", "-a", "-F", terminal.ask("pane_tty")], text=True)
        self.assertLessEqual({"echo", "icanon"}, set(modes.split()))
        if status is not None:
            terminal.type("echo status=$?\n")
            self.assertEqual(int(terminal.wait(r"^status=(\d+)")[1]), status)


class Tables(ScreenTest):
    def test_rows_carry_the_figures_of_the_report(self):
        terminal = self.view()
        for row in harness.report(saved())["rows"][:3]:
            shown = terminal.wait(rf"^ +([\d.]+)% +- .*{row['function']}\b")[1]
            self.assertAlmostEqual(float(shown), 100 * row["share"], delta=0.051)
        self.assertIn("timer", terminal.text().splitlines()[0])

    def test_the_data_view_opens_a_type_s_layout_and_from_there_the_code(self):
        terminal = self.view("--by", "data", path=recorded("particles"), size=(100, 36))
        terminal.type("/particle: vx\n")
        terminal.wait(first_row("struct particle: vx"))
        terminal.press("Enter")
        terminal.wait(r"128 bytes in 2 cache lines[\s\S]*cache line 1\n [█#]+ +64 +8 .* vx  double\n"
                      r"[\s\S]* 89 +7 +\(padding\)[\s\S]*" + selected("struct particle: vx"))
        terminal.press("a")
        terminal.wait(r"addsd")

    def test_a_long_type_gives_way_to_its_field(self):
        terminal = self.view("--by", "data", path=recorded("particles"), size=(40, 24))
        terminal.wait(r"^ +[\d.]+% .* struct \w*(…|\.\.): mass$")

    def test_rows_that_would_show_no_share_are_left_to_the_filter(self):
        rows = harness.report(recorded("particles"), "--by", "line")["rows"]
        slight = next(row for row in rows if row["share"] < 0.0005 and row["line"]
                      and row["file"].endswith("particles.c"))
        terminal = self.view("--by", "line", path=recorded("particles"), size=(100, 40))
        terminal.type("G")
        terminal.wait(r"^ \d+ more under 0\.05%")
        self.assertNotRegex(terminal.text(), r"(?m)^ +0\.0% ")
        terminal.type(f"/particles.c:{slight['line']}\n")
        terminal.wait(rf"^ +0\.0% .*particles\.c:{slight['line']}\b")

    def test_counters_give_cpi_with_its_interval_and_ipc(self):
        terminal = self.view(path=counted(), size=(120, 24))
        terminal.wait(r"^ CPI 0\.74 ±")  # 2 / (1/5 + 1/0.4)
        terminal.wait(r"50\.0% +5\.00 ±\.\d+ +0\.20 .*heavy_chore")
        terminal.wait(r"50\.0% +0\.40 ±\.\d+ +2\.50 .*late_chore")
        terminal.type("sr")
        terminal.wait(r"▴CPI.*\n.*late_chore.*\n.*heavy_chore")

    def test_a_range_of_the_timeline_narrows_the_other_views(self):
        terminal = self.view(path=counted())
        terminal.type("8")
        terminal.wait(r"^ CPI  5\.00┐█{33,35} *$[\s\S]* 0 s ▲─+ 2\.0 s$")
        terminal.type("G " + "h" * 20 + "\n")
        terminal.wait(r" time 1\.\d\d-2\.00 s[\s\S]*^ CPI 0\.40 [\s\S]*100\.0%.*late_chore")
        terminal.press("u")
        terminal.wait(r"50\.0%.*heavy_chore")

    def test_sort_reverse_and_filter(self):
        terminal = self.view()
        terminal.type("/_chore\n")
        terminal.wait(r"heavy_chore.*\n.*light_chore.*\n.*helper_chore.*\n\n")
        terminal.press("r")
        terminal.wait(r"helper_chore.*\n.*light_chore.*\n.*heavy_chore")
        terminal.press("S")
        terminal.wait(r"▴function.*\n.*heavy_chore.*\n.*helper_chore.*\n.*light_chore")
        terminal.type("/nothing like it\n")
        terminal.wait("Nothing matches")
        terminal.press("Escape")
        terminal.wait("light_chore")

    def test_arrows_vi_keys_and_mouse_move_the_selection(self):
        terminal = self.view()
        terminal.type("/_chore\n")
        for key, name in (("Down", "light"), ("k", "heavy"), ("G", "helper"), ("Home", "heavy")):
            terminal.press(key)
            terminal.wait(selected(name + "_chore"))
        terminal.type("\033[B\033[9;9q")  # Down in the other cursor mode, and an unknown key
        terminal.wait(selected("light_chore"))
        terminal.mouse(WHEEL_DOWN, 10, 10)
        terminal.wait(selected("helper_chore"))
        lines = terminal.text().splitlines()
        terminal.mouse(LEFT_BUTTON, 30, next(y for y, s in enumerate(lines) if "light_chore" in s))
        terminal.wait(selected("light_chore"))
        tabs = next(y for y, line in enumerate(lines) if "Modules" in line)
        terminal.mouse(LEFT_BUTTON, lines[tabs].index("Modules"), tabs)
        terminal.wait(r"share.* module")

    def test_a_hostile_thread_name_is_text_and_zooms(self):
        terminal = self.view("--by", "thread")
        terminal.wait(re.escape(r"\x1b[31m<b>%s ("))
        terminal.press("j", "Enter")
        terminal.wait(first_row("helper_chore"))
        terminal.wait_gone("heavy_chore")
        terminal.press("u")
        terminal.wait(first_row("heavy_chore"))

    def test_a_module_zooms(self):
        terminal = self.view("--by", "module")
        terminal.press("Enter")
        terminal.wait(r" module screen\b[\s\S]*" + first_row("heavy_chore"))

    def test_an_inlined_line_says_where_it_was_inlined(self):
        terminal = self.view("--by", "line", size=(180, 24))
        terminal.wait(rf"screen.c:{line_of(SOURCE, 'inlined line')}  scramble inlined in heavy_chore "
                      rf"at screen.c:{line_of(SOURCE, 'inlining call')}")
        terminal.wait(rf"^ Inlined in heavy_chore \(screen.c:{line_of(SOURCE, 'inlining call')}\)")

    def test_the_selected_row_s_verdict_is_shown_whole(self):
        terminal = self.view(path=recorded("divide"))
        row = harness.report(recorded("divide"))["rows"][0]
        terminal.wait(r"^─ divider: divide.*\n " + r"\s+".join(map(re.escape, row["advice"].split())))

    def test_verdicts_have_a_column_and_match_the_filter(self):
        terminal = self.view(path=recorded("allocates"))
        terminal.wait(r"share.* verdict +function.*\n.*%.* allocation +\w")
        terminal.type("/allocation\n")
        terminal.wait(r"/allocation[\s\S]*" + first_row("allocation"))
        terminal.press("i")
        terminal.wait(r"Findings\n.*allocation: allocates, library_use")

    def test_a_key_folds_library_code_into_the_calling_line(self):
        terminal = self.view("--by", "line", path=recorded("sorts"), size=(140, 24))
        line = truth_of("sorts")["// raises"]
        folded = rf"library_use.cpp:{line}  sorts_and_raises \+ pow"
        terminal.press("f")
        terminal.wait(rf" folded\b[\s\S]*{folded}")
        terminal.press("f")
        terminal.wait_gone(folded)

    def test_loops_are_nested(self):
        terminal = self.view("--by", "loop", size=(140, 24))
        terminal.wait(rf"share.*\n.*  screen.c:{line_of(SOURCE, 'outer loop')}\b.*\n"
                      rf".*└ screen.c:{line_of(SOURCE, 'inner loop')}\b")

    def test_help_explains_columns_and_keys(self):
        terminal = self.view()
        terminal.type("?/Cycles per instruction\n")
        terminal.wait(r"CPI +Cycles per instruction")
        terminal.type("/forget\n")
        terminal.wait(r"z +forget the samples")


class Listings(ScreenTest):
    def test_source_opens_at_the_hottest_line_and_assembly_at_its_instruction(self):
        terminal = self.view(size=(120, 40))
        terminal.press("Enter")
        line = line_of(SOURCE, "inlined line")
        terminal.wait(selected(f"screen.c:{line}"))
        terminal.wait(rf"inlining call.*\n.*inlined scramble.*\n +\d+\.\d%.* {line} +return")
        terminal.press("a")
        terminal.wait(r"assembly of heavy_chore[\s\S]*┌─*▸[\s\S]*div[\s\S]*└─[\s\S]*" +
                      selected(rf"0x\w+  screen.c:{line}"))
        terminal.press("Escape")
        terminal.wait(first_row("heavy_chore"))

    def odd_program(self):
        source = self.folder / "odd.c"
        source.write_bytes(b"int main(void)\r\n{\r\n"
                           b"\tvolatile long n = 0; /*\xe6\xbc\xa2\xe5\xad\x97\t|\x1b[2J\xff*/\r\n"
                           b"\twhile (n < 1 << 27) n++;\r\n}\r\n")
        return source, build(source)

    def test_tabs_line_ends_wide_characters_and_control_bytes(self):
        _, program = self.odd_program()
        terminal = self.open("view", record(self.folder / "odd.db", program), size=(120, 24))
        terminal.wait(first_row("main"))
        terminal.press("Enter")
        # The tab after two double-width characters in columns 31 to 34 reaches column 40.
        terminal.wait(re.escape(r"3          volatile long n = 0; /*漢字     |\x1b[2J\xff*/") + "$")
        terminal.wait(r"% .* 4 {10}while \(n < 1 << 27\) n\+\+; *$")

    def test_a_missing_source_is_noted(self):
        source, program = self.odd_program()
        source.unlink()
        terminal = self.open("view", record(self.folder / "gone.db", program), size=(200, 24))
        terminal.wait(first_row("main"))
        terminal.press("Enter")
        terminal.wait(r"No source text for .*odd\.c[\s\S]*% .* 4 *$")


class Stacks(ScreenTest):
    def test_callers_and_callees(self):
        terminal = self.view(size=(100, 30))
        terminal.type("6/early_phase\n\n")
        terminal.wait(r"Callers, .*\n.* main\b.*\n The function.*\n.* early_phase\b.*\n"
                      r" Callees\n.* heavy_chore\b.*\n.* light_chore\b")

    def test_flame_graph_is_to_scale_and_zooms(self):
        terminal = self.view(size=(100, 30))
        terminal.type("7/early_phase\n\n")
        boxes = terminal.wait(r"unknown.*\n▏early_phase.*\n(▏heavy_chore[^▏]*)▏light_chore")
        rows = harness.report(saved())
        heavy, light = (harness.row(rows, function=f"{n}_chore")["share"] for n in ("heavy", "light"))
        self.assertAlmostEqual(len(boxes[1]), 100 * heavy / (heavy + light), delta=8)
        terminal.press("Down", "Right", "C")
        terminal.wait(r"Coloured by CPI[\s\S]*" + selected("light_chore"))

    def test_flame_graph_folds_start_up_frames_and_recursion(self):
        terminal = self.view(path=recorded("call_shapes"), size=(120, 50))
        terminal.type("7")
        text = terminal.wait(r"^▏all.*\n▏main[\s\S]*▏recurse").string
        self.assertEqual(text.count("▏recurse"), 1)
        terminal.type("f")
        terminal.wait(r"▏recurse.*\n.*▏recurse")
        terminal.type("g")
        terminal.wait(r"^▏_start")

    def test_flame_graph_starts_at_its_fork_and_has_the_colours_of_its_legend(self):
        terminal = self.view(path=counted(), prefix="TERM=xterm-256color ")
        terminal.type("7")
        terminal.wait(selected("main"))
        for cpi, box in (("<0.50", "late_chore  0.40"), ("4.00+", "heavy_chore  5.00")):
            colour = terminal.wait(rf"(\x1b\[48;5;\d+m) {re.escape(cpi)}", "-e")[1]
            terminal.wait(re.escape(f"{colour}▏{box}"), "-e")


class Live(ScreenTest):
    def test_the_selection_stays_on_its_row(self):
        terminal = self.attach()
        terminal.press("j")
        terminal.wait(selected("light_chore"))
        self.target.send_signal(signal.SIGUSR1)
        terminal.wait(r"%.*late_chore[\s\S]*%.*light_chore")
        terminal.wait(selected("light_chore"))

    def test_pause_zero_and_save(self):
        terminal = self.attach()
        terminal.press("p")
        terminal.wait("PAUSED")
        self.target.send_signal(signal.SIGUSR1)

        def saved_late_chore():
            (self.folder / "kept.db").unlink(missing_ok=True)
            terminal.press("w")
            terminal.wait("Save as")
            terminal.type("kept.db\n")
            terminal.wait("Saved to kept.db")
            rows = harness.report(self.folder / "kept.db")["rows"]
            return rows[0]["function"] == "late_chore"

        wait_for(saved_late_chore, "collection to go on during the pause")
        self.assertNotIn("late_chore", terminal.text())
        terminal.press("z")
        terminal.wait(first_row("late_chore"))
        terminal.wait_gone("heavy_chore|PAUSED")
        terminal.type("wmissing/folder.db\n")
        terminal.wait("No such file")

    def test_quitting_prints_the_findings_and_how_to_keep_the_profile(self):
        terminal = self.attach()
        terminal.wait(r"^─ \S+: heavy_chore")
        terminal.press("q")
        terminal.wait(r"^\S+: heavy_chore.* of the time\n[\s\S]*not saved[\s\S]*--save")

    def test_the_last_seconds_forget_an_early_phase(self):
        terminal = self.attach()
        self.target.send_signal(signal.SIGUSR1)
        terminal.press("t")
        terminal.wait("last seconds")
        terminal.wait_gone("heavy_chore")
        terminal.press("t")
        terminal.wait("heavy_chore")

    @needs_x86
    def test_replay_s_facts_fit_the_header_at_80_columns(self):
        terminal = self.open("--method", "replay", "--", build(SOURCE))
        terminal.wait(r"replay.*\n [\d.]+ s  [\d.]+ GHz  "
                      r"pauses \d+ ms, max [\d.]+ ms  own CPU \d+%")
        command = os.pidfd_open(int(terminal.wait(r"pid (\d+)")[1]))
        self.addCleanup(end_process, command)
        terminal.press("q")
        self.assertRestored(0)
        self.assertTrue(has_ended(command))

    def test_a_command_s_output_is_shown_and_then_printed(self):
        terminal = self.open("--method", "timer", "--", build(SOURCE))
        pid = int(terminal.wait(r"pid (\d+)")[1])
        terminal.press("0")
        terminal.wait(r"^ started in bold$")
        os.kill(pid, signal.SIGUSR2)
        terminal.wait(r"^started in bold\nlast words\n[\s\S]*share", "-S", "-")
        self.assertRestored(7)

    def test_no_output_is_lost(self):
        terminal = self.open("--version")
        terminal.tmux("pipe-pane", f"cat > {self.folder}/all")
        terminal.run(IPCPROF, "--method", "timer", "--", "seq", "-f", "n%.0f", "100000")
        everything = self.folder / "all"
        wait_for(lambda: everything.exists() and b"n100000\r\n" in everything.read_bytes(), "the end")
        numbers = re.findall(rb"n(\d+)\r\n", everything.read_bytes())
        self.assertEqual(list(map(int, numbers)), list(range(1, 100001)))


class Terminals(ScreenTest):
    def test_every_view_survives_any_size(self):
        terminal = self.view(prefix="LINES=24 COLUMNS=80 ")
        for width, height in ((1, 1), (7, 3), (24, 9), (300, 100)):
            terminal.resize(width, height)
            wait_for(lambda: terminal.size() == (width, height), "the new size")
            terminal.type("1\nan?i2j3456\n7jjl\n8 l1g")
        terminal.wait(r"share.*\n.*heavy_chore[\s\S]*^─ .{298}$")
        terminal.resize(40, 6)
        terminal.wait(r"share.*\n.*heavy_chore.*\n.*\n.*quit *\n\Z")

    def test_colour_is_the_default(self):
        self.view().wait(COLOUR, "-e")

    def test_no_color(self):
        selection = self.view(prefix="NO_COLOR=1 ").wait(r"\x1b\[(\d;)?7m.*heavy_chore", "-e")
        self.assertNotRegex(selection.string, COLOUR)

    def test_ascii_without_utf8(self):
        terminal = self.view(prefix="LC_ALL=C ")
        for keys, sign in (("1", "heavy_chore"), ("a", r",-*>"), ("7", r"\|heavy_chore"),
                           ("8", r"0 s \^+-")):
            terminal.type(keys)
            self.assertTrue(terminal.wait(sign).string.isascii())

    def test_an_unknown_terminal_is_refused(self):
        self.open("view", saved(), prefix="TERM=dumb ").wait("cannot draw on .*TERM=dumb")
        self.assertRestored(1)

    def test_view_needs_a_terminal(self):
        self.assertIn("needs a terminal", ipcprof("view", saved(), status=1).stderr)

    def test_quitting_restores_the_terminal_and_spares_the_target(self):
        for key in ("q", "C-c"):
            self.attach().press(key)
            self.assertRestored(0)
            self.assertIsNone(self.target.poll())
            self.target.kill()

    def test_signals_restore_the_terminal(self):
        terminal = self.open("--version", prefix="ulimit -c 0; ")
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGSEGV):
            with self.subTest(number.name):
                terminal.run(IPCPROF, "view", saved())
                terminal.wait("heavy_chore")
                os.kill(terminal.job(), number)
                self.assertRestored()

    def test_a_command_outlives_a_crash_and_its_output_is_printed(self):
        for number in (signal.SIGABRT, signal.SIGKILL):
            with self.subTest(number.name):
                gate = self.folder / number.name
                script = (f"echo so''far; until test -e {gate}; do sleep 0.05; done; "
                          "seq 20000 && echo fin''ished")
                terminal = self.open("--method", "timer", "--", "sh", "-c", script,
                                     prefix="ulimit -c 0; ")
                command = os.pidfd_open(int(terminal.wait(r"pid (\d+)")[1]))
                self.addCleanup(end_process, command)
                terminal.press("0")
                terminal.wait("^ sofar")
                os.kill(terminal.job(), number)
                terminal.wait(r"(?<! )sofar" if number == signal.SIGABRT else "sofar")
                gate.touch()
                terminal.wait("finished")

    def test_suspending_and_resuming(self):
        terminal = self.view()
        terminal.press("C-z")
        self.assertRestored()
        terminal.type("fg\n")
        terminal.wait(first_row("heavy_chore"))
        terminal.press("Down")
        terminal.wait(selected("light_chore"))

    def test_a_closed_terminal_ends_it_even_if_hangups_are_ignored(self):
        terminal = self.view(prefix="trap '' HUP; ")
        job = os.pidfd_open(terminal.job())
        self.addCleanup(end_process, job)
        terminal.close()
        wait_for(lambda: has_ended(job), "ipcprof to end")
