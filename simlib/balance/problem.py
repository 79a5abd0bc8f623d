"""What is to be balanced, and what an assignment costs.

An *assignment* is an array [group, kind, virtual stage] of layer counts. A *group* is a run of identical
layers, and a *kind* is one of ``RECOMPUTE_KINDS``.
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
# The columns of a cost. The first three are the rows of the timeline's ``times``. Then come the memory held
# all through the step, the memory saved for each micro-batch, and the time that is spent recomputing.
PASSES = [FORWARD_TIME, INPUT_GRAD_TIME, WEIGHT_GRAD_TIME]
STATIC, SAVED, RECOMPUTED, COSTS = range(3, 7)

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
    """A model. Its head stays in the first virtual stage and its tail in the last; neither is recomputed."""

    head: Group
    body: tuple[Group, ...]
    tail: Group


class Problem:
    """Layers, a pipeline and a memory limit. Every virtual stage but the two ends must hold a layer."""

    def __init__(
        self,
        layers: Layers,
        pipeline: Pipeline,
        memory_limit_mb: float,
        constant_memory_mb: float = 0.0,
        p2p_time_ms: float = 0.0,
    ) -> None:
        _check_size(layers, pipeline)
        self.layers, self.pipeline, self.virtual_stages = layers, pipeline, pipeline.virtual_stages
        self.memory_limit_mb, self.constant_memory_mb = memory_limit_mb, constant_memory_mb
        self._links_ms = p2p_time_ms * pipeline.linked
        self.costs = np.array([group.costs() for group in layers.body])
        """[group, kind, column]"""
        self.offered = np.array([[kind in g.options for kind in RECOMPUTE_KINDS] for g in layers.body])
        self.group_of = np.repeat(np.arange(len(layers.body)), [group.count for group in layers.body])
        """The group of each layer."""
        self.leanest = np.where(self.offered, self.costs[..., SAVED], np.inf).argmin(axis=1)
        """The kind that keeps least, for each group."""
        self.fixed = np.zeros((COSTS, self.virtual_stages))
        """[column, virtual stage]: the head and the tail."""
        self.fixed[:, 0] += layers.head.costs()[0]
        self.fixed[:, -1] += layers.tail.costs()[0]

    def costs_of(self, assignment: Ints | Floats) -> Floats:
        """Return [column, virtual stage]: the summed costs of the layers in each virtual stage."""
        costs: Floats = self.fixed + np.einsum("gkc,gkq->qc", assignment, self.costs)
        return costs

    def times_ms(self, costs: Floats) -> Floats:
        """Return the timeline's ``times`` for the result of ``costs_of``."""
        times = np.zeros((TIME_ROWS, self.virtual_stages))
        times[PASSES] = costs[PASSES]
        times[LINK_TIME] = self._links_ms
        return times

    def static_mb(self, costs: Floats) -> Floats:
        """Return [stage]: the memory held all through the step, for the result of ``costs_of``."""
        static: Floats = self.constant_memory_mb + costs[STATIC, self.pipeline.virtual_stages_by_stage].sum(
            axis=1
        )
        return static

    def end_time_ms(self, assignment: Ints) -> float:
        return float(self.pipeline.end_times(self.times_ms(self.costs_of(assignment))).max())

    def peak_memory_mb(self, assignment: Ints) -> Floats:
        """Return each stage's peak."""
        costs = self.costs_of(assignment)
        return self.static_mb(costs) + self.pipeline.peak_activations(costs[SAVED].copy())

    def fits(self, assignment: Ints) -> bool:
        return bool(self.peak_memory_mb(assignment).max() <= self.memory_limit_mb * (1 + ROUNDING))

    def assign(self, counts: Ints, kinds: Ints) -> Ints:
        """Return the assignment with ``counts`` [virtual stage] layers, recomputed as ``kinds`` [layer]."""
        assignment = np.zeros((*self.offered.shape, self.virtual_stages), np.int64)
        np.add.at(assignment, (self.group_of, kinds, np.repeat(np.arange(self.virtual_stages), counts)), 1)
        return assignment

    def virtual_stages_by_chunk(self) -> Ints:
        """Return [chunk, stage]: the virtual stage there, in the first copy of the model."""
        virtual_stages, stages = np.arange(self.virtual_stages), self.pipeline.stages
        matrix = np.empty((self.virtual_stages // stages, stages), np.int64)
        matrix[virtual_stages // stages, self.pipeline.stage_of] = virtual_stages
        return matrix


def _check_size(layers: Layers, pipeline: Pipeline) -> None:
    total, virtual_stages = sum(group.count for group in layers.body), pipeline.virtual_stages
    if total > MAX_LAYERS or len(layers.body) > MAX_GROUPS:
        raise InputError(
            f"{total} layers in {len(layers.body)} groups: balance takes {MAX_LAYERS} in {MAX_GROUPS} at most"
        )
    if total < virtual_stages - 2:
        raise InputError(
            f"{total} layers cannot fill {virtual_stages} virtual stages: lower stages or chunks"
        )
    if 2 * virtual_stages * pipeline.schedule.microbatches > MAX_OPERATIONS:
        most = MAX_OPERATIONS // (2 * virtual_stages)
        raise InputError(f"with {virtual_stages} virtual stages, microbatches may be {most} at most")
