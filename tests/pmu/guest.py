"""Boots Debian's arm64 kernel in QEMU, runs shell scripts there, and returns what they printed.

QEMU counts instructions and derives the guest's clock from them, so the host's load changes
nothing. The guest has one CPU, because with more the emulated counters mix their work.
"""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("PMU_BUILD", HERE.parents[1] / "build/pmu")).resolve()
SYSROOT = BUILD / "sysroot"

CYCLES_PER_INSTRUCTION = 4
GHZ = 1
GUESTS = 2
HANG_SECONDS = 900
DISK_BYTES = 64 << 20


def in_sysroot(*patterns: str) -> Path:
    return next(path for pattern in patterns for path in SYSROOT.glob(pattern) if path.is_file())


def copy_libraries(program: Path, folder: Path) -> None:
    dynamic = subprocess.check_output(["aarch64-linux-gnu-readelf", "-d", program], text=True)
    for name in re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic):
        if not (folder / name).exists():
            shutil.copy(in_sysroot(f"lib/*/{name}", f"usr/lib/*/{name}"), folder / name)
            copy_libraries(folder / name, folder)


def pack(jobs: dict[str, str], root: Path, archive: Path) -> None:
    for name in "bin", "lib", "usr/bin", "programs", "jobs":
        (root / name).mkdir(parents=True)
    shutil.copy(HERE / "init.sh", root / "init")
    shutil.copy(in_sysroot("bin/busybox", "usr/bin/busybox"), root / "bin")
    own = [BUILD / source.stem for source in HERE.glob("*.c")]
    for program in [BUILD / "arm64/ipcprof", SYSROOT / "usr/bin/perf", *own]:
        shutil.copy(program, root / "programs")
        copy_libraries(program, root / "lib")
    for name, script in jobs.items():
        (root / "jobs" / name).write_text(script)
    for path in [root, *root.rglob("*")]:
        path.chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    subprocess.run(["cpio", "--create", "--quiet", "--format=newc", "--owner=0:0", "-O", archive],
                   input=names, text=True, cwd=root, check=True)


def boot(archive: Path, disk: Path) -> str:
    """Returns what the guest wrote to its console."""
    shift = CYCLES_PER_INSTRUCTION.bit_length() - 1
    return subprocess.run(
        ["qemu-system-aarch64", "-nodefaults", "-no-reboot", "-display", "none",
         "-M", "virt", "-cpu", "neoverse-n1", "-m", "768",
         "-icount", f"shift={shift},sleep=off", "-rtc", "clock=vm", "-seed", "1",
         "-kernel", SYSROOT / "kernel", "-initrd", archive,
         "-append", "quiet console=ttyAMA0 panic=-1 cryptomgr.notests norandmaps",
         "-serial", "stdio", "-blockdev", f"driver=file,node-name=disk,filename={disk}",
         "-device", "nvme,drive=disk,serial=0"],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace",
        timeout=HANG_SECONDS, check=True).stdout


def run_in_one_guest(jobs: dict[str, str]) -> dict[str, subprocess.CompletedProcess]:
    with tempfile.TemporaryDirectory(prefix="ipcprof-guest-") as name:
        folder = Path(name)
        pack(jobs, folder / "root", folder / "initrd")
        with open(folder / "disk", "wb") as disk:
            disk.truncate(DISK_BYTES)
        console = boot(folder / "initrd", folder / "disk")
        with tarfile.open(folder / "disk") as results:
            files = {Path(entry.name).name: results.extractfile(entry).read().decode()
                     for entry in results if entry.isfile()}
    if not files:
        raise RuntimeError(f"the guest left no results; its console:\n{console}")
    return {job: subprocess.CompletedProcess(script, int(files[f"{job}.status"]),
                                             files[f"{job}.out"], files[f"{job}.err"])
            for job, script in jobs.items()}


def run(jobs: dict[str, str]) -> dict[str, subprocess.CompletedProcess]:
    """Runs each script as root under `sh -e`, at kernel.perf_event_paranoid 2."""
    shares = [dict(list(jobs.items())[first::GUESTS]) for first in range(GUESTS)]
    with ThreadPoolExecutor(GUESTS) as pool:
        return dict(ChainMap(*pool.map(run_in_one_guest, shares)))
