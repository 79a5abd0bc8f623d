"""A seeded trace in which a table's k-th row is looked up with weight 1 / k^exponent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from simlib.embedding.batches import Batch, first_rows
from simlib.spec.arrays import Floats, Ints


def power_law_batches(
    table_sizes: Sequence[int], exponent: float, batch_size: int, seed: int
) -> Iterator[Batch]:
    """Yield batches without end. Each example looks up one row of every table, independently."""
    random, tables = np.random.default_rng(seed), len(table_sizes)
    sizes, firsts = np.tile(table_sizes, batch_size), np.tile(first_rows(tables), batch_size)
    offsets = np.arange(batch_size + 1) * tables
    while True:
        yield Batch(offsets, firsts + _ranks(random, sizes, exponent) - 1)


def _ranks(random: np.random.Generator, sizes: Ints, exponent: float) -> Ints:
    """Draw a rank from 1 to each size, exactly, and with no array as long as a table.

    This is rejection-inversion (Hörmann and Derflinger, 1996): invert the integral of x^-exponent, and keep
    the draws that fall within a rank's own weight of the end of its interval.
    """
    power = 1 - exponent

    def integral(x: ArrayLike) -> Floats:
        log: Floats = np.log(x)
        return np.expm1(power * log) / power if power else log

    ranks, left = np.empty_like(sizes), np.arange(len(sizes))
    while len(left):
        areas = random.uniform(integral(1.5) - 1, integral(sizes[left] + 0.5))
        drawn = np.exp(np.log1p(power * areas) / power if power else areas).round().clip(1, sizes[left])
        ranks[left] = drawn
        left = left[areas < integral(drawn + 0.5) - drawn**-exponent]
    return ranks
