"""Replay's pauses leave no mark on a program that checks everything about itself."""

import random
import signal
import subprocess
import time
from pathlib import Path

from harness import IPCPROF, TestCase, build, needs_x86, profile, wait_for

KILLS = 20
TAKE_SNAPSHOTS = Path(IPCPROF).parent / "tests/workloads/take_snapshots"


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


@needs_x86
class Harmless(TestCase):
    def setUp(self):
        super().setUp()
        self.target = self.start(build("self_check.c"), self.folder / "records", text=True,
                                 stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.assertEqual(self.target.stdout.readline(), "ready\n")

    def assert_unharmed(self):
        """It only sees the request to end while it runs, so this also shows that it does."""
        self.target.terminate()
        rounds, complaint = self.target.communicate(timeout=60)
        self.assertEqual((self.target.returncode, complaint), (0, ""))
        self.assertGreater(int(rounds), 0)

    def await_tracer(self, tracer):
        """Spins, since a pause is over long before wait_for() would look again."""
        while status_field(self.target.pid, "TracerPid") == "0":
            self.assertIsNone(tracer.poll())
            self.assertIsNone(self.target.poll())

    def test_the_checks_notice_a_careless_stop(self):
        def complained():
            self.target.send_signal(signal.SIGSTOP)
            self.target.send_signal(signal.SIGCONT)
            return self.target.poll() is not None
        wait_for(complained, "a complaint")
        self.assertRegex(self.target.stderr.read(), "epoll_wait|write")

    def test_a_thousand_windows(self):
        taker = self.start(TAKE_SNAPSHOTS, self.target.pid, 1000)
        wait_for(lambda: taker.poll() is not None or self.target.poll() is not None,
                 "the last window", seconds=600)
        self.assert_unharmed()
        self.assertEqual(taker.returncode, 0)

    def test_windows_that_are_replayed(self):
        options = ["--method", "replay", "-d", 1, "-p", self.target.pid]
        wait_for(lambda: profile(*options)["pause_max_ms"], "a pause")
        self.assert_unharmed()

    def kill_repeatedly(self, *command):
        chance = random.Random(1)
        for _ in range(KILLS):
            tracer = self.start(*command, stderr=subprocess.DEVNULL)
            self.await_tracer(tracer)
            time.sleep(chance.choice([0, chance.uniform(0, 0.002), chance.uniform(0, 0.1)]))
            tracer.kill()
            tracer.wait()
            wait_for(lambda: status_field(self.target.pid, "TracerPid") == "0", "the tracer's end")
        self.assert_unharmed()

    def test_ipcprof_killed_in_and_between_pauses(self):
        self.kill_repeatedly(IPCPROF, "record", "--method", "replay", "-o", self.folder / "out.db",
                             "-p", self.target.pid)

    def test_either_kind_of_tracer_killed(self):
        self.kill_repeatedly(TAKE_SNAPSHOTS, self.target.pid, 10**9)
