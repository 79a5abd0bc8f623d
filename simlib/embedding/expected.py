"""The lookahead cache's counters in expectation, when each table's rows are drawn from a power law."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Floats

RANK_BINS = 200


class ExpectedRows(NamedTuple):
    """Rows in one batch, in the steady state."""

    distinct: float
    prefetch: float
    sync_now: float
    sync_later: float
    """Less those that one trainer alone needs, once."""
    resident: float


@lru_cache(maxsize=1024)
def expected_rows(table_sizes: tuple[int, ...], exponent: float, batch: int, lookahead: int) -> ExpectedRows:
    """A row with weight ``1 / rank**exponent`` is in each batch with some chance p, whatever came before.

    It is a hit if it was in one of the ``lookahead - 1`` batches before. It stays in the cache across a gap
    between two uses that is shorter than ``lookahead``.
    """
    rows, share = _bins(table_sizes, exponent)
    absent = (1 - share) ** batch
    present, once = 1 - absent, batch * share * (1 - share) ** (batch - 1)
    idle = lookahead - 1
    # The sum over gaps g < lookahead of (g - 1)·p²·(1 - p)^(g - 1), in closed form.
    held = absent * (1 - absent ** max(idle - 1, 0) * (1 + max(idle - 1, 0) * present))
    return ExpectedRows(
        distinct=float(rows @ present),
        prefetch=float(rows @ (present * absent**idle)),
        sync_now=float(rows @ present**2),
        sync_later=float(rows @ (present * absent - once * absent ** max(idle, 1))),
        resident=float(rows @ (present + held)),
    )


@lru_cache(maxsize=16)
def _bins(table_sizes: tuple[int, ...], exponent: float) -> Floats:
    """Return (rows, each one's share of its table's lookups), for runs of ranks that widen geometrically."""
    bins = []
    for size in table_sizes:
        edges = np.unique(np.geomspace(1, size + 1, RANK_BINS).round())
        rows, weights = np.diff(edges), np.sqrt(edges[:-1] * (edges[1:] - 1)) ** -exponent
        bins.append(np.array([rows, weights / (rows @ weights)]))
    return np.concatenate(bins, axis=1)
