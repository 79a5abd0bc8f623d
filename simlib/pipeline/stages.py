"""How a model's blocks are shared out among the cells."""

from functools import lru_cache
from heapq import heappush, heapreplace


@lru_cache(maxsize=4096)
def even_counts(layers: int, cells: int) -> tuple[int, ...]:
    """Share the layers evenly. Extra ones go to the middle, since the ends hold the embedding and head.

    >>> even_counts(10, 4)
    (2, 3, 3, 2)
    """
    share, extra = divmod(layers, cells)
    before = (cells - extra) // 2
    return (share,) * before + (share + 1,) * extra + (share,) * (cells - extra - before)


@lru_cache(maxsize=16384)
def balanced_counts(layers: int, path: tuple[int, ...], first: float, last: float) -> tuple[int, ...]:
    """Level the stages' work, where the embedding and the head weigh ``first`` and ``last`` layers.

    ``path`` is each cell's stage. Every inner cell gets a layer, and each further one goes to the lightest
    cell of the lightest stage. Ties go to the later stage, which holds fewer micro-batches.

    >>> balanced_counts(12, (0, 1, 2), first=0.1, last=2.6)
    (5, 5, 2)
    """
    counts = [0, *[1] * (len(path) - 2), 0] if len(path) > 1 else [0]
    loads = [float(count) for count in counts]
    loads[0] += first
    loads[-1] += last
    cells_of: dict[int, list[tuple[float, int]]] = {}
    for cell, stage in enumerate(path):
        heappush(cells_of.setdefault(stage, []), (loads[cell], -cell))
    stages = sorted((sum(load for load, _ in cells), -stage) for stage, cells in cells_of.items())
    for _ in range(layers - sum(counts)):
        stage_load, stage = stages[0]
        cell_load, cell = cells_of[-stage][0]
        counts[-cell] += 1
        heapreplace(stages, (stage_load + 1, stage))
        heapreplace(cells_of[-stage], (cell_load + 1, cell))
    return tuple(counts)
