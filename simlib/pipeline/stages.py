"""How a model's layers are shared out among the virtual stages."""

from functools import lru_cache
from heapq import heappush, heapreplace


@lru_cache(maxsize=4096)
def even_counts(layers: int, virtual_stages: int) -> tuple[int, ...]:
    """Return the number of layers in each virtual stage, as nearly equal as they can be.

    Extra layers go to the middle, since the two ends also hold the embedding and the head.

    >>> even_counts(layers=10, virtual_stages=4)
    (2, 3, 3, 2)
    """
    share, extra = divmod(layers, virtual_stages)
    before = (virtual_stages - extra) // 2
    return (share,) * before + (share + 1,) * extra + (share,) * (virtual_stages - extra - before)


@lru_cache(maxsize=16384)
def balanced_counts(layers: int, stage_of: tuple[int, ...], first: float, last: float) -> tuple[int, ...]:
    """Return the number of layers in each virtual stage that levels the stages' work.

    ``stage_of`` gives the stage of each virtual stage. The embedding weighs as much as ``first`` layers, and
    the head as much as ``last``. Every virtual stage but the two ends gets one layer. Each further layer goes
    to the lightest virtual stage of the lightest stage, and on a tie to the later one, which holds fewer
    micro-batches in flight.

    >>> balanced_counts(layers=12, stage_of=(0, 1, 2), first=0.1, last=2.6)
    (5, 5, 2)
    """
    counts = [0, *[1] * (len(stage_of) - 2), 0] if len(stage_of) > 1 else [0]
    loads = [float(count) for count in counts]
    loads[0] += first
    loads[-1] += last
    heap_of_stage: dict[int, list[tuple[float, int]]] = {}
    for virtual_stage, stage in enumerate(stage_of):
        heappush(heap_of_stage.setdefault(stage, []), (loads[virtual_stage], -virtual_stage))
    stages = sorted((sum(load for load, _ in heap), -stage) for stage, heap in heap_of_stage.items())
    for _ in range(layers - sum(counts)):
        stage_load, stage = stages[0]
        own_load, virtual_stage = heap_of_stage[-stage][0]
        counts[-virtual_stage] += 1
        heapreplace(stages, (stage_load + 1, stage))
        heapreplace(heap_of_stage[-stage], (own_load + 1, virtual_stage))
    return tuple(counts)
