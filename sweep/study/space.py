"""The layouts that a search may choose from: valid, launchable, and within the user's pins and lists.

There are too many to list, so they form a tree: a shape, its variants, and for each variant any
pipeline with any ZeRO stage and any recomputation. Each level is checked by its own group of rules.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, product
from math import ceil
from operator import attrgetter, itemgetter
from typing import Any, get_args

from simlib.floor import PipelineChoice
from simlib.spec.counts import divisors
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.launch import OBSTACLES
from simlib.spec.parallelism import (
    CpAlgo,
    Embedding,
    ExampleRouting,
    Parallelism,
    Recompute,
    Split,
    ZeroStage,
)
from simlib.spec.rules import RULES, idle_fault, idle_knobs
from simlib.spec.schedules import SCHEDULES
from simlib.spec.slots import placement_domains

SHAPE_KNOBS = (
    "split",
    "kp1",
    "kp2",
    "pp",
    "ep",
    "etp",
    "placement",
    "redundant_experts",
    "embedding",
    "lookahead",
    "example_routing",
)
LOOKAHEADS = tuple(2**power for power in range(9))
MAX_CANDIDATES = 2**20
"""Checked while listing, over all levels. Llama 3 405B on 163,840 devices has a tenth as many."""
MAX_PIPELINED_LAYERS = 2048
shape_of = attrgetter(*SHAPE_KNOBS)

Knobs = dict[str, Any]
Shape = tuple[Any, ...]


class Space:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._given = {knob: (getattr(job.parallelism, knob),) for knob in job.pinned} | dict(job.choices)
        self._idle = idle_knobs(job.model.knobs)
        self._splits_sequences = "sequence_parallel" in job.model.knobs
        for knob in sorted(self._given.keys() & self._idle):
            for value in self._given[knob]:
                if value != self._idle[knob]:
                    raise InputError(idle_fault(job.model, knob).text)
        if job.model.layers > MAX_PIPELINED_LAYERS and "pp" not in self._idle and "vpp" not in self._given:
            raise InputError(
                f"model.layers={job.model.layers}: a search is free to choose the chunks of at most "
                f"{MAX_PIPELINED_LAYERS}; set or list parallelism.vpp"
            )
        self._lists: dict[tuple[object, ...], list[Knobs]] = {}
        self._pipelines: dict[tuple[object, ...], tuple[PipelineChoice, ...]] = {}
        self._counts: dict[tuple[object, ...], int] = {}
        self._checked = 0
        self._refusal = ""
        """Why the last list that came out empty lost its first candidate."""

    def values(self, knob: str, every: Iterable[Any]) -> tuple[Any, ...]:
        """Return the values that the user gave a knob, or else every one that the model takes."""
        return self._given.get(knob) or ((self._idle[knob],) if knob in self._idle else tuple(every))

    @cached_property
    def shapes(self) -> list[Parallelism]:
        """Return the shapes that have at least one layout, with their other knobs at the defaults."""
        shapes = [
            degrees.but(**experts)
            for knobs in self._allowed("shape", Parallelism(), self._degrees())
            if self.count(degrees := Parallelism().but(**knobs))
            for experts in self.expert_layouts(degrees)
        ]
        if not shapes:
            held = " ".join(f"{knob}={'|'.join(map(str, values))}" for knob, values in self._given.items())
            raise InputError(
                f"no layout is valid and launchable under {self.job.framework.name}"
                f"{f' with {held}' if held else ''}: for one, {self._refusal}"
            )
        return shapes

    def _degrees(self) -> Iterator[Knobs]:
        devices, splits = self.job.devices, self.values("split", get_args(Split))
        for split, kp2 in product(splits, self.values("kp2", divisors(devices))):
            for kp1 in self.values("kp1", divisors(max(1, devices // kp2))):
                if split == "CR" and kp1 == 1 and "RC" in splits and (kp2 == 1 or self._splits_sequences):
                    continue  # the same as RC with sequence parallelism
                for pp in self.values("pp", divisors(max(1, devices // (kp1 * kp2)))):
                    yield {"split": split, "kp1": kp1, "kp2": kp2, "pp": pp}

    def expert_layouts(self, shape: Parallelism) -> list[Knobs]:
        """Return the choices of tables, ep, etp and placement, with no spare slot or one on each device."""
        key = "experts", shape.pp
        if key not in self._lists:
            degrees = divisors(self.job.devices // shape.pp) if self.job.model.experts else [1]
            candidates = (
                {"ep": ep, "etp": etp, "placement": placement, "redundant_experts": spare} | tables
                for tables in self._table_layouts()
                for ep, etp in product(self.values("ep", degrees), self.values("etp", degrees))
                for spare in self.values("redundant_experts", (0, ep) if ep > 1 else [0])
                for placement in self.values("placement", self._placements(shape.but(ep=ep, etp=etp), spare))
            )
            self._lists[key] = self._allowed("experts", shape, candidates)
        return self._lists[key]

    def _table_layouts(self) -> Iterator[Knobs]:
        for embedding in self.values("embedding", get_args(Embedding)):
            is_cached = embedding == "cache"
            yield from _combinations(
                {
                    "embedding": (embedding,),
                    "lookahead": self.values("lookahead", LOOKAHEADS if is_cached else [1]),
                    "example_routing": self.values(
                        "example_routing", get_args(ExampleRouting) if is_cached else ["contiguous"]
                    ),
                }
            )

    def _placements(self, shape: Parallelism, spare: int) -> list[str]:
        """Return the placements that can differ from each other."""
        job = self.job.with_layout(shape.but(placement="node_local"))
        is_even = job.routing.loads is None and job.routing.skew == 0
        if not spare and (shape.ep in (1, job.model.experts) or is_even):
            return ["contiguous"]
        has_local = job.model.expert_groups > 1 and placement_domains(job)[0] > 1
        return ["contiguous"] * (not spare) + ["node_local"] * has_local + ["global"]

    def variants(self, shape: Parallelism) -> list[Knobs]:
        """Return the choices of the other knobs that a layer reads."""
        key = "batch", shape.split, shape.kp1, shape.kp2, shape.pp
        if key not in self._lists:
            per_replica = self.job.train.global_batch // self.job.with_layout(shape).dp
            algorithms = self.values("cp_algo", get_args(CpAlgo))
            has_tensor_ranks = shape.kp2 > 1 and shape.split == "RC" and self._splits_sequences
            choices = {
                "micro_batch": tuple(sorted(self.values("micro_batch", divisors(max(1, per_replica))))),
                "sequence_parallel": self.values("sequence_parallel", (True, False))
                if has_tensor_ranks
                else (False,),
                "cp_algo": algorithms if shape.kp1 > 1 else algorithms[:1],
            }
            self._lists[key] = self._allowed("batch", shape, _combinations(choices))
        return self._lists[key]

    def pipelines(self, variant: Parallelism) -> tuple[PipelineChoice, ...]:
        """Return the choices of schedule, vpp and stages."""
        pp = variant.pp
        key = pp, variant.kp1 > 1, self.job.with_layout(variant).microbatches
        if key not in self._pipelines:
            most_cells = self.job.model.layers + 2  # the embedding and the head may each have one
            candidates = (
                {"schedule": schedule, "vpp": vpp, "stages": stages}
                for schedule in self.values("schedule", SCHEDULES if pp > 1 else ["1f1b"])
                for vpp in self.values("vpp", _chunk_counts(schedule, most_cells // pp))
                if "schedule" in self._given or pp == 1 or vpp in _chunk_counts(schedule, vpp)
                for stages in self.values("stages", ("even", "balanced") if pp > 1 else ["even"])
            )
            self._pipelines[key] = tuple(
                PipelineChoice(**knobs) for knobs in self._allowed("pipeline", variant, candidates)
            )
        return self._pipelines[key]

    def states(self, shape: Parallelism) -> list[Knobs]:
        """Return the choices of zero and recompute. See ``is_ladder`` for ``recompute_layers=1``."""
        key = "state", shape.pp > 1
        if key not in self._lists:
            choices = {
                "zero": self.values("zero", get_args(ZeroStage)),
                "recompute": self.values("recompute", get_args(Recompute)),
                "recompute_layers": self.values("recompute_layers", (1, None)),
            }
            candidates = (
                knobs
                for knobs in _combinations(choices)
                if knobs["recompute"] != "none" or not self.is_ladder(knobs)
            )
            self._lists[key] = self._allowed("state", shape, candidates)
        return self._lists[key]

    def states_by_zero(self, shape: Parallelism) -> dict[int, list[Knobs]]:
        return {zero: list(states) for zero, states in groupby(self.states(shape), itemgetter("zero"))}

    def is_ladder(self, state: Knobs) -> bool:
        """Say whether a state stands for every count of recomputed layers short of a whole cell."""
        return state["recompute_layers"] is not None and "recompute_layers" not in self._given

    def count(self, shape: Parallelism) -> int:
        """Return how many layouts a shape has, taking a ladder's length from the even split."""
        key = shape.split, shape.kp1, shape.kp2, shape.pp
        if key not in self._counts:
            states = self.states(shape)
            ladders = sum(map(self.is_ladder, states))
            self._counts[key] = sum(
                len(states) + ladders * (ceil(self.job.model.layers / (shape.pp * pipeline.vpp)) - 2)
                for variant in self.variants(shape)
                for pipeline in self.pipelines(shape.but(**variant))
            )
        return self._counts[key]

    def _allowed(self, level: str, layout: Parallelism, candidates: Iterable[Knobs]) -> list[Knobs]:
        """Keep the candidates that pass one level's validity rules, and the framework's."""
        allowed, first_refusal = [], None
        for knobs in candidates:
            self._checked += 1
            if self._checked > MAX_CANDIDATES:
                raise InputError(
                    f"listing the layouts takes over {MAX_CANDIDATES} checks, the limit: "
                    "set or list some of parallelism.kp1, kp2, pp, vpp and micro_batch"
                )
            job = self.job.with_layout(layout.but(**knobs))
            fault = RULES[level](job)
            refusal = fault.text if fault else OBSTACLES[level](job)
            first_refusal = first_refusal or refusal
            if not refusal:
                allowed.append(knobs)
        if first_refusal and not allowed:
            self._refusal = first_refusal
        return allowed


def leanest(layout: Parallelism, states: list[Knobs]) -> Parallelism:
    """Return a layout under the recomputation that keeps the least."""
    modes = {state["recompute"] for state in states}
    return layout.but(recompute=next(mode for mode in ("full", "selective", "none") if mode in modes))


def _chunk_counts(schedule: str, most: int) -> Iterable[int]:
    chunks = SCHEDULES[schedule].chunks if schedule in SCHEDULES else 1
    return [chunks] if chunks else range(2, max(2, most) + 1)


def _combinations(choices: dict[str, tuple[Any, ...]]) -> Iterator[Knobs]:
    return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
