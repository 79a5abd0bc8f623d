"""A layout laid on its stages: all of a prediction but the timeline."""

from functools import lru_cache

import numpy as np

from simlib.pipeline.stages import balanced_counts, even_counts, levelled_counts
from simlib.pipeline.timeline import Pipeline, pipeline_named
from simlib.spec.arrays import Floats, Ints
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.launch import syncs_without_overlap
from simlib.spec.operations import Exchange
from simlib.spec.parallelism import Stages
from simlib.step.block_cost import block_costs, overlaps_of
from simlib.step.blocks import Blocks, Pattern, blocks_of
from simlib.step.cost import COLUMN, BlockCost
from simlib.step.host import host_memory_gib
from simlib.step.links import link_times_s, twins_all_reduce
from simlib.step.routing import block_imbalance
from simlib.step.sums import closing_s, sum_pipeline, sum_virtual_stages
from simlib.step.switches import add_switch_workspace


class Plan:
    """The records of a valid layout's virtual stages and stages, and their memory. See ``sum_pipeline``."""

    def __init__(self, job: Job) -> None:
        layout, self.job = job.parallelism, job
        self.pipeline, self.blocks, self.layer_counts = pipeline, blocks, _ = lay_out(job)
        self.pricer = pricer = blocks.pricer
        self.virtual_stages = virtual_stage_costs(job, blocks, self.layer_counts)
        """[virtual stage, COLUMN]"""
        add_switch_workspace(job, self.virtual_stages)
        links_s = link_times_s(
            pricer, pipeline.stage_of, job.devices // layout.pp, blocks.lowered.boundary_bytes
        )
        self.times_s, self.stages, self.memory_bytes, self.fullest, peak_bytes = sum_pipeline(
            self.virtual_stages,
            links_s,
            pipeline.virtual_stage_of,
            *pipeline.in_flight,
            0.0 if syncs_without_overlap(job) else pipeline.schedule.sync_window(),
            pricer.send_cost,
            pricer.sync_shares,
        )
        self.peak_memory_gib = peak_bytes / GIB
        is_offloaded = layout.offload != "none"
        self.host_memory_gib = (
            host_memory_gib(job, pipeline, self.virtual_stages, self.stages) if is_offloaded else 0.0
        )

    def closing_s(self, finish_s: Floats) -> tuple[float, float, float, float]:
        """Return the step's shares: the pipeline, the gradient sync, the optimizer and the fixed cost.

        ``finish_s`` is [stage]: when each one ends its last pass.
        """
        pipeline_s, sync_s, optimizer_s = closing_s(
            self.stages, finish_s, self.pipeline.microbatches_per_chunk
        )
        if twins := self.twin_sync():
            sync_s += self.pricer.exchange_s(twins)
        return pipeline_s, sync_s, optimizer_s, self.pricer.costs.step_ms * 1e-3

    def step_time_s(self) -> float:
        return sum(self.closing_s(self.pipeline.finish_times(self.times_s)))

    def twin_sync(self) -> Exchange | None:
        """Stages that hold the same weights all-reduce their gradients: tied ends, and two model copies."""
        params, job = float(self.blocks.lowered.tied_params), self.job
        if len(self.pipeline.routes) > 1:
            params += float(self.stages[:, COLUMN.owned_params].max())
        if not params:
            return None
        size_bytes, stage_devices = params * job.framework.reduce_bytes, job.devices // job.parallelism.pp
        return twins_all_reduce(size_bytes, self.pipeline.stage_of[-1], stage_devices)


def lay_out(job: Job) -> tuple[Pipeline, Blocks, tuple[int, ...]]:
    """Return a layout's pipeline, its blocks, and the layers in each virtual stage."""
    layout = job.parallelism
    pipeline = pipeline_named(
        layout.schedule, layout.pp, layout.vpp, job.microbatches, not job.framework.p2p_overlap
    )
    blocks = blocks_of(job, ends_together=pipeline.stage_of[0] == pipeline.stage_of[-1])
    return pipeline, blocks, layer_counts(layout.stages, pipeline.stage_of, blocks.pattern, blocks.weights)


def layer_counts(
    stages: Stages, stage_of: tuple[int, ...], pattern: Pattern, weights: tuple[float, ...]
) -> tuple[int, ...]:
    """Return the layers in each virtual stage, by the rule or the list in ``stages``.

    ``balanced`` gives the levelled split here. Only ``simulate`` times that against the even one.
    """
    if stages == "even":
        return even_counts(len(pattern.kinds) - 2, len(stage_of))
    return _levelled(stage_of, pattern, weights) if isinstance(stages, str) else stages


@lru_cache(maxsize=16384)
def _levelled(stage_of: tuple[int, ...], pattern: Pattern, weights: tuple[float, ...]) -> tuple[int, ...]:
    first, *body, last = weights
    if len(set(body)) == 1:
        return balanced_counts(len(pattern.kinds) - 2, stage_of, first, last)
    return levelled_counts([weights[kind] for kind in pattern.kinds.tolist()], stage_of)


def kind_costs(job: Job, blocks: Blocks, recompute: str, imbalance: Floats) -> BlockCost:
    """Return the record of one block of each kind, at that kind's ``imbalance``. Each field is [kind]."""
    prices = blocks.priced(job, recompute).prices
    return BlockCost._make(block_costs(*prices, imbalance, overlaps_of(job, blocks.pricer)).T)


def virtual_stage_costs(job: Job, blocks: Blocks, layer_counts: tuple[int, ...]) -> Floats:
    """Return [virtual stage, COLUMN], without the sends between them."""
    layout, kinds = job.parallelism, blocks.pattern.kinds
    recomputed = blocks.priced(job, layout.recompute).prices
    return sum_virtual_stages(
        kinds,
        block_imbalance(job),
        _as_array(layer_counts),
        layout.recompute_layers or len(kinds),
        blocks.priced(job, "none").prices if layout.recompute_layers else recomputed,
        recomputed,
        overlaps_of(job, blocks.pricer),
    )


def usable_gib(job: Job) -> float:
    """Return the most that a device can allocate, after the runtime's own memory and fragmentation."""
    costs = job.framework.memory
    sizes_vary = job.model.experts > 0 and not (job.routing.is_even or job.routing.padded)
    fragmentation = costs.fragmentation_share + sizes_vary * costs.routed_fragmentation_share
    return (job.hardware.hbm_gib - costs.runtime_gib) / (1 + fragmentation)


@lru_cache(maxsize=4096)
def _as_array(counts: tuple[int, ...]) -> Ints:
    return np.array(counts)
