"""Names for Java, node and Python, with no preparation by the user."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness import IPCPROF, build, folded, ipcprof, needs, needs_x86, report, slow
from naming import FOREVER, SECONDS, TIMER, NamingCase
from runtimes import build_java
from terminal import PROMPT, Terminal

FIRST, SECOND = (f"int Phases${name}.applyAsInt(int)" for name in ("First", "Second"))
CALLER = "void Phases.{}(java.util.function.IntUnaryOperator[])".format


def phases():
    """Each of its methods is compiled before it runs, and none is inlined."""
    java, *rest = build_java("Phases.java")
    return (java, "-Xcomp", "-XX:-TieredCompilation", "-XX:+UseSerialGC",
            "-XX:+IgnoreUnrecognizedVMOptions", "-XX:SweeperThreshold=0.00001",
            *(f"-XX:CompileCommand={command}"
              for command in ("quiet", "compileonly,Phases*::*", "dontinline,*::*")), *rest)


def has_samples(function):
    return lambda table: any(r["function"] == function and r["samples"] > 200
                             for r in table["rows"])


@slow
@needs("javac")
class Java(NamingCase):
    @needs_x86
    def test_names_and_stacks_need_no_flag_and_follow_the_code(self):
        recorder = self.start_recorder(*TIMER, "-g", "--", *phases(), stdin=subprocess.PIPE)
        self.await_report(recorder, has_samples(FIRST))
        print(file=recorder.stdin, flush=True)
        self.await_report(recorder, has_samples(SECOND))
        self.stop_recorder(recorder)
        stacks = folded(self.saved)
        for work, own, other in (FIRST, "inFirst", "inSecond"), (SECOND, "inSecond", "inFirst"):
            is_right = Counter()
            for stack, samples in stacks.items():
                # Right after code was replaced, a frame may be "old or new".
                if stack[-1] == work and " or " not in "".join(stack):
                    self.assertNotIn(CALLER(other), stack)
                    is_right[stack[0] != "[cut off]" and
                             stack[-3:-1] == (CALLER(own), CALLER("repeat"))] += samples
            self.assertGreater(is_right[True], 19 * is_right[False])

    def test_attaching_changes_nothing(self):
        pid = self.start(*phases(), stdin=subprocess.PIPE).pid
        self.record_until(has_samples(FIRST), *TIMER, "-p", pid)
        self.assertFalse(self.jit_map_of(pid).exists())
        self.assertFalse(Path(f"/tmp/.java_pid{pid}").exists())

    @needs("tmux", "jcmd")
    def test_one_that_cannot_be_read_is_asked_on_a_key(self):
        pid = self.start(*phases(), stdin=subprocess.PIPE).pid
        listing, socket = self.jit_map_of(pid), Path(f"/tmp/.java_pid{pid}")
        self.addCleanup(socket.unlink, missing_ok=True)
        terminal = Terminal(self.folder, width=200)
        self.addCleanup(terminal.close)
        terminal.run(build("without_call.c", "-lseccomp"), "process_vm_readv", IPCPROF, *TIMER,
                     "-p", pid)
        terminal.wait(r"\[unknown\] +perf-")
        terminal.press("i")
        terminal.wait(rf"press J [\w\s,:]* jcmd\s+{pid}\s+Compiler.perfmap")
        self.assertFalse(socket.exists())
        terminal.press("J")
        terminal.wait_gone("press J ")
        terminal.press("i")
        terminal.wait(r"Phases\$First.applyAsInt")
        terminal.press("q")
        terminal.wait(f"^{PROMPT}$")
        self.assertFalse(listing.exists())


NODE_JOB = """const {Worker, isMainThread} = require('worker_threads');
function spin(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
function work(seconds) {
    for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1e6 * seconds;) spin(1e5);
}
if (isMainThread) {
    const cmdline = require('fs').readFileSync('/proc/self/cmdline', 'utf8');
    require('fs').writeFileSync(process.argv[2], JSON.stringify([process.pid, cmdline.split('\\0')]));
    console.log(process.execArgv, process.argv, Object.keys(require.cache), process.env.NODE_OPTIONS);
    new Worker(__filename, {execArgv: process.execArgv, argv: process.argv.slice(2)})
        .on('exit', () => new Worker('console.log(process.execArgv)', {eval: true}));
} else {
    work(process.argv[3]);
}
"""


@slow
@needs("node")
class Node(NamingCase):
    def setUp(self):
        super().setUp()
        self.work, self.facts = self.folder / "work", self.folder / "facts"
        self.work.mkdir()
        self.job = self.work / "job.js"
        self.job.write_text("#!/usr/bin/env node\n" + NODE_JOB)
        self.job.chmod(0o755)

    def record(self, *command, seconds=0):
        """Returns its output, and the words with which it was really started."""
        self.saved.unlink(missing_ok=True)
        done = ipcprof("record", *TIMER, "-o", self.saved, "--", *command, self.facts, seconds,
                       cwd=self.work)
        self.pid, words = json.loads(self.facts.read_text())
        return done.stdout, words

    def test_a_launched_one_has_names_and_shows_no_trace(self):
        for command in ["node", "--no-deprecation", "job.js"], ["./job.js"]:
            bare = subprocess.check_output([*command, self.facts, "0"], cwd=self.work, text=True)
            output, words = self.record(*command, seconds=SECONDS)
            self.assertEqual(output, bare.replace("'0'", f"'{SECONDS}'"))
            table = report(self.saved)
            self.assertTrue([r for r in table["rows"] if re.search(r"\Wspin ", r["function"] or "")])
            self.assertNotIn("--perf-basic-prof", json.dumps(table))
            self.assertEqual(os.listdir(self.work), ["job.js"])
            self.assertFalse(self.jit_map_of(self.pid).exists())
            (log,) = [word.partition("=")[2] for word in words if word.startswith("--logfile=")]
            self.assertFalse(Path(log).parent.exists())

    def test_the_users_own_flags_and_map_are_left_alone(self):
        self.job.write_text(NODE_JOB.replace("execArgv: process.execArgv, ", ""))
        _, words = self.record("node", "--perf-basic-prof", "job.js")
        self.assertTrue(self.jit_map_of(self.pid).exists())
        self.assertEqual(words[:3], ["node", "--perf-basic-prof", "job.js"])

    def test_an_attached_one_gets_the_exact_command(self):
        words = ["-e", "for (let s = 0;;) s = (s * 31 + 1) | 0", "it's"]
        pid = self.start("node", *words).pid
        table = self.record_until(lambda t: "no names" in "".join(t["warnings"]), *TIMER, "-p", pid)
        (advice,) = [text.partition(" as: ")[2] for text in table["warnings"] if "no names" in text]
        self.assertEqual(shlex.split(advice), ["node", "--perf-basic-prof", *words])


class Namesakes(NamingCase):
    def copy_as(self, program, name):
        return shutil.copy(program, self.folder / name)

    def test_another_program_called_node_gets_no_flags(self):
        done = ipcprof("record", *TIMER, "-o", self.saved, "--",
                       self.copy_as(shutil.which("dash") or "/bin/sh", "node"), "-c", "echo $#")
        self.assertEqual(done.stdout, "0\n")

    def python_advice(self, name, source, *arguments):
        """A Python is known by its file's name, and by mapping code once it marks functions."""
        pid = self.start_busy(self.copy_as(build(source), name), FOREVER, *arguments)
        self.jit_map_of(pid)
        warnings = self.watch(pid, seconds=3 * SECONDS)["warnings"]
        return [text.partition(" as: ")[2] for text in warnings if "Python" in text]

    def test_only_a_python_that_could_mark_its_functions_gets_the_command(self):
        self.assertEqual(self.python_advice("python3.12", "binaries/deep.c", 1),
                         [f"{self.folder}/python3.12 -X perf {FOREVER} 1"])
        self.assertEqual(self.python_advice("python3.11", "binaries/deep.c", 1), [])

    @needs_x86
    def test_a_python_that_marks_them_gets_none(self):
        self.assertEqual(self.python_advice("python3.13", "binaries/trampoline.c"), [])
