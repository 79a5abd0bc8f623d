"""What one device does in each pass of a virtual stage and at the end of a step, one phase after another.

A trace has only kernels and bare collectives. What the prediction adds to those (the host, slower collectives
than in a benchmark, contention) is kept as time on the host, so that a replay loses none of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from math import ceil
from typing import NamedTuple

from simlib.pipeline.order import BACKWARD, FORWARD, INPUT_GRAD, WEIGHT_GRAD
from simlib.spec.operations import Collective, Exchange, Operation, Overlap
from simlib.step.cost import BlockCost
from simlib.step.plan import Plan, virtual_stage_costs
from simlib.step.pricer import PART, Pricer
from simlib.step.routing import TIME, block_imbalance
from simlib.techniques.block import Block, Buckets, ModelState

OPERATIONS_OF_PASS = {
    FORWARD: ("forward",),
    BACKWARD: ("recompute", "input_grad", "weight_grad"),
    INPUT_GRAD: ("recompute", "input_grad"),
    WEIGHT_GRAD: ("weight_grad",),
}
"""The fields of a layer that each of the schedule's passes runs."""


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
        return sum(self.pricer.pass_s((operation,))[: PART.issue_s])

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
    """One block in its virtual stage."""

    name: str
    block: Block
    imbalance: float


def place_blocks(plan: Plan) -> Iterator[list[_Placed]]:
    """Yield the blocks of each virtual stage."""
    job, layout = plan.job, plan.job.parallelism
    plain, recomputed = (plan.blocks.priced(job, mode).blocks for mode in ("none", layout.recompute))
    blocks = enumerate(
        zip(plan.blocks.pattern.kinds.tolist(), block_imbalance(job)[:, TIME].tolist(), strict=True)
    )
    for virtual_stage, count in enumerate(plan.layer_counts):
        is_first, is_last = virtual_stage == 0, virtual_stage == len(plan.layer_counts) - 1
        placed = []
        for place, (index, (kind, load)) in enumerate(islice(blocks, is_first + count + is_last), -is_first):
            name = "first" if place < 0 else "last" if place == count else f"layer{index - 1}"
            options = recomputed if place < (layout.recompute_layers or count) else plain
            placed.append(_Placed(name, options[kind], load))
        yield placed


class Phases:
    """The work of a plan whose framework hides no gradient, weight or expert traffic."""

    def __init__(self, plan: Plan, grain_bytes: int = 1) -> None:
        self.plan = plan
        self._new_work = partial(Work, plan.pricer, grain_bytes)
        self._virtual_stages = list(place_blocks(plan))
        self._without_sends = virtual_stage_costs(plan.job, plan.blocks, plan.layer_counts)

    def of_pass(self, virtual_stage: int, kind: int) -> Work:
        """Return one micro-batch's FORWARD, BACKWARD, INPUT_GRAD or WEIGHT_GRAD."""
        work, blocks = self._new_work(), self._virtual_stages[virtual_stage]
        for placed in blocks if kind == FORWARD else reversed(blocks):
            _add_pass(work, placed, kind)
            if kind in (BACKWARD, INPUT_GRAD):
                for state in placed.block.states:
                    work.add(f"{placed.name}.gradients", state.pass_reduce)
        if kind != WEIGHT_GRAD:
            work.host_s += self._host_s(virtual_stage, kind == FORWARD)
        return work

    def by_block(self) -> Iterator[tuple[str, list[Work]]]:
        """Yield each block's name and its three passes. The last ends with the block's own gradient sync."""
        for placed in chain.from_iterable(self._virtual_stages):
            passes = [self._new_work() for _ in range(3)]
            for work, kind in zip(passes, (FORWARD, INPUT_GRAD, WEIGHT_GRAD), strict=True):
                _add_pass(work, placed, kind)
            for traffic in ("pass_reduce", "step_reduce", "step_gather"):
                for each in chain.from_iterable(getattr(state, traffic) for state in placed.block.states):
                    passes[-1].add(
                        placed.name, [each.bucket(each.params) if isinstance(each, Buckets) else each]
                    )
            yield placed.name, passes

    def _host_s(self, virtual_stage: int, forward: bool) -> float:
        """Return how long a pass waits for the host to issue its kernels, for copies, and to send."""
        alone = BlockCost._make(self._without_sends[virtual_stage].tolist())
        linked = BlockCost._make(self.plan.virtual_stages[virtual_stage].tolist())
        if forward:
            return float(alone.forward_wait_s + linked.forward_s - alone.forward_s)
        return float(
            alone.offload_s + alone.host_s - alone.forward_wait_s + linked.input_grad_s - alone.input_grad_s
        )

    def of_reduce(self, stage: int) -> Work:
        """Return a stage's gradient sync."""
        return self._in_buckets(
            "gradients", (each for state in self._states(stage) for each in state.step_reduce)
        )

    def of_gather(self, stage: int) -> Work:
        """Return a stage's gather of the updated weights."""
        return self._in_buckets(
            "weights", (each for state in self._states(stage) for each in state.step_gather)
        )

    def _in_buckets(self, name: str, traffic: Iterable[Buckets | Exchange]) -> Work:
        """Join the blocks' shares of each collective, and cut the whole into the framework's buckets."""
        work, others = self._new_work(), []
        totals: dict[Buckets, float] = defaultdict(float)
        for each in traffic:
            if isinstance(each, Buckets):
                totals[each._replace(params=0)] += each.params
            else:
                others.append(each)
        for each, params in totals.items():
            buckets = max(1, round(params / self.plan.job.framework.bucket_params_of(each.group.size)))
            grain = work.grain_bytes * each.group.size  # a framework pads its buckets too
            work.add(name, [each.bucket(ceil(params / buckets / grain) * grain)] * buckets)
        work.add("update", others)
        return work

    def _states(self, stage: int) -> Iterator[ModelState]:
        for virtual_stage in self.plan.pipeline.virtual_stages_by_stage[stage]:
            for placed in self._virtual_stages[virtual_stage]:
                yield from placed.block.states


def _add_pass(work: Work, placed: _Placed, kind: int) -> None:
    name, block, imbalance = placed
    if kind != WEIGHT_GRAD:
        for state in block.states:
            work.add(f"{name}.weights", state.forward_gather if kind == FORWARD else state.backward_gather)
    for operations in OPERATIONS_OF_PASS[kind]:
        for layer in block.layers if operations in ("forward", "recompute") else reversed(block.layers):
            work.add(f"{name}.{operations}", getattr(layer, operations), imbalance if layer.routed else 1.0)
