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
    """Return [stage]: a time before which each stage cannot finish, given ``Pipeline``'s ``times``.

    A stage waits for the first micro-batch to reach it, and then does all its work. Unless the schedule
    splits its backward passes, the last one must then travel back to stage 0. The bound is exact for 1F1B
    on equal stages:

    >>> from simlib.pipeline.timeline import pipeline_named
    >>> times = np.array([[1.0, 1.0], [1.0, 1.0], [1.0, 1.0], [0.0, 0.0]])
    >>> earliest_finish_times(pipeline_named("1f1b", stages=2, chunks=1, microbatches=4), times).tolist()
    [15.0, 13.0]
    """
    return _earliest(
        times,
        routes=pipeline.routes,
        virtual_stage_of=pipeline.virtual_stage_of,
        stages=pipeline.stages,
        microbatches_per_chunk=pipeline.microbatches_per_chunk,
        splits_backward=pipeline.schedule.splits_backward,
    )


@compiled
def _earliest(
    times: Floats,
    routes: Ints,
    virtual_stage_of: Ints,
    stages: int,
    microbatches_per_chunk: int,
    splits_backward: bool,
) -> Floats:
    """Add to each stage's work its ``fill``, the wait for its first input, and to stage 0 the ``drain``."""
    fill, drain = np.full(stages, np.inf), np.full(stages, np.inf)
    for route in routes:
        forward, backward = 0.0, 0.0
        for virtual_stage in range(len(route)):
            stage = route[virtual_stage] % stages
            fill[stage], drain[stage] = min(fill[stage], forward), min(drain[stage], backward)
            forward += times[FORWARD_TIME, virtual_stage] + times[LINK_TIME, virtual_stage]
            backward += (
                times[INPUT_GRAD_TIME, virtual_stage]
                + times[WEIGHT_GRAD_TIME, virtual_stage]
                + times[LINK_TIME, virtual_stage]
            )
    finish = busy_times(times, virtual_stage_of, stages, microbatches_per_chunk)
    first_stage_finish = 0.0
    for stage in range(stages):
        finish[stage] += fill[stage]
        first_stage_finish = max(first_stage_finish, finish[stage] + drain[stage])
    if not splits_backward:
        finish[0] = first_stage_finish
    return finish
