"""Critical paths. Each is a linear function of the virtual stages' times that no end time falls below.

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
    virtual_stage_of: Ints
    uses: Floats
    """[slot, pass]: whether the slot's duration holds that pass of its virtual stage."""


def graph_of(problem: Problem) -> Graph:
    program, virtual_stage_of = problem.pipeline.program, problem.pipeline.virtual_stage_of
    units = np.eye(TIME_ROWS)[PASSES, :, np.newaxis].repeat(problem.virtual_stages, axis=2)
    uses = np.stack([slot_times(virtual_stage_of, times)[:, 1] for times in units], axis=1)
    return Graph(program.previous, program.producer, program.slot, program.last, virtual_stage_of, uses)


@compiled
def critical_path(graph: Graph, times: Floats, ends: Floats, entry: int) -> Floats:
    """Return [pass, virtual stage]: how often the longest path to an entry runs each pass."""
    previous, producer, slot, _, virtual_stage_of, uses = graph
    slots, visits = slot_times(virtual_stage_of, times), np.zeros(len(uses))
    while entry:
        visits[slot[entry]] += 1
        is_input_late = ends[producer[entry]] + slots[slot[entry], 0] > ends[previous[entry]]
        entry = int(producer[entry] if is_input_late else previous[entry])
    path = np.zeros((uses.shape[1], times.shape[1]))
    for visited in range(len(visits)):
        for pass_ in range(len(path)):
            path[pass_, virtual_stage_of[visited // KINDS]] += visits[visited] * uses[visited, pass_]
    return path
