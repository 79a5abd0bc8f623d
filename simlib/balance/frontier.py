"""For each span of consecutive layers, the mixes of recomputation that no other beats in time and memory.

A virtual stage acts on the step only through its time and its activations. So of all mixes of kinds, only
those on the Pareto frontier of the two matter, and the search picks a point on it, not a kind per layer.
"""

from typing import NamedTuple

import numpy as np

from simlib.balance.problem import COSTS, SAVED, Problem
from simlib.pipeline.timeline import INPUT_GRAD_TIME
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled

MAX_POINTS = 256
ALL_POINTS = 2**19


class Frontiers(NamedTuple):
    """Each span's points run from the fastest to the leanest."""

    span: Ints
    """[first layer, layers]. Spans of the same layers share a number, and 0 is the empty one."""
    size: Ints
    costs: Floats
    """[span, point, column]"""
    steps: Ints
    """[span, point, (the point of the span without its last layer, that layer's kind)]"""

    def kinds(self, counts: Ints, points: Ints) -> Ints:
        """Return each layer's kind, given each virtual stage's number of layers and its point."""
        kinds = np.empty(counts.sum(), np.int64)
        for first, count, point in zip(np.cumsum(counts) - counts, counts, points, strict=True):
            for layers in range(count, 0, -1):
                point, kinds[first + layers - 1] = self.steps[self.span[first, layers], point]
        return kinds


def frontiers_of(problem: Problem, longest: int) -> Frontiers:
    """Return the frontiers of all spans of up to ``longest`` layers. Very long ones are thinned evenly."""
    groups = problem.group_of.tolist()
    span = np.zeros((len(groups) + 1, longest + 1), np.int64)
    numbers: dict[tuple[int, int], int] = {}  # by the span without its last layer, and that layer's group
    for first in range(len(groups)):
        number = 0
        for layers, group in enumerate(groups[first : first + longest], 1):
            span[first, layers] = number = numbers.setdefault((number, group), len(numbers) + 1)
    points = min(MAX_POINTS, max(8, ALL_POINTS // len(numbers)))
    return Frontiers(span, *_grow(np.array(list(numbers)), problem.costs, problem.offered, points))


@compiled
def _grow(spans: Ints, layer_costs: Floats, offered: Ints, most: int) -> tuple[Ints, Floats, Ints]:
    """Add one layer, in each of its kinds, to each point of a shorter span, and keep what nothing beats."""
    size, kinds = np.ones(len(spans) + 1, np.int64), offered.shape[1]
    costs, steps = np.zeros((len(size), most, COSTS)), np.zeros((len(size), most, 2), np.int64)
    kept = np.empty((most * kinds, 2), np.int64)
    for span in range(1, len(size)):
        shorter, group = spans[span - 1]
        base, layer = costs[shorter], layer_costs[group]
        cursor, count, last_ms, last_mb = np.zeros(kinds, np.int64), 0, -np.inf, np.inf
        while True:  # merge the kinds' lists, each of which is in order of time
            best, best_ms = -1, np.inf
            for kind in range(kinds):
                if offered[group, kind] and cursor[kind] < size[shorter]:
                    time_ms = base[cursor[kind], INPUT_GRAD_TIME] + layer[kind, INPUT_GRAD_TIME]
                    if time_ms < best_ms:
                        best, best_ms = kind, time_ms
            if best < 0:
                break
            saved_mb = base[cursor[best], SAVED] + layer[best, SAVED]
            if saved_mb < last_mb * (1 - 1e-13):
                count += best_ms > last_ms * (1 + 1e-13)
                kept[count - 1, 0], kept[count - 1, 1] = cursor[best], best
                last_ms, last_mb = best_ms, saved_mb
            cursor[best] += 1
        size[span] = min(count, most)
        for point in range(size[span]):
            before, kind = kept[point * (count - 1) // max(1, size[span] - 1)]
            steps[span, point, 0], steps[span, point, 1] = before, kind
            for column in range(COSTS):
                costs[span, point, column] = base[before, column] + layer[kind, column]
    return size, costs, steps
