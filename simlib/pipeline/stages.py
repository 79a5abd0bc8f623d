"""How a model's layers are shared out among the virtual stages."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from heapq import heappush, heapreplace
from itertools import accumulate, pairwise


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


def levelled_counts(weights: Sequence[float], stage_of: tuple[int, ...]) -> tuple[int, ...]:
    """Return the number of layers in each virtual stage that levels the work of layers of unlike cost.

    ``weights`` has the embedding's, each layer's and the head's, where the mean layer weighs about 1. Each
    virtual stage is first cut nearest to the work that it would have among equal layers. Then cuts move, one
    layer at a time, while that lowers the sum of the stages' squared work. The result is not always the best.

    >>> levelled_counts([0, 2, 2, 0.5, 0.5, 0.5, 0.5, 0], stage_of=(0, 1, 2))
    (1, 1, 4)
    """
    first, *layers, last = weights
    before = [0.0, *accumulate(layers)]
    by_count = [0, *accumulate(balanced_counts(len(layers), stage_of, first, last))]
    by_work = list(by_count)
    for index in range(1, len(stage_of)):
        wanted = by_count[index] * before[-1] / len(layers)
        above = min(bisect_left(before, wanted), len(layers))
        nearest = above - (above > 0 and wanted - before[above - 1] < before[above] - wanted)
        # Only the two ends may have no layer.
        least, most = by_work[index - 1] + (index > 1), len(layers) - (len(stage_of) - 1 - index)
        by_work[index] = min(max(nearest, least), most)

    def stage_work(cuts: list[int]) -> list[float]:
        work = [0.0] * (max(stage_of) + 1)
        work[stage_of[0]] += first
        work[stage_of[-1]] += last
        for stage, (start, end) in zip(stage_of, pairwise(cuts), strict=True):
            work[stage] += before[end] - before[start]
        return work

    settled = [_settled(cuts, stage_work(cuts), layers, stage_of) for cuts in (by_count, by_work)]
    return tuple(end - start for start, end in pairwise(min(settled, key=lambda cuts: max(stage_work(cuts)))))


def _settled(cuts: list[int], work: list[float], layers: list[float], stage_of: tuple[int, ...]) -> list[int]:
    """Hand layers to a neighbouring virtual stage while its stage stays lighter than the giver's was."""
    has_moved = True
    while has_moved:
        has_moved = False
        for index in range(1, len(stage_of)):
            for step, giver, taker in ((-1, index - 1, index), (1, index, index - 1)):
                if cuts[giver + 1] - cuts[giver] > (0 < giver < len(stage_of) - 1):
                    weight = layers[cuts[index] + min(step, 0)]
                    if weight > 0 and work[stage_of[taker]] + weight < work[stage_of[giver]] - 1e-9:
                        work[stage_of[giver]] -= weight
                        work[stage_of[taker]] += weight
                        cuts[index] += step
                        has_moved = True
    return cuts
