"""Runs the end-to-end tests: all of them, or the modules, classes or methods named."""

import sys
import unittest
from pathlib import Path

sys.dont_write_bytecode = True

loader = unittest.defaultTestLoader
names = sys.argv[1:]
suite = loader.loadTestsFromNames(names) if names else loader.discover(Path(__file__).parent)
result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)
failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
skipped = len(result.skipped)
print(f"{result.testsRun - len(failed) - skipped} passed, {len(failed)} failed, {skipped} skipped")
sys.exit(not result.wasSuccessful())
