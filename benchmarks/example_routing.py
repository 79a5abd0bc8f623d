"""Rows fetched under optimized routing beside contiguous slices, and the CPU time of routing.

Usage: python benchmarks/example_routing.py INDEXED_CRITEO_CSV

The file has a header, and ends each line with 26 indices. It needs 16,384 lines.
"""

import sys
from time import process_time

import numpy as np

from simlib.embedding.routing import Router
from simlib.spec.arrays import Ints

TABLES = 26
# (batch size, trainers, batches, lookahead). Caches are warm from a lookahead of 2.
CASES = [(256, trainers, *run) for run in ((10, 1), (20, 10)) for trainers in (2, 4, 8)]
CASES += [(2048, 8, 9, 1), (2048, 8, 9, 4), (16384, 8, 1, 1)]


def run(router: Router, batches: Ints) -> tuple[int, int, float]:
    """Return the rows fetched, those of each batch's busiest trainer, and the CPU seconds for a batch."""
    offsets, start_s = np.arange(batches.shape[1] + 1) * TABLES, process_time()
    routed = [router.route(offsets, batch.ravel()) for batch in batches]
    time_s = (process_time() - start_s) / len(batches)
    return sum(one.fetched for one in routed), sum(one.busiest for one in routed), time_s


def main() -> None:
    indices = np.loadtxt(sys.argv[1], np.int64, delimiter=",", skiprows=1, usecols=range(-TABLES, 0))
    keys = indices * TABLES + np.arange(TABLES)
    run(Router(2, "optimized"), keys[None, :16])  # Compiles.
    print("batch trainers batches lookahead  floor contiguous optimized saved duplicates busiest     ms")
    for size, trainers, count, lookahead in CASES:
        batches = keys[: size * count].reshape(-1, size, TABLES)
        floor = run(Router(1, "contiguous", lookahead, warm=True), batches)[0]
        plain, plain_busiest, _ = run(Router(trainers, "contiguous", lookahead, warm=True), batches)
        fetched, busiest, time_s = run(Router(trainers, "optimized", lookahead, warm=True), batches)
        print(
            f"{size:5} {trainers:8} {len(batches):7} {lookahead:9} {floor:6} {plain:10} {fetched:9}"
            f" {1 - fetched / plain:5.1%} {(plain - fetched) / (plain - floor):10.1%}"
            f" {busiest / plain_busiest - 1:+7.1%} {time_s * 1e3:6.0f}"
        )


if __name__ == "__main__":
    main()
