"""A layout laid on its stages: all of a prediction but the timeline."""

from functools import lru_cache

import numpy as np

from simlib.pipeline.stages import balanced_counts, even_counts
from simlib.pipeline.timeline import Pipeline, pipeline_named
from simlib.spec.arrays import Floats, Ints
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange
from simlib.spec.parallelism import Stages
from simlib.step.cells import (
    OPTIMIZER_BYTES,
    RECOMPUTE_MODES,
    SAVED_BYTES,
    closing_s,
    link_cells,
    stage_memory_bytes,
    sum_cells,
    sum_stages,
)
from simlib.step.links import link_times_s, stage_pairs
from simlib.step.routing import block_imbalance
from simlib.step.stack import Stack, stack_of, state_of


class Plan:
    """The cells, stages and memory of a valid layout."""

    def __init__(self, job: Job) -> None:
        layout, framework = job.parallelism, job.framework
        self.job = job
        self.pipeline, self.stack, self.counts = pipeline, stack, _ = lay_out(job)
        self.cells = cell_table(job, stack, self.counts)
        links_s = link_times_s(
            stack.pricer, pipeline.stage_of, job.devices // layout.pp, stack.lowered.boundary_bytes
        )
        costs = stack.pricer.costs
        self.times_s = link_cells(self.cells, links_s, costs.handoff_us * 1e-6, costs.overlap_exposed_share)
        window = (
            0.0 if layout.schedule in framework.launch.bare_schedules else pipeline.schedule.sync_window()
        )
        self.stages = sum_stages(
            self.cells,
            pipeline.virtual_stage_of,
            layout.pp,
            window,
            stack.pricer.data_share,
            stack.pricer.gather_share,
        )
        activation_bytes = pipeline.peak_activations(self.cells[:, SAVED_BYTES].copy())
        self.memory_bytes, self.fullest, peak_bytes = stage_memory_bytes(self.stages, activation_bytes)
        self.peak_memory_gib = peak_bytes / GIB

    def closing_s(self, finish_s: Floats) -> tuple[float, float, float, float]:
        """Return the step's shares: the pipeline, the gradient sync, the optimizer and the fixed cost."""
        pipeline_s, sync_s, optimizer_s = closing_s(
            self.stages, finish_s, self.pipeline.microbatches_per_chunk
        )
        if twins := self.twin_sync():
            sync_s += self.stack.pricer.exchange_s(twins)
        return pipeline_s, sync_s, optimizer_s, self.stack.pricer.costs.step_ms * 1e-3

    def twin_sync(self) -> Exchange | None:
        """Stages that hold the same weights all-reduce their gradients: tied ends, and two model copies."""
        params, job = float(self.stack.lowered.tied_params), self.job
        if len(self.pipeline.routes) > 1:
            owned_params = self.stages[:, OPTIMIZER_BYTES].max() / self.stack.pricer.optimizer_bytes
            params += float(owned_params)
        if not params:
            return None
        ends = stage_pairs(0, self.pipeline.stage_of[-1], job.devices // job.parallelism.pp)
        return Exchange(Collective("all_reduce", params * job.framework.reduce_bytes), ends)


def lay_out(job: Job) -> tuple[Pipeline, Stack, tuple[int, ...]]:
    """Return a layout's pipeline, its priced blocks, and the layers in each cell."""
    layout, layers = job.parallelism, job.model.layers
    pipeline = pipeline_named(
        layout.schedule, layout.pp, layout.vpp, job.microbatches, not job.framework.p2p_overlap
    )
    stack = stack_of(job, ends_together=pipeline.stage_of[0] == pipeline.stage_of[-1])
    return pipeline, stack, layer_counts(layout.stages, layers, pipeline.stage_of, stack.end_weights)


def layer_counts(
    stages: Stages, layers: int, path: tuple[int, ...], end_weights: tuple[float, float]
) -> tuple[int, ...]:
    if stages == "even":
        return even_counts(layers, len(path))
    return balanced_counts(layers, path, *end_weights) if stages == "balanced" else stages


def block_table(job: Job, stack: Stack, recompute: str, imbalance: Floats) -> Floats:
    """Return [kind, column]: one block of each kind, at that kind's ``imbalance``, as a cell of its own."""
    counts = (0, *[1] * (len(stack.runs) - 2), 0)
    return _sum_cells(job, stack, np.arange(len(counts)), imbalance, counts, recompute, 1)


def cell_table(job: Job, stack: Stack, counts: tuple[int, ...]) -> Floats:
    layout = job.parallelism
    recomputed = layout.recompute_layers or len(stack.kinds)
    return _sum_cells(job, stack, stack.kinds, block_imbalance(job), counts, layout.recompute, recomputed)


def _sum_cells(
    job: Job,
    stack: Stack,
    kinds: Ints,
    imbalance: Floats,
    counts: tuple[int, ...],
    recompute: str,
    recomputed: int,
) -> Floats:
    blocks = kinds, imbalance, stack.prices_s, stack.sizes, state_of(job, stack)
    shares = stack.pricer.zero_share, stack.pricer.expert_share
    return sum_cells(*blocks, _as_array(counts), RECOMPUTE_MODES[recompute], recomputed, *shares, _stall(job))


def _stall(job: Job) -> float:
    """Return the factor on the host's time. Only nanotron has one, and its cause is not known."""
    layout, costs = job.parallelism, job.framework.time
    stalls = layout.pp > 1 and job.devices > job.hardware.devices_per_node
    return 1 + stalls * layout.kp2 * costs.stall_us / costs.host_kernel_us


def usable_gib(job: Job) -> float:
    """Return the most that a device can allocate, after the runtime's own memory and fragmentation."""
    costs = job.framework.memory
    return (job.hardware.hbm_gib - costs.runtime_gib) / (1 + costs.fragmentation_share)


@lru_cache(maxsize=4096)
def _as_array(counts: tuple[int, ...]) -> Ints:
    return np.array(counts)
