"""Our orders beside those that torch.distributed.pipelining builds."""

from types import SimpleNamespace

import numpy as np
import pytest
from torch.distributed.pipelining import schedules

from simlib.pipeline.record import record_step
from simlib.pipeline.timeline import TIME_ROWS, pipeline_named

TORCH = {
    "gpipe": (schedules.ScheduleGPipe, 1),
    "interleaved": (schedules.ScheduleInterleaved1F1B, 3),
    "zb_h1": (schedules.ScheduleInterleavedZeroBubble, 1),
    "zb_v": (schedules.ScheduleZBVZeroBubble, 2),
    "dualpipe_v": (schedules.ScheduleDualPipeV, 2),
    "1f1b": (schedules.Schedule1F1B, 1),
}


def torch_orders(name, stages, microbatches):
    """Build a schedule on stand-in stages, with no group, and list (pass, virtual stage, micro-batch)."""
    kind, chunks = TORCH[name]
    local = [
        SimpleNamespace(
            stage_index=c * stages, num_stages=stages * chunks, group_size=stages, group_rank=0, submod=None
        )
        for c in range(chunks)
    ]
    if issubclass(kind, schedules.PipelineScheduleSingle):
        orders = kind(local[0], microbatches)._get_pipeline_order()
    else:
        orders = kind(local, microbatches).pipeline_order
    return [
        [
            (part.computation_type.value, part.stage_index, part.microbatch_index)
            for action in orders[stage]
            if action is not None
            for part in action.sub_actions or [action]
            if part.microbatch_index is not None  # not the gradient reduction at the end
        ]
        for stage in range(stages)
    ]


@pytest.mark.parametrize("name", TORCH)
@pytest.mark.parametrize(("stages", "rounds"), [(2, 2), (3, 3), (4, 2), (8, 4)])
def test_same_order(name, stages, rounds):
    pipeline = pipeline_named(name, stages, TORCH[name][1], stages * rounds)
    ones = np.ones(pipeline.virtual_stages)
    events = record_step(
        pipeline, np.ones((TIME_ROWS, pipeline.virtual_stages)), 0 * ones, ones, np.zeros(stages)
    ).events()
    ours = [
        [
            (e.letter, pipeline.virtual_stage_of[e.chunk * stages + stage], e.microbatch)
            for e in events
            if e.stage == stage
        ]
        for stage in range(stages)
    ]
    theirs = torch_orders(name, stages, stages * rounds)
    if (
        name == "1f1b"
    ):  # torch numbers the last stage's forwards from 1 in this listing, and from 0 when it runs
        theirs[-1] = [
            (letter, virtual_stage, microbatch - (letter == "F"))
            for letter, virtual_stage, microbatch in theirs[-1]
        ]
    assert ours == theirs
