"""Each reader at its usual size, at ten times that, and past its limits, under caps on memory and time.

usage: python -m benchmarks.readers [PART_OF_A_NAME ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.readers import inputs, traces
from simlib import InputError

CASES = [*inputs.CASES, *traces.CASES]
CAP_BYTES, CAP_CPU_S = 4 * 2**30, 120


def read_under_caps(number: int, path: Path) -> tuple[str, str]:
    """Return the CPU time and peak memory of one read, and how it ended."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_CPU_S, CAP_CPU_S))
    start_s, ending = time.process_time(), "read"
    try:
        CASES[number].read(path)
    except InputError as error:
        ending = f"refused: {str(error).replace(f'{path.parent}/', '')}"
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return f"{time.process_time() - start_s:6.2f} s {peak_kib / 1024:5.0f} MiB", ending


def main(names: list[str]) -> int:
    faults = 0
    for number, case in enumerate(CASES):
        if names and not any(name in case.name for name in names):
            continue
        print(f"{case.name}: usually {case.usual}")
        files = [(f"× {n}", partial(lambda n, case, at: case.write(at, n), n, case), "read") for n in (1, 10)]
        for label, write, wanted in [*files, *(("past", write, "refused") for write in case.too_much)]:
            with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
                try:
                    cost, ending = process.submit(read_under_caps, number, write(Path(folder))).result()
                except (BrokenProcessPool, MemoryError):
                    cost, ending = "", "stopped by a cap"
            faults += not ending.startswith(wanted)
            print(f"  {label:<5}{cost}  {ending:.150}", flush=True)
    return bool(faults)


if __name__ == "__main__":
    from benchmarks.readers import __main__ as by_name  # a spawned process finds only a named module

    sys.exit(by_name.main(sys.argv[1:]))
