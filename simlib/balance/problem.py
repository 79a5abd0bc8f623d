"""What is to be balanced, and what an assignment costs.

An *assignment* is an array [group, kind, cell] of layer counts, with the cells in the model's order.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simlib.pipeline.timeline import (
    FORWARD_TIME,
    INPUT_GRAD_TIME,
    LINK_TIME,
    TIME_ROWS,
    WEIGHT_GRAD_TIME,
    Pipeline,
)
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError

RECOMPUTE_KINDS = ("none", "selective", "comm", "selective_comm", "full")
# The columns of a cost. The first three are the rows of the timeline's ``times``.
PASSES = [FORWARD_TIME, INPUT_GRAD_TIME, WEIGHT_GRAD_TIME]
STATIC, SAVED, REDONE, COSTS = range(3, 7)

MAX_LAYERS = 512
MAX_GROUPS = 128
MAX_OPERATIONS = 2**18
ROUNDING = 1e-12
"""The share by which a sum of floats may pass the limit that it really meets."""


class Option(NamedTuple):
    """One layer under one kind of recomputation."""

    backward_ms: float
    """Recomputation included."""
    activation_mb: float
    """Kept for each micro-batch in flight."""


@dataclass(frozen=True)
class Group:
    """A run of identical layers. Its figures are for one layer and one micro-batch."""

    name: str
    count: int = 1
    forward_ms: float = 0.0
    static_mb: float = 0.0
    options: Mapping[str, Option] = field(default_factory=lambda: {"none": Option(0.0, 0.0)})
    weight_grad_ms: float | None = None
    """The part of the backward that a schedule may put off; None for half of the plain backward."""

    def costs(self) -> Floats:
        """Return [kind, column], with zeros for the kinds that the group lacks."""
        plain_ms = min(option.backward_ms for option in self.options.values())
        weight_ms = plain_ms / 2 if self.weight_grad_ms is None else self.weight_grad_ms
        table = np.zeros((len(RECOMPUTE_KINDS), COSTS))
        for kind, (backward_ms, saved_mb) in self.options.items():
            passes_ms = self.forward_ms, backward_ms - weight_ms, weight_ms
            table[RECOMPUTE_KINDS.index(kind)] = *passes_ms, self.static_mb, saved_mb, backward_ms - plain_ms
        return table


class Layers(NamedTuple):
    """A model. The head stays in the first cell and the tail in the last, and neither is recomputed."""

    head: Group
    body: tuple[Group, ...]
    tail: Group


class Problem:
    """Layers, a pipeline and a memory limit. Every cell but the first and the last must hold a layer."""

    def __init__(
        self,
        layers: Layers,
        pipeline: Pipeline,
        memory_limit_mb: float,
        constant_memory_mb: float = 0.0,
        p2p_time_ms: float = 0.0,
    ) -> None:
        _check_size(layers, pipeline)
        self.layers, self.pipeline, self.cells = layers, pipeline, pipeline.virtual_stages
        self.memory_limit_mb, self.constant_memory_mb = memory_limit_mb, constant_memory_mb
        self._links_ms = p2p_time_ms * pipeline.linked
        self.costs = np.array([group.costs() for group in layers.body])
        """[group, kind, column]"""
        self.offered = np.array([[kind in g.options for kind in RECOMPUTE_KINDS] for g in layers.body])
        self.group_of = np.repeat(np.arange(len(layers.body)), [group.count for group in layers.body])
        """The group of each layer."""
        self.leanest = np.where(self.offered, self.costs[..., SAVED], np.inf).argmin(axis=1)
        """The kind that keeps least, for each group."""
        self.fixed = np.zeros((COSTS, self.cells))
        """[column, cell]: the head and the tail."""
        self.fixed[:, 0] += layers.head.costs()[0]
        self.fixed[:, -1] += layers.tail.costs()[0]
        self.seats = pipeline.virtual_stages_by_stage
        """[stage, chunk]: the cells that a stage holds."""

    def cell_costs(self, assignment: Ints | Floats) -> Floats:
        """Return [column, cell]."""
        costs: Floats = self.fixed + np.einsum("gkc,gkq->qc", assignment, self.costs)
        return costs

    def times_ms(self, cell_costs: Floats) -> Floats:
        """Return the timeline's ``times``."""
        times = np.zeros((TIME_ROWS, self.cells))
        times[PASSES] = cell_costs[PASSES]
        times[LINK_TIME] = self._links_ms
        return times

    def static_mb(self, cell_costs: Floats) -> Floats:
        static: Floats = self.constant_memory_mb + cell_costs[STATIC, self.seats].sum(axis=1)
        return static

    def end_time_ms(self, assignment: Ints) -> float:
        return float(self.pipeline.end_times(self.times_ms(self.cell_costs(assignment))).max())

    def peak_memory_mb(self, assignment: Ints) -> Floats:
        """Return each stage's peak."""
        costs = self.cell_costs(assignment)
        return self.static_mb(costs) + self.pipeline.peak_activations(costs[SAVED].copy())

    def fits(self, assignment: Ints) -> bool:
        return bool(self.peak_memory_mb(assignment).max() <= self.memory_limit_mb * (1 + ROUNDING))

    def assign(self, counts: Ints, kinds: Ints) -> Ints:
        """Return the assignment with so many layers in each cell, and this kind for each layer."""
        assignment = np.zeros((*self.offered.shape, self.cells), np.int64)
        np.add.at(assignment, (self.group_of, kinds, np.repeat(np.arange(self.cells), counts)), 1)
        return assignment

    def by_seat(self) -> Ints:
        """Return [chunk, stage]: the cell there, in the first copy of the model."""
        cells, stages = np.arange(self.cells), self.pipeline.stages
        matrix = np.empty((self.cells // stages, stages), np.int64)
        matrix[cells // stages, self.pipeline.stage_of] = cells
        return matrix


def _check_size(layers: Layers, pipeline: Pipeline) -> None:
    total, cells = sum(group.count for group in layers.body), pipeline.virtual_stages
    if total > MAX_LAYERS or len(layers.body) > MAX_GROUPS:
        raise InputError(
            f"{total} layers in {len(layers.body)} groups: balance takes {MAX_LAYERS} in {MAX_GROUPS} at most"
        )
    if total < cells - 2:
        raise InputError(f"{total} layers cannot fill {cells} cells: lower stages or chunks")
    if 2 * cells * pipeline.schedule.microbatches > MAX_OPERATIONS:
        raise InputError(f"with {cells} cells, microbatches may be {MAX_OPERATIONS // (2 * cells)} at most")
