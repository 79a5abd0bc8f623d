"""A lower bound on when a pipeline's stages finish, without running the timeline."""

import numpy as np

from simlib.pipeline.timeline import (
    FORWARD_TIME,
    INPUT_GRAD_TIME,
    LINK_TIME,
    WEIGHT_GRAD_TIME,
    Pipeline,
    busy_times,
)
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled


def earliest_finish_times(pipeline: Pipeline, times: Floats) -> Floats:
    """Return, for each stage, a time before which it cannot finish."""
    split = pipeline.schedule.splits_backward
    return _earliest(
        times,
        pipeline.routes,
        pipeline.virtual_stage_of,
        pipeline.stages,
        pipeline.microbatches_per_chunk,
        split,
    )


@compiled
def _earliest(times: Floats, routes: Ints, position: Ints, stages: int, runs: int, split: bool) -> Floats:
    """A stage waits for its first input and then does all its work.

    Where backward passes are whole, the last one must also travel back to the first stage.
    """
    fill, drain = np.full(stages, np.inf), np.full(stages, np.inf)
    for route in routes:
        down, up = 0.0, 0.0
        for cell in range(len(route)):
            stage = route[cell] % stages
            fill[stage], drain[stage] = min(fill[stage], down), min(drain[stage], up)
            down += times[FORWARD_TIME, cell] + times[LINK_TIME, cell]
            up += times[INPUT_GRAD_TIME, cell] + times[WEIGHT_GRAD_TIME, cell] + times[LINK_TIME, cell]
    finish = busy_times(times, position, stages, runs)
    first = 0.0
    for stage in range(stages):
        finish[stage] += fill[stage]
        first = max(first, finish[stage] + drain[stage])
    if not split:
        finish[0] = first
    return finish
