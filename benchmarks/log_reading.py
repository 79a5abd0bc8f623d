"""Read a made-up DeepSpeed log beside one plain regular-expression pass, and compare two lengths' memory.

usage: python benchmarks/log_reading.py [FOLDER [LINES]]
The logs are written to FOLDER, by default a temporary one. The longer takes 1.8 GB unless LINES is lowered.
"""

import random
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target

STEP = [("reduce", f"{20 + layer % 4}.32 MB") for layer in range(19)]
STEP += [("all_reduce", "1.0 B"), ("all_reduce", "4.0 B"), ("all_gather_into_tensor", "25.5 MB")]
STEPS_PER_CHUNK = 1000
PLAIN = re.compile(r"comm op: (\w+) \| time \(ms\): ([\d.]+) \| msg size: ([\d.]+ ?\w+)")


def write_log(path: Path, lines: int) -> int:
    """Write about so many lines, and return how many are calls. Every thousand steps have the same times."""
    rng, chunk, now_ms = random.Random(0), [], 0.0
    for _ in range(STEPS_PER_CHUNK):
        for op, size in STEP:
            time_ms = rng.lognormvariate(0.5, 0.3)
            now_ms += time_ms + 2
            prefix = (
                f"[2025-01-01 10:{now_ms // 60000:02.0f}:{now_ms // 1000 % 60:02.0f},{int(now_ms) % 1000:03}]"
                " [INFO] [logging.py:107:log_dist] [Rank 0]"
            )
            rates = f"algbw (Gbps): {160 / time_ms:.2f} | busbw (Gbps): {150 / time_ms:.2f}"
            chunk.append(f"{prefix} comm op: {op} | time (ms): {time_ms:.2f} | msg size: {size} | {rates}\n")
        chunk.append(f"{prefix} time (ms) | fwd: 20.00 | bwd: 60.00 | step: 3.00\n")
    repeats, text = -(-lines // len(chunk)), "".join(chunk)
    with path.open("w") as file:
        file.writelines(text for _ in range(repeats))
    return repeats * STEPS_PER_CHUNK * len(STEP)


def plain_pass(path: Path) -> int:
    with path.open() as file:
        return sum(1 for line in file if PLAIN.search(line))


def read(path: Path) -> int:
    trace = format_of(path).read(path, Target())
    assert trace.log
    return trace.log.counts().total()


def peak_mib(path: Path) -> tuple[int, float]:
    return read(path), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cpu_s(work: Callable[[Path], int], path: Path, calls: int) -> float:
    start_s = time.process_time()
    assert work(path) == calls
    return time.process_time() - start_s


def main(folder: str | None = None, lines: str = "1000000") -> None:
    with TemporaryDirectory(dir=folder) as scratch:
        path, peaks = Path(scratch, "train.log"), []
        calls = write_log(path, int(lines))
        rounds = [(cpu_s(plain_pass, path, calls), cpu_s(read, path, calls)) for _ in range(3)]
        plain_s, ours_s = map(min, zip(*rounds, strict=True))
        print(f"{calls:,} calls: plain {plain_s:.2f} s, reader {ours_s:.2f} s, ratio {ours_s / plain_s:.2f}")
        for length in (int(lines), 10 * int(lines)):
            calls = write_log(path, length)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                found, peak = fresh.submit(peak_mib, path).result()
            assert found == calls
            peaks.append(peak)
            print(f"{calls:,} calls: peak resident memory {peak:.0f} MiB")
        print(f"memory ratio {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
