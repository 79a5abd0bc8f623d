"""A layout as a graph: every micro-batch's kernels, collectives and sends, in the schedule's order.

No collective spans two stages, since ASTRA-sim pairs collectives by how many each rank has run.
Stages meet only through messages.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import ceil

from simlib.graph.nodes import Compute, Graph, Join, Node, Program, Receive, Send
from simlib.pipeline.blocking import Transfer, blocking_orders
from simlib.pipeline.order import (
    BACKWARD,
    FORWARD,
    FUSED_BACKWARD,
    FUSED_FORWARD,
    KINDS,
    LETTERS,
    TRANSFER,
    WEIGHT_GRAD,
)
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange, Group
from simlib.step.cost import COLUMN
from simlib.step.phases import Phases, Work
from simlib.step.plan import Plan

MAX_PHASES = 2**20
"""In a step, over one rank of each stage."""
SIGNAL_BYTES = 8
HIDING_SWITCHES = ("dp_overlap", "zero_prefetch", "ep_overlap")
"""What these hide runs without overlap in a graph: ASTRA-sim runs one collective at a time on a rank."""
_UNFUSED = {FUSED_FORWARD: FORWARD, FUSED_BACKWARD: BACKWARD}


def without_overlap(job: Job) -> Job:
    """Return the job whose step the graph holds."""
    job = job.with_switches_in_framework()
    return replace(job, framework=replace(job.framework, **dict.fromkeys(HIDING_SWITCHES, False)))  # type: ignore[arg-type]


def unroll(job: Job, grain_bytes: int = 1) -> Graph:
    """Return one step of a valid layout. A rank's input to a collective is a multiple of ``grain_bytes``."""
    step = _Step(Plan(without_overlap(job)), grain_bytes)
    programs = (
        Program(tuple(ranks), step.nodes_of(ranks[0]))
        for stage in range(job.parallelism.pp)
        for ranks in step.alike(stage)
    )
    return Graph(job.devices, tuple(programs))


class _Chain:
    """One rank's nodes. Each new one waits for ``ends``, and then takes their place."""

    def __init__(self, rank: int, tags: dict[Hashable, int]) -> None:
        self.rank, self.tags = rank, tags
        self.nodes: list[Node] = []
        self.ends: tuple[int, ...] = ()
        self.ring_steps = 0

    def tag(self, message: Hashable) -> int:
        return self.tags.setdefault(message, len(self.tags))

    def beside(self, name: str, work: Compute | Join | Send | Receive, after: tuple[int, ...]) -> int:
        self.nodes.append(Node(name, work, after))
        return len(self.nodes) - 1

    def then(self, name: str, work: Compute | Join | Send | Receive) -> None:
        self.ends = (self.beside(name, work, self.ends),)

    def compute(self, name: str, time_s: float, on_cpu: bool = False) -> None:
        if time_s > 0:
            self.then(name, Compute(time_s * 1e9, on_cpu))

    def run(self, label: str, work: Work) -> None:
        for part, kernels_s, exchanges in work.phases:
            name, start = f"{label}.{part}", self.ends
            kernels = (self.beside(name, Compute(kernels_s * 1e9), start),) if kernels_s else ()
            for exchange in exchanges:
                self._exchange(f"{name}.{exchange.group.name}_{exchange.collective.kind}", exchange)
            self.ends = kernels + (self.ends if exchanges else ())
        self.compute(f"{label}.host", work.host_s, on_cpu=True)

    def _exchange(self, name: str, exchange: Exchange) -> None:
        collective, group = exchange
        if collective.kind != "send_recv":
            self.then(name, Join(collective, group))
            return
        self.ring_steps += 1
        self.swap(name, *_ring_offsets(self.rank, group), collective.size_bytes, ("ring", self.ring_steps))

    def swap(self, name: str, to: int, source: int, size_bytes: float, message: Hashable) -> None:
        """Send to one rank while receiving from another."""
        both = (
            Send(to, ceil(size_bytes), self.tag(message)),
            Receive(source, ceil(size_bytes), self.tag(message)),
        )
        self.ends = tuple(self.beside(name, work, self.ends) for work in both)


def _ring_offsets(rank: int, group: Group) -> tuple[int, int]:
    """Return how far from a rank the next and the previous member of its group lie."""
    place = rank // group.stride % group.size
    after, before = (((place + step) % group.size - place) * group.stride for step in (1, -1))
    return after, before


class _Step:
    def __init__(self, plan: Plan, grain_bytes: int) -> None:
        self.plan, self.pipeline, self.phases = plan, plan.pipeline, Phases(plan, grain_bytes)
        self.stages = plan.pipeline.stages
        self.stage_devices = plan.job.devices // self.stages
        self.boundary_bytes = ceil(plan.blocks.lowered.boundary_bytes)
        self.work = cache(self.phases.of_pass)
        self.tags: dict[Hashable, int] = {}
        links = [pair for route in self.pipeline.routes.tolist() for pair in pairwise(route)]
        self.next_chunk, self.previous_chunk = dict(links), {after: before for before, after in links}

        passes = [
            self.work(virtual_stage, kind)
            for virtual_stage in range(self.pipeline.virtual_stages)
            for kind in (FORWARD, BACKWARD)
        ]
        count = plan.job.microbatches * sum(len(work.phases) + 1 for work in passes)
        if count > MAX_PHASES:
            raise InputError(
                f"its {plan.job.microbatches} micro-batches make {count:,} operations, and a trace may "
                f"have {MAX_PHASES:,} over its stages: lower train.global_batch"
            )
        exchanges = {each for work in passes for phase in work.phases for each in phase.exchanges}
        self.rings = {group for collective, group in exchanges if collective.kind == "send_recv"}
        blocks = (self.pipeline.program.slot % KINDS == TRANSFER).any()
        self.blocking_orders = blocking_orders(self.pipeline.schedule) if blocks else None

    def alike(self, stage: int) -> list[list[int]]:
        """Return a stage's ranks in sets that do the same. Only the ends of a ring differ."""
        sets = defaultdict(list)
        for rank in range(stage * self.stage_devices, (stage + 1) * self.stage_devices):
            sets[tuple(_ring_offsets(rank, group) for group in self.rings)].append(rank)
        return list(sets.values())

    def nodes_of(self, rank: int) -> tuple[Node, ...]:
        chain, stage = _Chain(rank, self.tags), rank // self.stage_devices
        if self.blocking_orders:
            self._blocking_passes(chain, stage, self.blocking_orders[stage])
        else:
            self._passes(chain, stage)
        chain.run("step", self.phases.of_reduce(stage))
        self._barrier(chain, stage)
        self._twin_sync(chain, stage)
        chain.compute("step.optimizer", float(self.plan.stages[stage, COLUMN.optimizer_s]))
        chain.run("step", self.phases.of_gather(stage))
        chain.compute("step.host", self.plan.pricer.costs.step_ms * 1e-3, on_cpu=True)
        return tuple(chain.nodes)

    def _run_pass(self, chain: _Chain, stage_chunk: int, kind: int, microbatch: int) -> None:
        virtual_stage = int(self.pipeline.virtual_stage_of[stage_chunk])
        chain.run(f"{LETTERS[kind]}{microbatch}", self.work(virtual_stage, _UNFUSED.get(kind, kind)))

    def _passes(self, chain: _Chain, stage: int) -> None:
        """Nothing waits for a send. A fused pair takes both its inputs first, and sends both results last."""
        for together in self._operations(stage):
            for stage_chunk, kind, microbatch in together:
                if (source := self._neighbour(stage_chunk, kind, ahead=False)) is not None:
                    tag = chain.tag((source, stage_chunk, microbatch))
                    chain.then(
                        "pipeline.receive", Receive(self._offset(stage, source), self.boundary_bytes, tag)
                    )
            for operation in together:
                self._run_pass(chain, *operation)
            for stage_chunk, kind, microbatch in together:
                if (target := self._neighbour(stage_chunk, kind, ahead=True)) is not None:
                    tag = chain.tag((stage_chunk, target, microbatch))
                    send = Send(self._offset(stage, target), self.boundary_bytes, tag)
                    chain.beside("pipeline.send", send, chain.ends)

    def _operations(self, stage: int) -> Iterator[list[tuple[int, int, int]]]:
        """Yield (stage chunk, kind, micro-batch), alone or as a fused pair."""
        done: Counter[tuple[int, bool, bool]] = Counter()
        together = []
        for code in self.pipeline.schedule.operations(stage).tolist():
            chunk, kind = divmod(code, KINDS)
            sort = chunk, kind in (FORWARD, FUSED_FORWARD), kind == WEIGHT_GRAD
            together.append((chunk * self.stages + stage, kind, done[sort]))
            done[sort] += 1
            if kind != FUSED_FORWARD:
                yield together
                together = []

    def _neighbour(self, stage_chunk: int, kind: int, ahead: bool) -> int | None:
        """Return the stage chunk that takes a pass's result, or else gives its input, if on another stage."""
        other = (self.next_chunk if ahead == (kind in (FORWARD, FUSED_FORWARD)) else self.previous_chunk).get(
            stage_chunk
        )
        return (
            None
            if other is None or kind == WEIGHT_GRAD or (other - stage_chunk) % self.stages == 0
            else other
        )

    def _offset(self, stage: int, stage_chunk: int) -> int:
        return (stage_chunk % self.stages - stage) * self.stage_devices

    def _blocking_passes(self, chain: _Chain, stage: int, order: list[Transfer | int]) -> None:
        """A trace's sends wait for no receiver, so the receiver first signals that it is ready."""
        operations = self._operations(stage)
        for step in order:
            if isinstance(step, int):
                self._run_pass(chain, *next(operations)[0])
                continue
            ready, tag = chain.tag(("ready", step)), chain.tag(step)
            offset = self._offset(stage, step.sender + step.receiver - stage)
            if step.sender == stage:
                chain.then("pipeline.ready", Receive(offset, SIGNAL_BYTES, ready))
                chain.then("pipeline.send", Send(offset, self.boundary_bytes, tag))
            else:
                chain.then("pipeline.ready", Send(offset, SIGNAL_BYTES, ready))
                chain.then("pipeline.receive", Receive(offset, self.boundary_bytes, tag))

    def _barrier(self, chain: _Chain, stage: int) -> None:
        """The gradient norm reaches every stage in log2(stages) rounds, each twice as far as the last."""
        for distance in (2**power for power in range((self.stages - 1).bit_length())):
            to, source = (self._offset(stage, stage + sign * distance) for sign in (1, -1))
            chain.swap("step.gradient_norm", to, source, SIGNAL_BYTES, ("norm", distance))

    def _twin_sync(self, chain: _Chain, stage: int) -> None:
        """Two stages that hold the same weights all-reduce them, as a ring of two: two swaps of a half."""
        twins, last = self.plan.twin_sync(), self.stages - 1
        if twins is None or 2 * stage == last or (len(self.pipeline.routes) == 1 and 0 < stage < last):
            return
        pricer, offset = self.plan.pricer, self._offset(stage, last - stage)
        half = Collective("send_recv", twins.collective.size_bytes / 2)
        for part in ("scatter", "gather"):
            chain.swap(f"step.twin_{part}", offset, offset, half.size_bytes, part)
        bare_s = 2 * pricer.backend.time_s(half, twins.group)
        chain.compute("step.twin.host", pricer.exchange_s(twins) - bare_s, on_cpu=True)
