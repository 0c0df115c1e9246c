"""Running make, and the scripts around it."""

import os
import subprocess
from pathlib import Path

from harness import IPCPROF, ROOT

BUILD = Path(IPCPROF).parent


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def make(*words, folder=ROOT, **options):
    outer = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    environment = {name: value for name, value in os.environ.items() if name not in outer}
    return run("make", "-s", "-C", folder, *words, env=environment, **options)


def fake(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
