"""Floors of one layout, each of which reads more of its knobs than the one before."""

from math import ceil
from typing import NamedTuple

import numpy as np

from simlib.pipeline.bound import earliest_finish_times
from simlib.spec.arrays import Floats
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.step.blocks import WorkParts, blocks_of
from simlib.step.cost import BlockCost
from simlib.step.host import host_overflow
from simlib.step.plan import Plan, lay_out, virtual_stage_costs
from simlib.step.routing import TIME, block_imbalance
from simlib.step.sums import sum_stages
from simlib.step.switches import all_to_all_share

ONE_CHUNK = np.zeros(1, np.int64)


class Floor(NamedTuple):
    """The least time and memory of some layouts."""

    step_time_s: float
    peak_memory_gib: float
    overflow: str | None = None
    """How they run out of some other memory than the device's, if that is known."""

    def fits(self, limit_gib: float) -> bool:
        return self.peak_memory_gib <= limit_gib and not self.overflow


def work_floor(job: Job, imbalance: Floats | None = None) -> Floor:
    """Bound every layout that shares this one's layers: ``global_batch·kp1·kp2·W / (devices·micro_batch)``.

    W is the device time of one micro-batch through the whole model, with no recomputation or ZeRO traffic, at
    even load or at each block's ``imbalance``. The memory is what the largest block needs while it runs.
    """
    blocks = blocks_of(job, ends_together=True)
    work_s = blocks.work_s if imbalance is None else blocks.work_s + (imbalance - 1) @ blocks.routed_s
    if job.ep_overlap:
        covered_s = blocks.covered_all_to_all_s * (1 if imbalance is None else imbalance)
        work_s -= (1 - all_to_all_share(job)) * covered_s.sum()
    return Floor(job.microbatches / job.parallelism.pp * float(work_s), blocks.running_bytes / GIB)


def work_in_parts(job: Job) -> WorkParts:
    """Return what ``work_floor`` adds up, with the experts' layers apart."""
    return blocks_of(job, ends_together=True).in_parts


def loaded_floor(job: Job) -> Floor:
    """Bound the layouts that also share this one's placement, by the load of each layer."""
    return work_floor(job, block_imbalance(job)[:, TIME] if job.model.experts else None)


def mean_floor(job: Job) -> Floor:
    """Bound every schedule, vpp and split into stages of a layout, by the mean over its stages.

    The mean stage does its share of the work, and then syncs and updates its share of the parameters, with as
    much cover as any schedule gives. It holds those, and at least one micro-batch's activations.
    """
    pp, microbatches = job.parallelism.pp, job.microbatches
    blocks = blocks_of(job, ends_together=True)
    as_one_stage = virtual_stage_costs(job, blocks, (job.model.layers,))
    window = float(min(microbatches, pp))
    model = BlockCost._make(
        sum_stages(as_one_stage, ONE_CHUNK, 1, window, blocks.pricer.sync_shares)[0].tolist()
    )
    update_s = model.step_reduce_s + model.step_gather_s + model.optimizer_s
    nodes = ceil(job.devices / job.hardware.devices_per_node)
    node_bytes = (model.host_state_bytes + model.host_saved_bytes) / pp * job.devices / nodes
    return Floor(
        (microbatches * model.passes_s + update_s) / pp,
        (model.state_bytes + model.saved_bytes) / pp / GIB,
        host_overflow(job, node_bytes / GIB),
    )


def stage_floor(job: Job) -> Floor:
    """Bound one layout, by the time that its busiest stage waits and works. The memory is exact."""
    plan = Plan(job)
    return Floor(
        sum(plan.closing_s(earliest_finish_times(plan.pipeline, plan.times_s))),
        plan.peak_memory_gib,
        host_overflow(job, plan.host_memory_gib),
    )


def most_layers(job: Job) -> int:
    """Return the most layers in any virtual stage: no ``recompute_layers`` beyond that changes anything."""
    return max(lay_out(job)[2])


def recomputing_only_slows(job: Job) -> bool:
    """Say whether each further layer under a layout's recomputation can only add time.

    That need not be so beside another technique whose cost grows with the saved activations.
    """
    blocks, layout = blocks_of(job, ends_together=True), job.parallelism
    each_alone = (0, *[1] * job.model.layers, 0)
    plain, recomputed = (
        BlockCost._make(virtual_stage_costs(job.with_layout(each), blocks, each_alone).T)
        for each in (layout.but(recompute="none"), layout.but(recompute_layers=None))
    )
    slack = 1 - 1e-12  # for rounding
    return bool(
        (recomputed.forward_s >= slack * plain.forward_s).all()
        and (recomputed.input_grad_s >= slack * plain.input_grad_s).all()
        and (recomputed.passes_s >= slack * plain.passes_s).all()
    )
