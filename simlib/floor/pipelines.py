"""Floors for all the pipelines of a layout at once, which also charge for the memory that they lack.

A stage's work and memory are dot products: of how many blocks of each kind it holds, with one block's
figures. The counts do not depend on any price, so they are kept, and each layout costs a few products.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.pipeline.in_flight import InFlight
from simlib.pipeline.timeline import Pipeline, pipeline_named
from simlib.spec.arrays import Floats, Ints
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.parallelism import Stages
from simlib.step.cells import (
    FORWARD_S,
    OPTIMIZER_BYTES,
    SAVED_BYTES,
    WEIGHT_BYTES,
    WEIGHT_GRAD_S,
    WORKSPACE_BYTES,
)
from simlib.step.plan import block_table, layer_counts
from simlib.step.routing import block_imbalance
from simlib.step.stack import stack_of


class PipelineChoice(NamedTuple):
    schedule: str
    vpp: int
    stages: Stages


class Census(NamedTuple):
    """Arrays of [stage, kind of block], or of [stage]."""

    held: Floats
    worked: Floats
    """Passes in a step."""
    before: Floats
    """The blocks whose forward the stage must wait for."""
    after: Floats
    """The blocks whose backward must follow the stage's last pass."""
    live: Floats
    """The blocks' activations at the stage's fullest moment."""
    redo_cost: Floats
    """The fewest passes redone in a step, for each block's activations that are freed at that moment."""


def pipeline_floors_s(job: Job, choices: tuple[PipelineChoice, ...], limit_gib: float) -> Floats:
    """Bound the pipeline's end under each choice, with any recomputation that fits; inf if none does."""
    stack, layout = stack_of(job, ends_together=True), job.parallelism
    census, starts = _census_of_all(choices, layout.pp, job.microbatches, stack.runs, stack.end_weights)
    least = np.minimum.reduceat(block_imbalance(job), np.cumsum(stack.runs) - stack.runs)
    plain = block_table(job, stack, "none", least)
    forward_s, passes_s = plain[:, FORWARD_S], plain[:, FORWARD_S : WEIGHT_GRAD_S + 1].sum(axis=1)
    end_s = census.worked @ passes_s + census.before @ forward_s + census.after @ (passes_s - forward_s)
    state_bytes = census.held @ plain[:, WEIGHT_BYTES : OPTIMIZER_BYTES + 1].sum(axis=1)
    workspace_bytes = ((census.held > 0) * plain[:, WORKSPACE_BYTES]).max(axis=1)
    free_bytes = limit_gib * GIB * (1 + 1e-9) - state_bytes - workspace_bytes
    lacking_bytes = census.live @ plain[:, SAVED_BYTES] - free_bytes
    redo_s = np.where(lacking_bytes > 0, np.inf, 0.0)
    for mode in ("selective", "full") if redo_s.any() else ():
        lean = block_table(job, stack, mode, least)
        freed_bytes = plain[:, SAVED_BYTES] - lean[:, SAVED_BYTES]
        added_s = lean[:, FORWARD_S : WEIGHT_GRAD_S + 1].sum(axis=1) - passes_s
        if (frees := freed_bytes > 0).any():
            cost_s = lacking_bytes.clip(0) * census.redo_cost * (added_s[frees] / freed_bytes[frees]).min()
            redo_s = np.where(census.live @ freed_bytes >= lacking_bytes, np.minimum(redo_s, cost_s), redo_s)
    return np.maximum.reduceat(end_s + redo_s, starts)


@lru_cache(maxsize=512)
def _census_of_all(
    choices: tuple[PipelineChoice, ...],
    pp: int,
    microbatches: int,
    runs: tuple[int, ...],
    end_weights: tuple[float, float],
) -> tuple[Census, Ints]:
    """Return the stages of every choice in one census, and where each choice begins."""
    parts = []
    for schedule, vpp, stages in choices:
        pipeline = pipeline_named(schedule, pp, vpp, microbatches)
        parts.append(
            _census(pipeline, layer_counts(stages, sum(runs) - 2, pipeline.stage_of, end_weights), runs)
        )
    return Census(*map(np.concatenate, zip(*parts, strict=True))), np.arange(len(choices)) * pp


@lru_cache(maxsize=16384)
def _census(pipeline: Pipeline, counts: tuple[int, ...], runs: tuple[int, ...]) -> Census:
    """Count one pipeline's blocks, given the body blocks in each cell and the length of each kind's run."""
    cell_ends = np.cumsum([0, counts[0] + 1, *counts[1:]])
    cell_ends[-1] += 1
    passed = np.clip(cell_ends[:, np.newaxis] - (np.cumsum(runs) - runs), 0, runs).astype(float)
    position = pipeline.virtual_stages_by_stage
    seats = np.diff(passed, axis=0)[position]
    held, before = seats.sum(axis=1), passed[position.min(axis=1)]
    in_flight = _fullest_moments(pipeline.in_flight, seats.sum(axis=2))
    return Census(
        held,
        held * pipeline.microbatches_per_chunk,
        before,
        before * (not pipeline.schedule.splits_backward),
        np.einsum("sc,sck->sk", in_flight, seats),
        pipeline.microbatches_per_chunk / in_flight.max(axis=1),
    )


def _fullest_moments(live: InFlight, blocks: Floats) -> Floats:
    """Return [stage, chunk]: the micro-batches in flight when each stage holds the most blocks."""
    order = np.lexsort(((live.counts * blocks[live.stage]).sum(axis=1), live.stage))
    return live.counts[order[np.searchsorted(live.stage, np.arange(len(blocks)), side="right") - 1]]
