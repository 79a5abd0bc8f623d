"""Critical paths. Each is a linear function of the cells' times that no end time falls below.

The search rejects most moves on a few remembered paths, and the bound takes them as constraints.
"""

from typing import NamedTuple

import numpy as np

from simlib.balance.problem import PASSES, Problem
from simlib.pipeline.order import KINDS
from simlib.pipeline.timeline import TIME_ROWS, slot_times
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled


class Graph(NamedTuple):
    """A pipeline's program, as compiled loops take it."""

    previous: Ints
    producer: Ints
    slot: Ints
    last: Ints
    position: Ints
    uses: Floats
    """[slot, pass]: whether the slot's duration holds that pass of its cell."""


def graph_of(problem: Problem) -> Graph:
    program, position = problem.pipeline.program, problem.pipeline.virtual_stage_of
    units = np.eye(TIME_ROWS)[PASSES, :, np.newaxis].repeat(problem.cells, axis=2)
    uses = np.stack([slot_times(position, times)[:, 1] for times in units], axis=1)
    return Graph(program.previous, program.producer, program.slot, program.last, position, uses)


@compiled
def critical_path(graph: Graph, times: Floats, ends: Floats, entry: int) -> Floats:
    """Return [pass, cell]: how often the longest path to an entry runs each pass."""
    previous, producer, slot, _, position, uses = graph
    slots, visits = slot_times(position, times), np.zeros(len(uses))
    while entry:
        visits[slot[entry]] += 1
        is_input_late = ends[producer[entry]] + slots[slot[entry], 0] > ends[previous[entry]]
        entry = int(producer[entry] if is_input_late else previous[entry])
    path = np.zeros((uses.shape[1], times.shape[1]))
    for visited in range(len(visits)):
        for way in range(len(path)):
            path[way, position[visited // KINDS]] += visits[visited] * uses[visited, way]
    return path
