"""Which experts get the redundant slots."""

import numpy as np

from simlib.spec.arrays import Floats, Ints


def greedy_copies(loads: Floats, redundant: int, most: int | None = None) -> tuple[Ints, Ints]:
    """Give each redundant slot to the expert with the heaviest copies, the first among equals.

    This is DeepSeek's rule, and it minimises the heaviest copy. It divides in the precision of the loads.
    Returns each row's counts of copies, none above ``most``, and the experts in the order chosen.
    """
    rows, experts = loads.shape
    flat, per_copy, counts = loads.ravel(), loads.copy(), np.ones(loads.size, loads.dtype)
    starts = experts * np.arange(rows)
    chosen = np.empty((redundant, rows), np.int64)
    for slot in range(redundant):
        cells = starts + per_copy.argmax(axis=1, out=chosen[slot])
        counts[cells] = raised = counts[cells] + 1
        per_copy.put(cells, np.where(raised == most, -1, flat[cells] / raised))
    return counts.astype(np.int64).reshape(rows, experts), chosen.T
