"""A batch of examples, as the embedding rows that each looks up."""

from typing import NamedTuple

from simlib.spec.arrays import Ints

INDEX_BITS = 40
MAX_TABLES = 2**12
MAX_LOOKUPS = 2**25
"""In one batch."""
EMPTY_INDEX = 2**INDEX_BITS - 1
"""An empty category is one more value of its table. Every real index is below this."""


class Batch(NamedTuple):
    """Example i looks up ``rows[offsets[i]:offsets[i + 1]]``."""

    offsets: Ints
    rows: Ints


def first_rows(tables: int) -> range:
    """Return the key of each table's row 0. A row's key is that plus its index."""
    return range(0, tables << INDEX_BITS, 1 << INDEX_BITS)
