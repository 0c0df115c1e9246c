"""`ipcprof demo`. What the pairs measure depends on the machine; what is said must follow from it."""

import re

import harness
from harness import ipcprof, needs_x86, statistical

PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def number(text):
    digits, prefix = re.fullmatch(r"~?([\d.]+)([kMGT]?)", text).groups()
    return float(digits) * PREFIXES[prefix]


class Demo(harness.TestCase):
    def lesson(self, name):
        """Each side's IPS, CPI and work per second, and the sentences below them."""
        lines = ipcprof("demo", name).stdout.splitlines()
        sides = [[number(line.split()[column]) for column in (-6, -5, -2)] for line in lines[2:4]]
        return *sides, " ".join(" ".join(lines[4:]).split())

    @needs_x86
    @statistical
    def test_the_sentence_follows_the_figures(self):
        (ips, cpi, work), (eight_ips, eight_cpi, eight_work), text = self.lesson("accumulators")
        self.assertLess(eight_cpi, cpi)
        said = re.search(r"does ([\d.]+) times the work per second, at ([\d.]+) times the IPS", text)
        self.assertWithin(float(said[1]), eight_work / work, 0.02)
        self.assertWithin(float(said[2]), eight_ips / ips, 0.02)

    @needs_x86
    @statistical
    def test_a_spin_wait_has_the_top_ips_and_no_work(self):
        (ips, _, work), (spin_ips, _, spin_work), text = self.lesson("spin")
        self.assertGreater(spin_ips, ips)
        self.assertGreater(work, 0)
        self.assertEqual(spin_work, 0)
        self.assertIn("achieves nothing", text)

    def test_an_unknown_name_lists_the_known(self):
        self.assertIn("accumulators", ipcprof("demo", "accu", status=2).stderr)
