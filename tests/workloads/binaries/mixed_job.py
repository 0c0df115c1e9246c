"""Spreads its time over much of the interpreter: mixed_job.py SECONDS"""

import json
import re
import sys
import time


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def step():
    words = [f"w{i * i % 997:x}-{i / 7:.2f}" for i in range(2000)]
    counts = {}
    for word in words:
        counts[word[:3]] = counts.get(word[:3], 0) + 1
    json.loads(json.dumps(sorted(counts.items(), key=lambda item: -item[1])))
    re.findall(r"w(\w+)-(\d+)", " ".join(words))
    return fibonacci(17) + len(set(words)) + sum(map(abs, range(-3000, 3000))) + 7**900 % 11


print("ready", flush=True)
while time.process_time() < float(sys.argv[1]):
    step()
