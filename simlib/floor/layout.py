"""Floors of one layout, each of which reads more of its knobs than the one before."""

from typing import NamedTuple

import numpy as np

from simlib.pipeline.bound import earliest_finish_times
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.step.cells import (
    FORWARD_S,
    OPTIMIZER_BYTES,
    OPTIMIZER_S,
    SAVED_BYTES,
    STEP_GATHER_S,
    STEP_REDUCE_S,
    WEIGHT_BYTES,
    WEIGHT_GRAD_S,
    sum_stages,
)
from simlib.step.plan import Plan, cell_table, lay_out
from simlib.step.price import layer_work_s, pricer_of
from simlib.step.stack import SAVED, SCRATCH, block_sizes, stack_of
from simlib.workloads import lower

ONE_SEAT = np.zeros(1, np.int64)


class Floor(NamedTuple):
    step_time_s: float
    peak_memory_gib: float


def work_floor(job: Job) -> Floor:
    """Bound every layout that shares this one's layers: ``global_batch·kp1·kp2·W / (devices·micro_batch)``.

    W is the device time of one micro-batch through the whole model, at even expert load, with no
    recomputation or ZeRO traffic. The memory is what the largest block needs while it runs.
    """
    layout, pricer, lowered = job.parallelism, pricer_of(job), lower(job, ends_together=True)
    work_s = block_bytes = 0.0
    for block, count in lowered.runs:
        for layer in block:
            work_s += count * layer_work_s(pricer, layer)
        fixed, routed = block_sizes(pricer, block, lowered.boundary_bytes)
        block_bytes = max(block_bytes, fixed[SAVED] + routed[SAVED] + fixed[SCRATCH])
    return Floor(job.microbatches / layout.pp * work_s, block_bytes / GIB)


def mean_floor(job: Job) -> Floor:
    """Bound every schedule, vpp and split into stages of a layout, by the mean over its stages.

    The mean stage does its share of the work, and then syncs and updates its share of the parameters, with as
    much cover as any schedule gives. It holds those, and at least one micro-batch's activations.
    """
    pp, microbatches = job.parallelism.pp, job.microbatches
    stack = stack_of(job, ends_together=True)
    whole = cell_table(job, stack, (job.model.layers,))
    row = sum_stages(
        whole, ONE_SEAT, 1, float(min(microbatches, pp)), stack.pricer.data_share, stack.pricer.gather_share
    )[0].tolist()
    work_s = microbatches * sum(row[FORWARD_S : WEIGHT_GRAD_S + 1])
    update_s = row[STEP_REDUCE_S] + row[STEP_GATHER_S] + row[OPTIMIZER_S]
    memory_bytes = sum(row[WEIGHT_BYTES : OPTIMIZER_BYTES + 1]) + row[SAVED_BYTES]
    return Floor((work_s + update_s) / pp, memory_bytes / pp / GIB)


def stage_floor(job: Job) -> Floor:
    """Bound one layout, by the time that its busiest stage waits and works. The memory is exact."""
    plan = Plan(job)
    return Floor(
        sum(plan.closing_s(earliest_finish_times(plan.pipeline, plan.times_s))), plan.peak_memory_gib
    )


def largest_cell(job: Job) -> int:
    """Return the most layers in any cell: no ``recompute_layers`` beyond that changes anything."""
    return max(lay_out(job)[2])
