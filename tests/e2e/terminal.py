"""A shell in a private tmux server, for driving the screen as a user would."""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import wait_for

PROMPT = "ready>"
RELEASE = 3


class Terminal:
    def __init__(self, folder, width=80, height=24):
        self.socket = Path(tempfile.mkdtemp(dir=folder)) / "tmux"
        environment = {name: value for name, value in os.environ.items()
                       if name not in ("TMUX", "NO_COLOR", "ENV")}
        environment.update(LC_ALL="C.UTF-8", PS1=PROMPT)
        self.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", width, "-y", height,
                  "-c", folder, "sh", "-i", env=environment)
        self.shell = int(self.ask("pane_pid"))
        self.wait(PROMPT)

    def tmux(self, *words, check=True, **options):
        return subprocess.run(["tmux", "-S", self.socket, *map(str, words)], check=check,
                              capture_output=True, encoding="utf-8", timeout=60, **options).stdout

    def close(self):
        self.tmux("kill-server", check=False)

    def ask(self, variable):
        return self.tmux("display-message", "-p", "#{" + variable + "}").strip()

    def run(self, *command, prefix=""):
        self.type(prefix + shlex.join(map(str, command)))
        self.press("Enter")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text.replace(";", "\\;") if text.endswith(";") else text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def mouse(self, button, x, y):
        """Clicks a button at a cell, counted from 0: 0 is the left one, 64 and 65 the wheel."""
        if self.ask("mouse_sgr_flag") == "1":
            self.type(f"\033[<{button};{x + 1};{y + 1}M" + f"\033[<0;{x + 1};{y + 1}m" * (button == 0))
        elif self.ask("mouse_any_flag") == "1":
            for code in (button, RELEASE) if button == 0 else (button,):
                self.type(f"\033[M{32 + code:c}{33 + x:c}{33 + y:c}")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def size(self):
        """What a program sees, which follows resize() with some delay."""
        lines, columns = subprocess.check_output(["stty", "-F", self.ask("pane_tty"), "size"]).split()
        return int(columns), int(lines)

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def wait(self, pattern, *options):
        """Returns the match, once the screen has one."""
        return wait_for(lambda: re.search(pattern, self.text(*options), re.MULTILINE),
                        lambda: f"{pattern!r} on this screen:\n{self.text()}")

    def wait_gone(self, pattern):
        wait_for(lambda: not re.search(pattern, self.text(), re.MULTILINE),
                 lambda: f"{pattern!r} to leave this screen:\n{self.text()}")

    def job(self):
        """The pid of the command that the shell runs."""
        children = Path(f"/proc/{self.shell}/task/{self.shell}/children")
        return int(wait_for(lambda: children.read_text().split(), "the shell's command")[0])
