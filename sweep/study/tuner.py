"""Exact tuning: open the tree of layouts in order of their floor, until a real step time comes first."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from operator import attrgetter, itemgetter
from typing import Any

from simlib import InputError, Job, Parallelism, Result, simulate
from simlib.floor import (
    PipelineChoice,
    largest_cell,
    mean_floor,
    pipeline_floors_s,
    stage_floor,
    usable_gib,
    work_floor,
)
from simlib.spec.confidence import default_headroom_gib
from simlib.spec.job import BackendSpec
from sweep.study.space import Knobs, Space, leanest

Branch = tuple[float, "Result | Callable[[], Iterable[Branch]]"]
"""A floor in seconds, with the layouts under it: one result, or the way to open them."""

MAX_FLOORS = 2**16

layer_degrees_of = attrgetter(
    "split", "kp1", "kp2", "ep", "etp", "redundant_experts", "embedding", "lookahead", "example_routing"
)


class Tuner:
    def __init__(self, space: Space, headroom_gib: float | None) -> None:
        self.space = space
        self.is_exact = space.job.backend.name == "analytical"
        """Under another backend, layouts are tuned by the formulas and only then simulated."""
        self._analytical = replace(space.job, backend=BackendSpec())
        if headroom_gib is None:
            headroom_gib = default_headroom_gib(space.job)
        self.limit_gib = self._full_limit_gib = usable_gib(space.job) - headroom_gib
        if self.limit_gib <= 0:
            raise InputError(
                f"search.headroom_gib={headroom_gib:g} leaves nothing of {usable_gib(space.job):.1f} GiB"
            )
        self._variant_lists: dict[tuple[object, ...], list[tuple[float, Knobs]]] = {}
        self._work_floors: dict[tuple[object, ...], tuple[float, float]] = {}
        # Trials near each other, the proof and the search for a contiguous layout open the same branches.
        remembered = lru_cache(MAX_FLOORS)
        self._mean_floor = remembered(lambda layout: mean_floor(self._job(layout)))
        self._stage_floor = remembered(lambda layout: stage_floor(self._job(layout)))
        self._pipeline_floors_s = remembered(
            lambda layout, choices, limit_gib: pipeline_floors_s(self._job(layout), choices, limit_gib)
        )

    def capped(self, share: float) -> "Tuner":
        """Return a tuner for a share of the memory. It keeps this one's floors."""
        tuner = copy(self)
        tuner.limit_gib = share * self.limit_gib
        return tuner

    def under_backend(self, result: Result) -> Result:
        return result if self.is_exact else simulate(self.space.job.with_layout(result.parallelism))

    def best_of_each(self, shapes: list[Parallelism], below_s: float = inf) -> Iterator[Result]:
        """Yield each shape's best layout, fastest first, as long as they take less than ``below_s``.

        A result leaves the heap only when no floor is lower, so nothing that is still closed can beat it.
        """
        ties = count()
        heap: list[tuple[float, int, int, Any]] = [
            (variants[0][0], next(ties), index, partial(self._variants, shape))
            for index, shape in enumerate(shapes)
            if (variants := self._variant_floors(shape))
        ]
        heapify(heap)
        settled = set()
        while heap and heap[0][0] < below_s:
            _, _, index, branch = heappop(heap)
            if index in settled:
                continue
            if isinstance(branch, Result):
                settled.add(index)
                yield branch
                continue
            for floor_s, child in branch():
                if floor_s < below_s:
                    heappush(heap, (floor_s, next(ties), index, child))

    def _job(self, layout: Parallelism) -> Job:
        return self._analytical.with_layout(layout)

    def _variants(self, shape: Parallelism) -> Iterator[Branch]:
        for floor_s, knobs in self._variant_floors(shape):
            yield floor_s, partial(self._zero_stages, shape, knobs)

    def _variant_floors(self, shape: Parallelism) -> list[tuple[float, Knobs]]:
        """Return the variants by their floor, which shapes that differ in pp or placement mostly share.

        Once one block of a micro-batch overflows, larger micro-batches need not even be priced.
        """
        layers_key = layer_degrees_of(shape), self.space.job.framework.deepep and shape.placement
        if (layers_key, shape.pp) not in self._variant_lists:
            floors, overflowing = [], set()
            for knobs in self.space.variants(shape):
                kind = knobs["sequence_parallel"], knobs["cp_algo"]
                if kind in overflowing:
                    continue
                if (key := (layers_key, knobs["micro_batch"], kind)) not in self._work_floors:
                    self._work_floors[key] = work_floor(self._job(shape.but(**knobs)))
                floor_s, block_gib = self._work_floors[key]
                if block_gib > self._full_limit_gib:
                    overflowing.add(kind)
                else:
                    floors.append((floor_s, knobs))
            self._variant_lists[layers_key, shape.pp] = sorted(floors, key=itemgetter(0))
        return self._variant_lists[layers_key, shape.pp]

    def _zero_stages(self, shape: Parallelism, knobs: Knobs) -> Iterator[Branch]:
        """Recomputation only adds time, so a floor without it holds for every mode."""
        for zero, states in self.space.states_by_zero(shape).items():
            sharded = shape.but(zero=zero, **knobs)
            yield self._mean_floor(sharded).step_time_s, partial(self._pipelines, sharded, states)

    def _pipelines(self, sharded: Parallelism, states: list[Knobs]) -> Iterator[Branch]:
        if not (self._may_fit(sharded) or self._may_fit(leanest(sharded, states))):
            return
        if choices := self.space.pipelines(sharded):
            floors_s = self._pipeline_floors_s(sharded, choices, self.limit_gib).tolist()
            for floor_s, choice in zip(floors_s, choices, strict=True):
                yield floor_s, partial(self._without_recomputation, sharded, choice, states)

    def _without_recomputation(
        self, sharded: Parallelism, choice: PipelineChoice, states: list[Knobs]
    ) -> Iterator[Branch]:
        layout = sharded.but(**choice._asdict())
        is_enough = self._fits(layout) and any(state["recompute"] == "none" for state in states)
        child = (
            partial(self._simulate, layout) if is_enough else partial(self._recomputations, layout, states)
        )
        yield self._stage_floor(layout).step_time_s, child

    def _recomputations(self, plain: Parallelism, states: list[Knobs]) -> Iterator[Branch]:
        """A mode's ladder comes first, and where a rung fits, recomputing whole cells can only be slower."""
        settled = {"none"}
        for state in states:
            if state["recompute"] not in settled and (layout := self._fitting(plain, state)):
                if self.space.is_ladder(state):
                    settled.add(state["recompute"])
                yield self._stage_floor(layout).step_time_s, partial(self._simulate, layout)

    def _may_fit(self, layout: Parallelism) -> bool:
        return self._mean_floor(layout).peak_memory_gib <= self.limit_gib

    def _fits(self, layout: Parallelism) -> bool:
        return self._stage_floor(layout).peak_memory_gib <= self.limit_gib

    def _fitting(self, plain: Parallelism, state: Knobs) -> Parallelism | None:
        """Each further recomputed layer costs time and frees memory, so a ladder's lowest fit is its best."""
        layout = plain.but(**state)
        if not self.space.is_ladder(state):
            return layout if self._fits(layout) else None
        if not self._fits(layout.but(recompute_layers=None)):
            return None
        rungs = range(1, largest_cell(self._job(layout)))
        lowest = bisect_left(rungs, True, key=lambda layers: self._fits(layout.but(recompute_layers=layers)))
        return layout.but(recompute_layers=rungs[lowest]) if lowest < len(rungs) else None

    def _simulate(self, layout: Parallelism) -> Iterator[Branch]:
        result = simulate(self._job(layout))
        yield result.step_time_s or inf, result
