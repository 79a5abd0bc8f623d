"""Time untracked grids of 500 and 10,000 layouts, from the command line, and how soon each shows progress.

Usage: python benchmarks/grid_speed.py
"""

import resource
import subprocess
import sys
import tempfile
import time

KNOBS = [
    "parallelism.zero=0,1,2,3",
    *(f"parallelism.{knob}=1,2,4,8,16" for knob in ("tp", "pp", "micro_batch")),
]
GRIDS = {
    500: ["devices=64", *KNOBS],
    10_000: ["devices=64,128,256,512,1024", "train.seq_len=1024,2048,4096,8192", *KNOBS],
}


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(words: list[str]) -> tuple[float, float]:
    """Return the seconds until the first line of progress, and the CPU seconds in all."""
    command = [sys.executable, "-m", "sweep", "simulate", "-m", *words, "tracking=none", "format=json"]
    start_s, before_s = time.monotonic(), children_cpu_s()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as grid,
    ):
        grid.stderr.readline()
        first_s = time.monotonic() - start_s
        grid.stderr.read()
    assert grid.returncode == 0
    return first_s, children_cpu_s() - before_s


def main() -> None:
    run(["devices=64", "parallelism.pp=1,2"])  # compiles the loops, if nothing has yet
    cpu_s = {}
    for points, words in GRIDS.items():
        first_s, cpu_s[points] = run(words)
        print(f"{points} points: progress after {first_s:.1f} s, {cpu_s[points]:.1f} CPU s", flush=True)
    print(f"Twenty times the points take {cpu_s[10_000] / cpu_s[500]:.1f} times as long")


if __name__ == "__main__":
    main()
