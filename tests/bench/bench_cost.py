"""What profiling costs the target and the machine, and how that grows."""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import IPCPROF, ROOT, SCRATCH, build, profile, report, row, show, wait_for

PYTHON = "/usr/bin/python3"
ROUNDS = int(os.environ.get("ROUNDS", 11))
SERVER_SECONDS = float(os.environ.get("SERVER_SECONDS", 10))
SAVED = SCRATCH / "cost.db"
RECORD = [IPCPROF, "record", "-o", SAVED]
PERF = ["perf", "record", "-q", "-N", "-o", SCRATCH / "perf.data"]
SLOW_PERF = [*PERF, "-F", "997"]
CPUS = sorted(os.sched_getaffinity(0))
ONE_CPU = ["taskset", "-c", str(CPUS[-1])]
OTHER_CPU = ["taskset", "-c", str(CPUS[0])]
TWO_CPUS = ["taskset", "-c", ",".join(map(str, CPUS[-2:]))]

ENDLESS = """
table = {}
for i in range(10**12):
    table[i & 0xfff] = table.get((i * 7) & 0xfff, 0) + 1 & 0xffff
"""
THREADS = """
import hashlib, sys, threading, time
def work():
    while True:
        hashlib.sha256(bytes(100_000)).digest()
        time.sleep(0.05)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=work).start()
"""


def medians(rounds):
    """For each way but the first, its median change from the first of the same round."""
    return [statistics.median(runs[way] / runs[0] - 1 for runs in rounds)
            for way in range(1, len(rounds[0]))]


def show_loss(work, losses, part, part_name):
    ours, perfs, slow_perfs = losses
    show(work, f"{ours:.1%}", f"perf record: {perfs:.1%}; at our rate: {slow_perfs:.1%}",
         f"{part_name} of perf's, or 2%", ours <= max(part * perfs, 0.02))


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def redis():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with running(*ONE_CPU, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir",
                 SCRATCH) as process:
        wait_for(listening, "redis-server")
        yield process.pid, port


def load(port, clients, requests, profiler=(), cpu=OTHER_CPU):
    """Requests a second, and the 99th percentile of their latency in ms."""
    with running(*profiler) if profiler else contextlib.nullcontext():
        lines = subprocess.check_output(
            [*cpu, "redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "-c", str(clients), "-t", "get",
             "-n", str(requests), "--csv"], text=True).replace('"', "").splitlines()
    figures = dict(zip(lines[0].split(","), lines[1].split(",")))
    return float(figures["rps"]), float(figures["p99_latency_ms"])


def server(clients=50, cpu=OTHER_CPU):
    """The profiler attaches as the load starts, so its own start counts too."""
    if not shutil.which("redis-server"):
        return
    with redis() as (pid, port):
        requests = int(SERVER_SECONDS * load(port, clients, 500 * clients + 5000, cpu=cpu)[0])
        ways = [(), *([*way, "-p", pid] for way in (RECORD, PERF, SLOW_PERF))]
        rounds = [[load(port, clients, requests, way, cpu) for way in ways] for _ in range(ROUNDS)]
    name = f"redis, {clients} {'clients' if clients > 1 else 'client'}"
    name += " on its CPU" if cpu is ONE_CPU else ""
    changes = medians([[rate for rate, _ in runs] for runs in rounds])
    show_loss(f"{name}: throughput lost", [-change for change in changes], 1 / 4, "a quarter")
    ours, perfs = (statistics.median(runs[way][1] - runs[0][1] for runs in rounds) for way in (1, 2))
    show(f"{name}: 99th percentile of latency", f"{ours:+.2f} ms", f"perf record: {perfs:+.2f} ms",
         "at most 1 ms more", ours <= 1)


def server_with_one_client():
    server(clients=1)


def switching_server():
    """The two take turns on one CPU, with two context switches for each request."""
    server(clients=1, cpu=ONE_CPU)


def bursts():
    """What the samples say of a thread that is sampled in bursts, against its own clock."""
    for extra in (), ("computing",):
        done = subprocess.run([*RECORD, "--no-children", "--", build("switching.c"),
                               str(SERVER_SECONDS / 2), *extra], capture_output=True, check=True)
        serving, server_cpu, computing = map(float, done.stdout.split())
        table = report(SAVED)
        pairs = [("serve()", row(table, function="serve"), serving),
                 ("all threads", table["total"], server_cpu + computing)]
        if extra:
            pairs.append(("compute()", row(table, function="compute"), computing))
        for name, found, seconds in pairs:
            error = found["cpu_seconds"] / seconds - 1
            show(f"A switching thread{' beside a computing one' if extra else ''}: time in {name}",
                 f"{error:+.1%}", f"its own clock: {seconds:.2f} s", "within 10%", abs(error) <= 0.1)


def time_job(prefix):
    """Its wall time, and that over the time which it would have taken undisturbed."""
    done = subprocess.run([*prefix, build("steady_job.c")], capture_output=True, check=True)
    wall, undisturbed = map(float, done.stdout.split())
    return wall, wall / undisturbed


def slowdown():
    """The profilers take turns, and each run is set against the bare run of its round."""
    prefixes = [[], *([*way, "--"] for way in (RECORD, PERF, SLOW_PERF))]
    rounds = [list(map(time_job, prefixes)) for _ in range(ROUNDS)]
    for figure, name in enumerate(["by wall time", "by the time lost to interruptions"]):
        show_loss(f"Slowdown of a {rounds[0][0][0]:.0f} s loop, {name}",
                  medians([[run[figure] for run in runs] for runs in rounds]), 1 / 2, "half")


def stacks():
    """What taking stacks by default adds to a recording without them. Replay would only add noise."""
    ways = [[*RECORD, "--method", "timer", *option] for option in (["--no-stacks"], [])]
    (loss,) = medians([[time_job([*way, "--"])[1] for way in ways] for _ in range(ROUNDS)])
    show("Stacks by default: a loop's time lost to interruptions", f"{loss:+.1%}", "`--no-stacks`",
         "under 1%", loss < 0.01)
    if not shutil.which("redis-server"):
        return
    with redis() as (pid, port):
        requests = int(SERVER_SECONDS * load(port, 50, 30000)[0])
        (change,) = medians([[load(port, 50, requests, [*way, "-p", pid])[0] for way in ways]
                             for _ in range(ROUNDS)])
    show("Stacks by default: throughput of redis, 50 clients", f"{change:+.1%}", "`--no-stacks`",
         "within 2%", change > -0.02)


def timed_make():
    """Compiles the program's lowest layers, and prints how long that took."""
    sources = sorted([*ROOT.glob("base/*.c"), *ROOT.glob("symbolize/elf/*.c")])
    flags = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True).strip()
    rules = SCRATCH / "compile.mk"
    rules.write_text(f"all: {' '.join(map(str, sources))}\n%.c: FORCE\n"
                     f"\t@/usr/bin/gcc -O2 -D_GNU_SOURCE -I{ROOT} {flags} -S $@ -o /dev/null\nFORCE:\n")
    return ["bash", "-c", f"TIMEFORMAT=%R; {{ time MAKEFLAGS= make -rBj2 -f {rules}; }} 2>&1"]


def no_idle_cpu():
    """Replay's part of the slowdown is what it adds to that of the timer method."""
    crowding = build("crowding_jobs.c", "-fopenmp")
    jobs = {"make -j2": (TWO_CPUS, timed_make()),
            "an OpenMP stencil on 2 threads": (TWO_CPUS, [crowding, "stencil", "2", "40000"]),
            "2 threads with false sharing": (TWO_CPUS, [crowding, "false-sharing", "2", "40000"]),
            "a loop confined to one CPU": (ONE_CPU, [build("steady_job.c")])}
    ways = [[], *([*way, "--"] for way in (RECORD, PERF, SLOW_PERF, [*RECORD, "--method", "timer"]))]
    for name, (cpus, job) in jobs.items():
        rounds = [[float(subprocess.run([*cpus, *way, *job], capture_output=True, check=True)
                         .stdout.split()[0]) for way in ways] for _ in range(ROUNDS)]
        *losses, timer = medians(rounds)
        show_loss(f"No idle CPU, slowdown of {name}", losses, 1 / 2, "half")
        (added,) = medians([[runs[-1], runs[1]] for runs in rounds])
        show(f"No idle CPU, {name}", f"replay adds {added:+.1%}", f"the timer method: {timer:+.1%}",
             "within 2%", abs(added) <= 0.02)


def seconds_to_cpi(cpus):
    SAVED.unlink(missing_ok=True)
    with subprocess.Popen([*cpus, PYTHON, "-c", ENDLESS]) as target, subprocess.Popen(
            [*cpus, *RECORD, "-p", str(target.pid)], stderr=subprocess.DEVNULL) as profiler:
        start = time.monotonic()
        try:
            wait_for(lambda: time.sleep(0.5) or SAVED.exists() and report(SAVED)["total"]["cpi"],
                     "a CPI", seconds=300)
            return time.monotonic() - start
        finally:
            target.kill()
            profiler.wait()


def first_cpi():
    crowded, roomy = seconds_to_cpi(ONE_CPU), seconds_to_cpi(TWO_CPUS)
    show("Attach to python3 until a CPI is saved", f"{roomy:.1f} s", "", "within 3 s", roomy < 3)
    show("The same with no idle CPU", f"{crowded:.0f} s", "", "within 30 s", crowded < 30)


def family(pid):
    """A process and all its living descendants."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return [pid, *(member for task in Path(f"/proc/{pid}/task").iterdir()
                       for child in (task / "children").read_text().split() for member in family(child))]
    return []


def read_all(pid, name):
    for member in family(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield Path(f"/proc/{member}/{name}").read_text()


def cpu_seconds(pid):
    """Of a process and all its descendants, dead or alive."""
    ticks = sum(sum(map(int, text.rpartition(")")[2].split()[11:15])) for text in read_all(pid, "stat"))
    return ticks / os.sysconf("SC_CLK_TCK")


def resident_mb(pid):
    """Of a process and its descendants. A page that they share counts once."""
    return sum(int(line.split()[1]) for text in read_all(pid, "smaps_rollup")
               for line in text.splitlines() if line.startswith("Pss:")) * 1024 / 1e6


def long_run():
    with running(PYTHON, "-c", ENDLESS) as target, running(*RECORD, "-p", target.pid) as profiler:
        start, cpu, memory = time.monotonic(), {}, {}
        for second in range(1, 41):
            time.sleep(max(start + second - time.monotonic(), 0))
            cpu[second], memory[second] = cpu_seconds(profiler.pid), resident_mb(profiler.pid)
    first, later = cpu[10] / 10, (cpu[40] - cpu[10]) / 30
    show("Own CPU, recording python3, the first 10 s", f"{first:.0%} of a core", "", "under 30%",
         first < 0.3)
    show("The same, seconds 10 to 40", f"{later:.1%} of a core", "", "under 5%", later < 0.05)
    early, late = (max(memory[s] for s in range(end - 3, end + 1)) for end in (6, 40))
    show("Memory after 40 s", f"{late:.0f} MB", f"after 6 s: {early:.0f} MB", "within 25%",
         late <= 1.25 * early)


def large_heaps():
    for megabytes in 512, 2048:
        command = [build("replay_targets.c"), "histogram", "600", str(megabytes)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as target:
            target.stdout.readline()
            with running(*RECORD, "-d", 5, "-p", target.pid) as profiler:
                most = 0
                while profiler.poll() is None:
                    most = max(most, resident_mb(profiler.pid))
                    time.sleep(0.05)
            target.kill()
        show(f"Most memory, for a heap of {megabytes:,} MB that is written at random",
             f"{most:.0f} MB, with {'a' if report(SAVED)['total']['cpi'] else 'no'} CPI", "",
             "under 300 MB", most < 300)


def own_cpu(script, *arguments, frequency=997):
    with subprocess.Popen([PYTHON, "-c", script, *arguments]) as target:
        time.sleep(1)
        table = profile("--method", "timer", "-F", frequency, "-d", 3, "-p", target.pid)
        target.kill()
    return table["own_cpu_seconds"]


def growth(work, small, large):
    show(f"Own CPU in 3 s, {work}", f"{large:.2f} s", f"a tenth as many: {small:.2f} s",
         "at most 10 times", large <= 10 * small)


def growths():
    growth("10,000 samples a second", own_cpu(ENDLESS), own_cpu(ENDLESS, frequency=9970))
    growth("500 threads", own_cpu(THREADS, "50"), own_cpu(THREADS, "500"))


print("\n| Work | ipcprof | Reference | Target | |\n|---|---|---|---|---|")
for part in (server, server_with_one_client, switching_server, bursts, slowdown, stacks, no_idle_cpu,
             first_cpi, long_run, large_heaps, growths):
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        part()
