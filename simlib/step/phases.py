"""What one device does in each pass of a cell and at the end of a step, one phase after another.

A trace has only kernels and bare collectives. What the prediction adds to those (the host, slower collectives
than in a benchmark, contention) is kept as time on the host, so that a replay loses none of it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from math import ceil
from typing import NamedTuple

import numpy as np

from simlib.pipeline.order import BACKWARD, FORWARD, INPUT_GRAD, WEIGHT_GRAD
from simlib.pipeline.timeline import FORWARD_TIME, INPUT_GRAD_TIME
from simlib.spec.operations import Collective, Exchange, Operation, Overlap
from simlib.step.cells import FORWARD_COVER_S, FORWARD_S, HOST_S, INPUT_GRAD_S, PASS_GATHER
from simlib.step.plan import Plan, cell_table
from simlib.step.price import ISSUE, Pricer
from simlib.step.routing import block_imbalance
from simlib.step.stack import replica_groups, state_of
from simlib.step.state import Traffic, state_traffic
from simlib.workloads.layer import Block


class Phase(NamedTuple):
    """Kernels, and exchanges that run in turn beside them. Either may be missing."""

    name: str
    kernels_s: float
    exchanges: tuple[Exchange, ...]


@dataclass
class Work:
    """Phases in order, and then time on the host."""

    pricer: Pricer
    grain_bytes: int = 1
    """What each rank's input to a collective is a multiple of."""
    phases: list[Phase] = field(default_factory=list)
    host_s: float = 0.0

    def add(self, name: str, operations: Iterable[Operation], load: float = 1.0) -> None:
        """Append operations, with their times and sizes scaled by ``load``. Kernels in a row become one."""
        for operation in operations:
            both = _as_overlap(operation)
            kernels_s = load * sum(map(self.pricer.kernel_s, both.kernels))
            exchanges = tuple(
                self._scaled(each, load)
                for each in both.exchanges
                if each.group.size > 1 and each.collective.size_bytes
            )
            bare_s = max(kernels_s, sum(self.pricer.backend.time_s(*exchange) for exchange in exchanges))
            self.host_s += load * self._priced_s(operation) - both.repeats * bare_s
            for _ in range(both.repeats):
                self._append(Phase(name, kernels_s, exchanges))

    def _priced_s(self, operation: Operation) -> float:
        if isinstance(operation, Exchange):
            return self.pricer.exchange_s(operation)
        return sum(self.pricer.pass_s((operation,))[:ISSUE])

    def _scaled(self, exchange: Exchange, load: float) -> Exchange:
        (kind, size_bytes), group = exchange
        grain_bytes = self.grain_bytes * (group.size if kind == "all_gather" else 1)
        return Exchange(Collective(kind, ceil(load * size_bytes / grain_bytes) * grain_bytes), group)

    def _append(self, phase: Phase) -> None:
        last = self.phases[-1] if self.phases else None
        if last and last.name == phase.name and not last.exchanges and not phase.exchanges:
            self.phases[-1] = last._replace(kernels_s=last.kernels_s + phase.kernels_s)
        elif phase.kernels_s or phase.exchanges:
            self.phases.append(phase)


def _as_overlap(operation: Operation) -> Overlap:
    if isinstance(operation, Overlap):
        return operation
    return Overlap((), (operation,)) if isinstance(operation, Exchange) else Overlap((operation,), ())


class _Placed(NamedTuple):
    """One block in its cell."""

    name: str
    kind: int
    layers: Block
    imbalance: float
    recompute: str


class Phases:
    """The work of a plan whose framework hides no gradient, weight or expert traffic."""

    def __init__(self, plan: Plan, grain_bytes: int = 1) -> None:
        self.plan, job = plan, plan.job
        self._new_work = partial(Work, plan.stack.pricer, grain_bytes)
        self.replicas = replica_groups(job, plan.stack)
        self.traffic = state_traffic(job.framework, job.parallelism.zero)
        self.blocks = list(self._cells())
        self._unlinked = cell_table(job, plan.stack, plan.counts)

    def _cells(self) -> Iterator[list[_Placed]]:
        plan, layout = self.plan, self.plan.job.parallelism
        runs, last = plan.stack.lowered.runs, len(plan.counts) - 1
        blocks = enumerate(zip(plan.stack.kinds.tolist(), block_imbalance(plan.job).tolist(), strict=True))
        for cell, count in enumerate(plan.counts):
            own = islice(blocks, count + (cell == 0) + (cell == last))
            placed = []
            for place, (index, (kind, imbalance)) in enumerate(own, start=-(cell == 0)):
                name = "first" if place < 0 else "last" if place == count else f"layer{index - 1}"
                redone = 0 <= place < min(count, layout.recompute_layers or count)
                recompute = layout.recompute if redone else "none"
                placed.append(_Placed(name, kind, runs[kind][0], imbalance, recompute))
            yield placed

    def of_pass(self, cell: int, kind: int) -> Work:
        """Return one micro-batch's FORWARD, BACKWARD, INPUT_GRAD or WEIGHT_GRAD."""
        work = self._new_work()
        for block in self.blocks[cell] if kind == FORWARD else reversed(self.blocks[cell]):
            self._add_block(work, block, kind)
            if kind in (BACKWARD, INPUT_GRAD):
                self._add_state(work, f"{block.name}.gradients", self.traffic.pass_reduce, block)
        if kind != WEIGHT_GRAD:
            work.host_s += self._host_s(cell, kind == FORWARD)
        return work

    def by_block(self) -> Iterator[tuple[str, list[Work]]]:
        """Yield each block's name and its three passes. The last ends with the block's own gradient sync."""
        for block in chain.from_iterable(self.blocks):
            passes = [self._new_work() for _ in range(3)]
            for work, kind in zip(passes, (FORWARD, INPUT_GRAD, WEIGHT_GRAD), strict=True):
                self._add_block(work, block, kind)
            for traffic in (self.traffic.pass_reduce, self.traffic.step_reduce, self.traffic.step_gather):
                self._add_state(passes[-1], block.name, traffic, block)
            yield block.name, passes

    def _add_block(self, work: Work, block: _Placed, kind: int) -> None:
        if kind != WEIGHT_GRAD:
            self._add_state(work, f"{block.name}.weights", self.traffic.pass_gather, block)
        for name, way in _ways(kind, block.recompute):
            for layer in block.layers if way in ("forward", "selective") else reversed(block.layers):
                work.add(
                    f"{block.name}.{name}", getattr(layer, way), block.imbalance if layer.routed else 1.0
                )

    def _add_state(self, work: Work, name: str, traffic: Traffic | None, block: _Placed) -> None:
        weights = self.plan.stack.weights[block.kind]
        for params, replicas in zip((weights.params, weights.expert_params), self.replicas, strict=True):
            if traffic and params:
                work.add(name, [traffic.of(params, replicas)])

    def _host_s(self, cell: int, forward: bool) -> float:
        """Return how long a pass waits for the host to issue its kernels, and to post its send."""
        plan, row = self.plan, self._unlinked[cell]
        gather_s = state_of(plan.job, plan.stack)[[block.kind for block in self.blocks[cell]], PASS_GATHER]
        forward_wait_s = row[FORWARD_S] - row[FORWARD_COVER_S] - gather_s.sum()
        if forward:
            return float(forward_wait_s + plan.times_s[FORWARD_TIME, cell] - row[FORWARD_S])
        return float(row[HOST_S] - forward_wait_s + plan.times_s[INPUT_GRAD_TIME, cell] - row[INPUT_GRAD_S])

    def of_reduce(self, stage: int) -> Work:
        """Return a stage's gradient sync."""
        work = self._in_buckets("gradients", self.traffic.step_reduce, stage)
        for kind in self._kinds(stage):
            work.add("update", self.plan.stack.weights[kind].update)
        return work

    def of_gather(self, stage: int) -> Work:
        """Return a stage's gather of the updated weights."""
        return self._in_buckets("weights", self.traffic.step_gather, stage)

    def _in_buckets(self, name: str, traffic: Traffic | None, stage: int) -> Work:
        stack, work = self.plan.stack, self._new_work()
        held = np.sum([stack.weights[kind][:2] for kind in self._kinds(stage)], axis=0).tolist()
        for params, replicas in zip(held, self.replicas, strict=True):
            if traffic and params:
                buckets = max(1, round(params / stack.pricer.framework.bucket_params))
                grain = work.grain_bytes * replicas.size  # a framework pads its buckets too
                work.add(name, [traffic.of(ceil(params / buckets / grain) * grain, replicas)] * buckets)
        return work

    def _kinds(self, stage: int) -> list[int]:
        return [
            block.kind
            for cell in self.plan.pipeline.virtual_stages_by_stage[stage]
            for block in self.blocks[cell]
        ]


def _ways(kind: int, recompute: str) -> Iterator[tuple[str, str]]:
    """Yield (name, field of a layer) for each part of a pass. A redone block puts off no weight gradient."""
    if kind == FORWARD:
        yield "forward", "forward"
        return
    if kind != WEIGHT_GRAD:
        if recompute != "none":
            yield "recompute", "forward" if recompute == "full" else "selective"
        yield "input_grad", "input_grad"
    if kind in (BACKWARD, INPUT_GRAD if recompute == "full" else WEIGHT_GRAD):
        yield "weight_grad", "weight_grad"
