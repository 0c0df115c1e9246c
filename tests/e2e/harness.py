"""What the end-to-end tests and the benchmarks share: building targets and running ipcprof."""

import atexit
import functools
import json
import os
import platform
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IPCPROF = os.environ.get("IPCPROF", str(ROOT / "build/ipcprof"))
WORKLOADS = ROOT / "tests/workloads"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

# Readable by all, because some tests run their target as another user.
SCRATCH = Path(tempfile.mkdtemp(prefix="ipcprof-test-"))
SCRATCH.chmod(0o755)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

os.environ["DEBUGINFOD_URLS"] = ""
os.environ["XDG_CACHE_HOME"] = str(SCRATCH / "cache")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return unittest.skipIf(missing, f"not installed: {', '.join(missing)}")


needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")
needs_x86 = unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")


def statistical(test):
    """Marks a test or class that holds sampled figures against a tolerance, which a disturbance of
    the machine can exceed. If an assertion fails, run.py lets two more runs outvote that one.
    A crash, a hang or a wrong exit status always fails. Never for a test of safety."""
    test.is_statistical = True
    return test


@functools.cache
def build(source, *flags, compiler=None):
    """Compiles a file of tests/workloads (-O2 -g unless `flags` overrides it), once."""
    source = WORKLOADS / source
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    folder.chmod(0o755)
    program = folder / source.stem
    compiler = compiler or ("g++" if source.suffix == ".cpp" else "gcc")
    subprocess.run([compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", program, source,
                    *flags, "-lm"], check=True)
    return program


def line_of(source, marker):
    """The number of the one line of a workload that holds `marker`."""
    lines = (WORKLOADS / source).read_text().splitlines()
    (number,) = [index + 1 for index, text in enumerate(lines) if marker in text]
    return number


def ipcprof(*arguments, status=0, **options):
    """Runs ipcprof and returns the finished process. `status=None` accepts any exit status."""
    defaults = {"capture_output": True, "text": True, "timeout": 180}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    done = subprocess.run([IPCPROF, *map(str, arguments)], **{**defaults, **options})
    if status is not None and done.returncode != status:
        raise RuntimeError(f"exit status {done.returncode}, not {status}:\n{done.stderr}")
    return done


@functools.cache
def public_ipcprof():
    """The checkout may be closed to other users."""
    return shutil.copy(IPCPROF, SCRATCH / "public-ipcprof")


def as_nobody(*arguments, **options):
    return ipcprof(*arguments, executable=public_ipcprof(), cwd="/", **NOBODY, **options)


def profile(*arguments, **options):
    """Collects with these arguments and returns the JSON report."""
    return json.loads(ipcprof("--format", "json", *arguments, **options).stdout)


def report(*arguments, **options):
    """The JSON report of a saved profile."""
    return json.loads(ipcprof("report", "--format", "json", *arguments, **options).stdout)


def folded(*arguments):
    """A saved profile's samples by stack, which is a tuple of names from the outermost in."""
    lines = ipcprof("report", "--format", "folded", *arguments).stdout.splitlines()
    return {tuple(line.rpartition(" ")[0].split(";")): int(line.rpartition(" ")[2]) for line in lines}


def row(table, **fields):
    """The heaviest row of a JSON report that has these field values."""
    for candidate in table["rows"]:
        if all(candidate[name] == value for name, value in fields.items()):
            return candidate
    top = [(r["function"], r["line"], r["share"]) for r in table["rows"][:8]]
    raise AssertionError(f"no row with {fields}; the first are {top}; {table['warnings']}")


def show(work, measured, reference, target, met):
    """Prints one row of a benchmark's table."""
    print(f"| {work} | {measured} | {reference} | {target} | {'met' if met else 'missed'} |",
          flush=True)


def wait_for(condition, what, seconds=60):
    """Polls until `condition()` is true and returns its value. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


class TestCase(unittest.TestCase):
    """Gives each test a folder, `self.folder`, and ends the processes that it starts."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.folder.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)

    def start(self, *command, **options):
        process = subprocess.Popen(list(map(str, command)),
                                   **{"stdin": subprocess.DEVNULL, **options})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def assertWithin(self, value, expected, fraction):
        self.assertIsNotNone(value)
        self.assertAlmostEqual(value, expected, delta=abs(expected) * fraction)
