"""Floors for all the pipelines of a layout at once, which also charge for the memory that they lack.

A stage's work and memory are dot products: of how many blocks of each kind it holds, with one block's
record. The counts do not depend on any price, so they are kept, and each layout costs a few products.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.pipeline.in_flight import InFlight
from simlib.pipeline.timeline import Pipeline, pipeline_named
from simlib.spec.arrays import Floats
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.knobs import Settings
from simlib.step.blocks import Pattern, blocks_of
from simlib.step.cost import BlockCost
from simlib.step.plan import kind_costs, layer_counts
from simlib.step.routing import block_imbalance


class PipelineFloors(NamedTuple):
    """Each field is [setting]."""

    unlimited_s: Floats
    """With memory to spare."""
    fitting_s: Floats
    """With the least recomputation that makes the layout fit; inf if none does."""


class BlockCounts(NamedTuple):
    """How many blocks a stage has to do with. Each field but the last is [stage, kind of block]."""

    held: Floats
    worked: Floats
    """Their passes in a step."""
    before: Floats
    """The blocks whose forward the stage must wait for."""
    after: Floats
    """The blocks whose backward must follow the stage's last pass."""
    in_flight: Floats
    """The blocks' activations at the stage's fullest moment."""
    recomputed_per_freed: Floats
    """[stage]: the fewest passes recomputed in a step, for each block's activations freed at that moment."""


def pipeline_floors_s(
    job: Job, pipelines: Settings, modes: Iterable[str], limit_gib: float
) -> PipelineFloors:
    """Bound the step time under each of ``pipelines``, and any of the ``modes`` of recomputation.

    A stage waits for its first input, works, syncs and updates. Each block takes the least time of its
    options. A stage that lacks memory also pays for that, at the best rate that any block offers.
    """
    blocks, pp = blocks_of(job, ends_together=True), job.parallelism.pp
    counts = _counts_of_all(pipelines, pp, job.microbatches, blocks.pattern, blocks.weights)
    imbalance = blocks.pattern.least_of_each_kind(block_imbalance(job))
    plain = kind_costs(job, blocks, "none", imbalance)
    options = [kind_costs(job, blocks, mode, imbalance) for mode in modes if mode != "none"]
    least = _least_of([plain, *options])
    finish_s = counts.worked @ least.passes_s + counts.before @ least.forward_s
    reduce_share, gather_share = blocks.pricer.sync_shares
    end_s = finish_s + np.maximum(
        counts.after @ least.backward_s, counts.held @ plain.step_reduce_s * reduce_share
    )
    update_s = counts.held @ (plain.optimizer_s + plain.step_gather_s * gather_share)

    workspace_bytes = ((counts.held > 0) * least.workspace_bytes).max(axis=1)
    free_bytes = limit_gib * GIB * (1 + 1e-9) - counts.held @ plain.state_bytes - workspace_bytes
    lacking_bytes = counts.in_flight @ plain.saved_bytes - free_bytes
    recompute_s = np.where(lacking_bytes > 0, np.inf, 0.0)
    for option in options if recompute_s.any() else ():
        freed_bytes = plain.saved_bytes - option.saved_bytes
        if (frees := freed_bytes > 0).any():
            s_per_byte = ((option.passes_s - least.passes_s)[frees] / freed_bytes[frees]).min()
            cost_s = lacking_bytes.clip(0) * counts.recomputed_per_freed * s_per_byte
            is_enough = counts.in_flight @ freed_bytes >= lacking_bytes
            recompute_s = np.where(is_enough, np.minimum(recompute_s, cost_s), recompute_s)

    by_stage = np.array([end_s, end_s + recompute_s, update_s])
    unlimited_s, fitting_s, closing_s = by_stage.reshape(3, -1, pp).max(axis=2)
    return PipelineFloors(unlimited_s + closing_s, fitting_s + closing_s)


class _Least(NamedTuple):
    """Each field is [kind]: the least that any option has of it."""

    forward_s: Floats
    backward_s: Floats
    passes_s: Floats
    workspace_bytes: Floats


def _least_of(options: list[BlockCost]) -> _Least:
    table = [
        (each.forward_s, backward_s, each.forward_s + backward_s, each.workspace_bytes)
        for each in options
        for backward_s in [each.input_grad_s + each.weight_grad_s]
    ]
    return _Least._make(np.min(table, axis=0))


@lru_cache(maxsize=512)
def _counts_of_all(
    pipelines: Settings, pp: int, microbatches: int, pattern: Pattern, weights: tuple[float, ...]
) -> BlockCounts:
    """Return the counts of every pipeline's stages, one pipeline after another."""
    parts = []
    for knobs in pipelines:
        pipeline = pipeline_named(knobs["schedule"], pp, knobs["vpp"], microbatches)
        layers = layer_counts(knobs["stages"], pipeline.stage_of, pattern, weights)
        parts.append(_counts(pipeline, layers, pattern))
    return BlockCounts(*map(np.concatenate, zip(*parts, strict=True)))


@lru_cache(maxsize=16384)
def _counts(pipeline: Pipeline, layers: tuple[int, ...], pattern: Pattern) -> BlockCounts:
    """Count one pipeline's blocks, given the model's ``layers`` in each virtual stage."""
    starts = np.cumsum([0, layers[0] + 1, *layers[1:]])
    starts[-1] += 1
    passed = pattern.counts_before(starts)
    by_stage = pipeline.virtual_stages_by_stage
    chunks = np.diff(passed, axis=0)[by_stage]  # [stage, chunk, kind]
    held, before = chunks.sum(axis=1), passed[by_stage.min(axis=1)]
    in_flight = _fullest_moments(pipeline.in_flight, chunks.sum(axis=2))
    return BlockCounts(
        held=held,
        worked=held * pipeline.microbatches_per_chunk,
        before=before,
        after=before * (not pipeline.schedule.splits_backward),
        in_flight=np.einsum("sc,sck->sk", in_flight, chunks),
        recomputed_per_freed=pipeline.microbatches_per_chunk / in_flight.max(axis=1),
    )


def _fullest_moments(moments: InFlight, blocks: Floats) -> Floats:
    """Return [stage, chunk]: the micro-batches in flight when each stage holds the most blocks."""
    order = np.lexsort(((moments.counts * blocks[moments.stage]).sum(axis=1), moments.stage))
    return moments.counts[order[np.searchsorted(moments.stage, np.arange(len(blocks)), side="right") - 1]]
