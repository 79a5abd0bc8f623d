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
from simlib.spec.compiling import compilable, compiled
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.knobs import Settings
from simlib.step.block_cost import block_costs, overlaps_of
from simlib.step.blocks import Pattern, blocks_of
from simlib.step.cost import COLUMN
from simlib.step.plan import layer_counts
from simlib.step.prices import Prices
from simlib.step.routing import block_imbalance

MOST_LAYERS_APART = 256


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
    leading: Floats
    """The passes in a step of each virtual stage's first layer, which any recomputation repeats."""
    most_in_flight: Floats
    """[stage]: the most micro-batches that any one block holds at that moment."""


def pipeline_floors_s(
    job: Job, pipelines: Settings, modes: Iterable[str], limit_gib: float
) -> PipelineFloors:
    """Bound the step time under each of ``pipelines``, and any of the ``modes`` of recomputation.

    A stage waits for its first input, works, syncs and updates. Each block takes the least time of its
    options. A stage that lacks memory also pays for the least recomputation that could free it.
    """
    blocks = blocks_of(job, ends_together=True)
    prices = [blocks.priced(job, mode).prices for mode in dict.fromkeys(["none", *modes])]
    return floors_of_prices(job, pipelines, prices, limit_gib)


def floors_of_prices(job: Job, pipelines: Settings, prices: list[Prices], limit_gib: float) -> PipelineFloors:
    """Like ``pipeline_floors_s``, given the blocks' prices without recomputation and then under each mode."""
    blocks, pp = blocks_of(job, ends_together=True), job.parallelism.pp
    pattern = blocks.pattern
    if job.routing.loads is not None and job.model.layers <= MOST_LAYERS_APART:
        # Recorded loads differ widely between layers, so the least of a kind would bound the others poorly.
        pattern, kinds = _all_apart(job.model.layers), pattern.kinds
        prices = [(passes_s[kinds], records[kinds]) for passes_s, records in prices]
    counts = _counts_of_all(pipelines, pp, job.microbatches, blocks.pattern, blocks.weights, pattern)
    imbalance, overlaps = _least_imbalances(job, pattern), overlaps_of(job, blocks.pricer)
    options = np.array([block_costs(*each, imbalance, overlaps) for each in prices])
    limit_bytes = limit_gib * GIB * (1 + 1e-9)
    return PipelineFloors(*_floors_s(options, *counts, pp, blocks.pricer.sync_shares, limit_bytes))


@compiled
def _floors_s(
    options: Floats,
    held: Floats,
    worked: Floats,
    before: Floats,
    after: Floats,
    in_flight: Floats,
    leading: Floats,
    most_in_flight: Floats,
    pp: int,
    sync_shares: tuple[float, float],
    limit_bytes: float,
) -> tuple[Floats, Floats]:
    """Return the fields of ``PipelineFloors``, given ``BlockCounts`` of each pipeline's stages in turn.

    ``options`` is [mode of recomputation, kind of block, COLUMN], and its first mode is none.
    """
    modes, kinds, _ = options.shape
    plain = options[0]
    forward_s, backward_s, passes_s, workspace_bytes = np.full((4, kinds), np.inf)
    for mode in range(modes):
        for kind in range(kinds):
            row = options[mode, kind]
            own_s = row[COLUMN.input_grad_s] + row[COLUMN.weight_grad_s]
            forward_s[kind] = min(forward_s[kind], row[COLUMN.forward_s])
            backward_s[kind] = min(backward_s[kind], own_s)
            passes_s[kind] = min(passes_s[kind], row[COLUMN.forward_s] + own_s)
            workspace_bytes[kind] = min(workspace_bytes[kind], row[COLUMN.workspace_bytes])
    freed_bytes, extra_s = np.zeros((2, modes, kinds))
    for mode in range(modes):
        for kind in range(kinds):
            row = options[mode, kind]
            own_s = row[COLUMN.forward_s] + row[COLUMN.input_grad_s] + row[COLUMN.weight_grad_s]
            freed_bytes[mode, kind] = max(0.0, plain[kind, COLUMN.saved_bytes] - row[COLUMN.saved_bytes])
            extra_s[mode, kind] = max(0.0, own_s - passes_s[kind])

    unlimited_s, fitting_s, closing_s = np.zeros((3, len(held) // pp))
    for stage in range(len(held)):
        finish_s = after_s = reduce_s = update_s = needed_bytes = room_bytes = 0.0
        for kind in range(kinds):
            row, count = plain[kind], held[stage, kind]
            finish_s += worked[stage, kind] * passes_s[kind] + before[stage, kind] * forward_s[kind]
            after_s += after[stage, kind] * backward_s[kind]
            reduce_s += count * row[COLUMN.step_reduce_s] * sync_shares[0]
            update_s += count * (row[COLUMN.optimizer_s] + row[COLUMN.step_gather_s] * sync_shares[1])
            state_bytes = row[COLUMN.weight_bytes] + row[COLUMN.gradient_bytes] + row[COLUMN.optimizer_bytes]
            needed_bytes += count * state_bytes + in_flight[stage, kind] * row[COLUMN.saved_bytes]
            room_bytes = max(room_bytes, workspace_bytes[kind] if count else 0.0)
        lacking_bytes, end_s = needed_bytes + room_bytes - limit_bytes, finish_s + max(after_s, reduce_s)
        recompute_s = np.inf if lacking_bytes > 0 else 0.0
        for mode in range(1, modes if recompute_s else 1):
            counts = held[stage], worked[stage], in_flight[stage], leading[stage], most_in_flight[stage]
            recompute_s = min(
                recompute_s, _recompute_s(lacking_bytes, freed_bytes[mode], extra_s[mode], *counts)
            )
        at = stage // pp
        unlimited_s[at], fitting_s[at] = max(unlimited_s[at], end_s), max(fitting_s[at], end_s + recompute_s)
        closing_s[at] = max(closing_s[at], update_s)
    return unlimited_s + closing_s, fitting_s + closing_s


@compilable
def _recompute_s(
    lacking_bytes: float,
    freed_bytes: Floats,
    extra_s: Floats,
    held: Floats,
    worked: Floats,
    in_flight: Floats,
    leading: Floats,
    most_in_flight: float,
) -> float:
    """Bound the time that one stage spends on one mode of recomputation, to free the bytes that it lacks.

    Each array is [kind of block]. The first two say what recomputing one pass of a block frees and costs, and
    the others are the stage's ``BlockCounts``. Choosing the blocks is a knapsack problem. At any price for a
    byte, it costs at least the lacking bytes at that price, less what cheaper blocks could save on it. That
    is tried at the lowest price of any block, and at the mean one.
    """
    all_bytes = all_s = leading_s = 0.0
    for kind in range(len(held)):
        all_bytes += in_flight[kind] * freed_bytes[kind]
        all_s += worked[kind] * extra_s[kind]
        leading_s += leading[kind] * extra_s[kind]
    if all_bytes < lacking_bytes:
        return np.inf
    mean_s_per_byte, least_s_per_byte, saved_s = all_s / all_bytes, np.inf, 0.0
    for kind in range(len(held)):
        if in_flight[kind] * freed_bytes[kind] > 0:
            block_bytes = min(most_in_flight, in_flight[kind]) * freed_bytes[kind]
            s_per_byte = worked[kind] / held[kind] * extra_s[kind] / block_bytes
            least_s_per_byte = min(least_s_per_byte, s_per_byte)
            saved_s += in_flight[kind] * freed_bytes[kind] * max(0.0, mean_s_per_byte - s_per_byte)
    return max(leading_s, lacking_bytes * least_s_per_byte, lacking_bytes * mean_s_per_byte - saved_s)


@lru_cache
def _all_apart(layers: int) -> Pattern:
    """Return the pattern in which each block is a kind of its own."""
    return Pattern(tuple(range(layers)))


def _least_imbalances(job: Job, pattern: Pattern) -> Floats:
    """Return [kind, (TIME, MEMORY)]: the least imbalance of any block of each kind."""
    return _least_of_each_kind(pattern, block_imbalance(job).tobytes())


@lru_cache(maxsize=4096)
def _least_of_each_kind(pattern: Pattern, by_block: bytes) -> Floats:
    return pattern.least_of_each_kind(np.frombuffer(by_block).reshape(len(pattern.kinds), -1))


@lru_cache(maxsize=512)
def _counts_of_all(
    pipelines: Settings,
    pp: int,
    microbatches: int,
    pattern: Pattern,
    weights: tuple[float, ...],
    counted: Pattern,
) -> BlockCounts:
    """Return the counts of every pipeline's stages in turn, by the kinds of ``counted``."""
    parts = []
    for knobs in pipelines:
        pipeline = pipeline_named(knobs["schedule"], pp, knobs["vpp"], microbatches)
        layers = layer_counts(knobs["stages"], pipeline.stage_of, pattern, weights)
        parts.append(_counts(pipeline, layers, counted))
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
    firsts = np.eye(len(pattern.counts))[pattern.kinds[1 + np.cumsum([0, *layers[:-1]])]]
    firsts *= np.minimum(layers, 1)[:, None]
    return BlockCounts(
        held=held,
        worked=held * pipeline.microbatches_per_chunk,
        before=before,
        after=before * (not pipeline.schedule.splits_backward),
        in_flight=np.einsum("sc,sck->sk", in_flight, chunks),
        leading=firsts[by_stage].sum(axis=1) * pipeline.microbatches_per_chunk,
        most_in_flight=in_flight.max(axis=1),
    )


def _fullest_moments(moments: InFlight, blocks: Floats) -> Floats:
    """Return [stage, chunk]: the micro-batches in flight when each stage holds the most blocks."""
    order = np.lexsort(((moments.counts * blocks[moments.stage]).sum(axis=1), moments.stage))
    return moments.counts[order[np.searchsorted(moments.stage, np.arange(len(blocks)), side="right") - 1]]
