import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simlib.embedding.batches import EMPTY_INDEX, Batch, first_rows
from simlib.embedding.lookahead import LookaheadCache
from simlib.embedding.power_law import power_law_batches
from simlib.embedding.shares import Shares


def counted(batches, lookahead, longest=1):
    cache = LookaheadCache(lookahead, longest)
    return list(cache.count(np.array(batch, np.int64) for batch in batches)), cache


def row_by_row(batches, lookahead):
    """A cache that gives each row a time to live, and evicts it when that is up."""
    lives, counters = {}, []
    for step, batch in enumerate(batches):
        uses, window = Counter(batch), list(enumerate(map(set, batches[step : step + lookahead]), step))
        hits = sum(row in lives for row in uses)
        for row in uses:
            lives[row] = max(when for when, rows in window if row in rows)
        now = set(uses).intersection(batches[step + 1] if batches[step + 1 :] else [])
        evicted = {row for row, life in lives.items() if life == step}
        unique = sum(uses[row] == 1 for row in evicted - now)
        syncs = len(now), len(uses) - len(now), unique
        counters.append((len(batch), len(uses), len(uses) - hits, hits, *syncs, len(evicted), len(lives)))
        lives = {row: life for row, life in lives.items() if row not in evicted}
    return counters


def test_the_case_worked_by_hand():
    counters, _ = counted([[1, 2, 2], [2, 3, 4], [1, 4, 5], [3, 5, 1]], 3)
    assert [c[2:] for c in counters] == [
        # prefetch, hits, sync now, sync later, no sync, evict, resident
        (2, 0, 1, 1, 0, 0, 2),
        (2, 1, 1, 2, 1, 1, 4),
        (1, 2, 2, 1, 1, 1, 4),
        (0, 3, 0, 3, 3, 3, 3),
    ]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.integers(0, 12), max_size=6), min_size=1, max_size=20),
    st.integers(1, 8),
    st.integers(1, 8),
)
def test_counters_are_those_of_a_plain_cache_at_every_lookahead(batches, lookahead, longest):
    counters, cache = counted(batches, lookahead, longest)
    assert counters == row_by_row(batches, lookahead)
    for length in range(1, longest + 1):
        plain = np.array(row_by_row(batches, length))
        assert cache.hits_by_lookahead[length - 1] == plain[:, 3].sum()
        assert cache.peak_rows_by_lookahead[length - 1] == plain[:, -1].max()


def test_large_batches_keep_their_counts_while_old_rows_are_forgotten():
    batches = np.random.default_rng(0).integers(0, 30_000, (9, 5000)).tolist()
    assert counted(batches, 3)[0] == row_by_row(batches, 3)


def test_memory_does_not_follow_the_length_of_the_trace():
    def peak_bytes(batches):
        tracemalloc.start()
        trace = (np.arange(500) + 500 * step for step in range(batches))
        assert sum(c.prefetch for c in LookaheadCache(4).count(trace)) == 500 * batches
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1)  # compiles
    assert peak_bytes(500) < 1.2 * peak_bytes(50)


@pytest.mark.parametrize("exponent", [0, 0.7, 1, 1.1, 3])
def test_the_trace_follows_its_power_law_in_tables_of_any_size(exponent):
    sizes = [6, 1, EMPTY_INDEX]
    rows = next(power_law_batches(sizes, exponent, 40_000, seed=1)).rows
    assert np.array_equal(rows, next(power_law_batches(sizes, exponent, 40_000, seed=1)).rows)
    indices = rows.reshape(-1, 3) - first_rows(3)
    assert ((indices >= 0) & (indices < sizes)).all()
    weights = np.arange(1.0, 7) ** -exponent
    assert np.bincount(indices[:, 0]) / 40_000 == pytest.approx(weights / weights.sum(), abs=0.01)


def test_shares_count_a_row_that_only_another_trainer_needs_next():
    shares, offsets = Shares(2), np.array([0, 3, 5])
    assert shares.add(Batch(offsets, np.array([1, 1, 2, 2, 3])), np.array([0, 1])) == (2, 1)
    assert shares.add(Batch(offsets, np.array([1, 2, 4, 5, 5])), np.array([1, 0])) == (3, 0)
    assert (shares.rows.tolist(), shares.sync_now.tolist()) == ([3, 5], [2, 1])
    assert (shares.overlap().tolist(), shares.shared_sync_now) == ([[3, 1], [1, 5]], 1)
