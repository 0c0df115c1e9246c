"""memory_bound, verdicts, iterations and FLOPs on loops whose behaviour is known.

The reference for memory_bound is an experiment: 1 - time per iteration in L1 / on large data.
The whole matrix takes about 8 minutes. KERNELS=chase,triad and BUILDS=gcc-O2 pick a part of it,
METHOD=timer another method, and KEEP=FOLDER keeps the profiles.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from harness import SCRATCH, build
from kernels import SMALL, Run, large_size, run_kernel

SECONDS = 3
MEMORY_TOLERANCE = 0.15
COUNT_TOLERANCE = 0.10
LATENCY, BANDWIDTH, CHAIN = "memory-latency", "memory-bandwidth", "dependency-chain"

BUILDS = {
    "gcc-O2": ("gcc", "-O2"),
    "gcc-O3": ("gcc", "-O3", "-march=native"),
    "clang-O2": ("clang", "-O2"),
    "clang-O3": ("clang", "-O3", "-march=native"),
}


@dataclass
class Kernel:
    far: str  # the verdict when it waits for memory
    near: tuple[str, ...]  # when it does not; there are two where it depends on the compiler
    flops: int = 0  # per iteration
    counted: bool = True  # whether the source gives the iterations of its hottest loop


KERNELS = {
    "chase": Kernel(LATENCY, (CHAIN,)),
    "gather": Kernel(LATENCY, ("efficient",)),
    "hash_probe": Kernel(LATENCY, ("branches",), counted=False),
    "binary_search": Kernel(LATENCY, ("branches", CHAIN)),
    "histogram": Kernel(LATENCY, ("efficient",)),
    "column_walk": Kernel(LATENCY, ("efficient",)),
    "matrix_product": Kernel(LATENCY, (CHAIN, "efficient"), flops=2),
    "line_sum": Kernel(BANDWIDTH, ("efficient", CHAIN)),
    "triad": Kernel(BANDWIDTH, ("efficient",), flops=2),
    "stencil": Kernel(BANDWIDTH, ("efficient",), flops=3),
    "float_sum": Kernel(BANDWIDTH, (CHAIN,), flops=1),
    "byte_hash": Kernel(BANDWIDTH, (CHAIN,)),
    "scramble": Kernel(BANDWIDTH, ("efficient",)),
    "divide": Kernel(BANDWIDTH, ("divider",)),
    "coin_toss": Kernel(BANDWIDTH, ("branches",)),
    "locked_add": Kernel(BANDWIDTH, ("atomic",)),
}


def chosen(variable: str, names: dict) -> list[str]:
    return os.environ[variable].split(",") if os.environ.get(variable) else list(names)


def right_verdicts(kernel: Kernel, reference: float) -> tuple[str | None, ...]:
    """Where a right memory_bound could lie on either side of a half, no one cause prevails."""
    if abs(reference - 0.5) < MEMORY_TOLERANCE:
        return (kernel.far, *kernel.near, None)
    return (kernel.far,) if reference > 0.5 else kernel.near


def count_errors(run: Run, name: str) -> dict[str, float | None]:
    """Compilers split a loop into a vector part and a remainder, so all innermost ones count."""
    kernel = KERNELS[name]
    loops = run.rows("loop", name)
    inner = [loop for loop in loops if loop["elements_per_iteration"] and loop["iterations"]]
    errors = {}
    if kernel.counted:
        total = sum(loop["iterations"] * loop["elements_per_iteration"] for loop in inner)
        errors["iterations"] = total / run.iterations - 1 if total else None
    if kernel.flops:
        total = sum(loop["flops"] or 0 for loop in loops if loop["depth"] == 0)
        errors["FLOPs"] = total / (kernel.flops * run.iterations) - 1 if total else None
    return errors


def percent(value: float | None, sign: str = "") -> str:
    return "unknown" if value is None else f"{value:{sign}.0%}"


def judge(run: Run, name: str, reference: float) -> tuple[list[str], dict[str, bool]]:
    row = run.rows("function", name)[0]
    measured, errors = row["memory_bound"], count_errors(run, name)
    met = {
        "memory_bound": measured is not None and abs(measured - reference) <= MEMORY_TOLERANCE,
        "verdict": row["verdict"] in right_verdicts(KERNELS[name], reference),
        **{what: error is not None and abs(error) <= COUNT_TOLERANCE
           for what, error in errors.items()},
    }
    missed = ", ".join(what for what in met if not met[what])
    return [percent(measured), percent(reference), row["verdict"] or "none",
            *(percent(errors[what], "+") if what in errors else ""
              for what in ("iterations", "FLOPs")),
            f"missed: {missed}" if missed else "met"], met


def main() -> None:
    folder = Path(os.environ.get("KEEP", SCRATCH))
    options = ("--method", os.environ.get("METHOD", "auto"))
    print(f"Kernels on {SMALL >> 10} KiB and {large_size() >> 20} MiB, {SECONDS} s each. Targets: "
          "memory_bound within 15 points, the right verdict, counts within 10%.\n")
    print("| Kernel | Build | Data | memory_bound | Reference | Verdict | Error in iterations "
          "| Error in FLOPs | Result |\n" + "|---" * 9 + "|")
    results = []
    for name in chosen("KERNELS", KERNELS):
        for build_name in chosen("BUILDS", BUILDS):
            compiler, *flags = BUILDS[build_name]
            program = build("kernels.c", *flags, compiler=compiler)
            runs = {data: run_kernel(folder / f"{name}-{build_name}-{data}.db", program, name,
                                     size, SECONDS, *options)
                    for data, size in (("L1", SMALL), ("large", large_size()))}
            for data, run in runs.items():
                cells, met = judge(run, name, max(1 - runs["L1"].ns / run.ns, 0))
                results.append(met)
                print("|", " | ".join([name, build_name, data, *cells]), "|", flush=True)
    print("\n| Target | Met |\n|---|---|")
    for what in ("memory_bound", "verdict", "iterations", "FLOPs"):
        tried = [met[what] for met in results if what in met]
        print(f"| {what} | {sum(tried)} of {len(tried)} |")


if __name__ == "__main__":
    main()
