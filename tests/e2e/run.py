"""Runs the end-to-end tests: the modules, classes or methods named, or all modules side by side."""

import os
import re
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True

# Set for the runs that vote, which get no second opinion themselves.
VOTING = "IPCPROF_TEST_VOTING"


def whole_test(test):
    return getattr(test, "test_case", test)


def is_statistical(test):
    method = getattr(test, test.id().rpartition(".")[2], None)
    return hasattr(test, "is_statistical") or hasattr(method, "is_statistical")


def is_outvoted(test):
    """Each further run is a new process, so that it shares no recording with the first."""
    if VOTING in os.environ or not is_statistical(test):
        return False
    for _ in range(2):
        vote = subprocess.run([sys.executable, __file__, test.id()], env={**os.environ, VOTING: "1"},
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
        if vote.returncode != 0:
            print(vote.stdout)
            return False
    print(f"OUTVOTED: {test.id()} passed 2 of 3 runs")
    return True


def run_here(names):
    suite = unittest.defaultTestLoader.loadTestsFromNames(names)
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)
    failed = {whole_test(test).id() for test, _ in result.errors}
    missed = {whole_test(test) for test, _ in result.failures}
    failed |= {test.id() for test in missed if test.id() in failed or not is_outvoted(test)}
    skipped = len(result.skipped)
    return max(result.testsRun - len(failed) - skipped, 0), len(failed), skipped


def run_module(path):
    output = subprocess.run([sys.executable, __file__, path.stem], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, errors="replace").stdout
    counts = re.search(r"(\d+) passed, (\d+) failed, (\d+) skipped\n\Z", output)
    print(output[:counts.start()] if counts else f"{output}\n{path.stem} crashed", flush=True)
    return tuple(map(int, counts.groups())) if counts else (0, 1, 0)


def run_all():
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return map(sum, zip(*pool.map(run_module, sorted(Path(__file__).parent.glob("test_*.py")))))


passed, failed, skipped = run_here(sys.argv[1:]) if sys.argv[1:] else run_all()
print(f"{passed} passed, {failed} failed, {skipped} skipped")
sys.exit(failed > 0)
