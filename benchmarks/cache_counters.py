"""The lookahead cache's counters beside NumPy table by table, as Bagpipe's simulator counts them.

Usage: python benchmarks/cache_counters.py [EXAMPLES_FILE TABLE_SIZES_FILE]

The file has one index for each table on every line. Without it, the seeded power-law trace is used.
"""

import sys
from itertools import islice
from pathlib import Path
from time import process_time

import numpy as np

from simlib.embedding.batches import first_rows
from simlib.embedding.lookahead import LookaheadCache
from simlib.embedding.power_law import power_law_batches
from simlib.formats.embedding.examples import ExampleReader, read_table_sizes
from simlib.formats.text import read_yaml

CASES = [(256, 10), (256, 200), (64, 200), (2048, 4)]
TRACE_EXAMPLES = 20_000
REPEATS = 5


def by_table(batches: list[np.ndarray], sizes: list[int], lookahead: int) -> list[tuple[int, ...]]:
    """Each batch is [example, table]. Every table has arrays of its rows' last known uses and lives."""
    latest, lives = ([np.zeros(size, np.int32) for size in sizes] for _ in range(2))
    counters, held, seen = [], 0, 0
    for step, batch in enumerate(batches, 1):
        while seen < min(step + lookahead - 1, len(batches)):
            for table, last_use in enumerate(latest):
                last_use[batches[seen][:, table]] = seen + 1
            seen += 1
        following = batches[step] if step < len(batches) else batch[:0]
        distinct = hits = now = unique = evict = 0
        for table, life in enumerate(lives):
            rows, counts = np.unique(batch[:, table], return_counts=True)
            is_now = np.isin(rows, following[:, table])
            hits += np.count_nonzero(life[rows] >= step)
            life[rows] = latest[table][rows]
            leaves = life[rows] == step
            distinct, now = distinct + len(rows), now + np.count_nonzero(is_now)
            unique += np.count_nonzero(leaves & ~is_now & (counts == 1))
            evict += np.count_nonzero(leaves)
        held += distinct - hits
        counters.append(
            (batch.size, distinct, distinct - hits, hits, now, distinct - now, unique, evict, held)
        )
        held -= evict
    return counters


def streamed(batches: list[np.ndarray], lookahead: int) -> list[tuple[int, ...]]:
    return list(LookaheadCache(lookahead).count(batches))


def timed(function, *arguments) -> tuple[list, float]:
    start_s = process_time()
    return function(*arguments), process_time() - start_s


def main(paths: list[Path]) -> None:
    model = read_yaml(Path(__file__).parent.parent / "conf/model/dlrm_kaggle.yaml")
    sizes = read_table_sizes(paths[1]) if paths else model["table_sizes"]
    print("| Batch | Lookahead | Ours, ms a batch | Table by table | Ratio |\n|---|---|---|---|---|")
    for size, lookahead in CASES:
        trace = islice(power_law_batches(sizes, model["exponent"], size, 0), TRACE_EXAMPLES // size)
        rows = [batch.rows for batch in (ExampleReader(paths[0], size, sizes) if paths else trace)]
        indices = [each.reshape(size, -1) - np.array(first_rows(len(sizes))) for each in rows]
        ours_s = peer_s = np.inf
        for _ in range(REPEATS):
            ours, our_time_s = timed(streamed, rows, lookahead)
            peer, peer_time_s = timed(by_table, indices, sizes, lookahead)
            assert ours == peer
            ours_s, peer_s = min(ours_s, our_time_s), min(peer_s, peer_time_s)
        ours_ms, peer_ms = (1000 * time_s / len(rows) for time_s in (ours_s, peer_s))
        print(f"| {size:,} | {lookahead} | {ours_ms:.3f} | {peer_ms:.2f} | {peer_s / ours_s:.1f} |")


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
