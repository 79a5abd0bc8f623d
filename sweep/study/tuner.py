"""Exact tuning: open the tree of layouts in order of their floor, until a real step time comes first.

The layouts of a *shape* (its degrees and its placement of experts) branch in this order, and each level has a
closer floor than the one above it:

- A *variant* sets the other knobs that change layers, such as the micro-batch. Its floor is its work, and
  then also its pipelines' bubbles and the recomputation that its activations force.
- A *state* sets the ZeRO stage and the shard group. Its floor adds their traffic and memory.
- A *saver* sets the ways to save memory other than recomputation, such as offload.
- A *pipeline* sets the schedule, vpp and stages. Its floor is that of its busiest stage.
- Recomputation comes last. It is tried only where a layout does not fit without it, and the number of
  recomputed layers is found by bisection.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from heapq import heapify, heappop, heappush
from itertools import count, islice
from math import inf
from typing import Any

from simlib import InputError, Job, Parallelism, Result, simulate
from simlib.floor import (
    loaded_floor,
    mean_floor,
    most_layers,
    pipeline_floors_s,
    recomputing_only_slows,
    stage_floor,
    usable_gib,
)
from simlib.spec.confidence import default_headroom_gib
from simlib.spec.job import BackendSpec
from simlib.spec.knobs import Settings
from simlib.spec.switches import chosen_switches
from sweep.study.space import Knobs, Saver, Space
from sweep.study.state_floors import StateFloors
from sweep.study.variant_floors import VariantFloors

Branch = tuple[float, "Result | Callable[[], Iterable[Branch]]"]
"""A floor in seconds, with the layouts under it: one result, or the way to open them."""

MAX_FLOORS = 2**16


class Tuner:
    """Finds a shape's best layout, down through its variants, states, savers, pipelines and recomputation."""

    def __init__(self, space: Space, headroom_gib: float | None) -> None:
        self.space = space
        self.is_exact = space.job.backend.name == "analytical"
        """Under another backend, layouts are tuned by the formulas and only then simulated."""
        self._analytical = replace(space.job, backend=BackendSpec())
        if headroom_gib is None:
            headroom_gib = default_headroom_gib(space.job)
        self.limit_gib = usable_gib(space.job) - headroom_gib
        if self.limit_gib <= 0:
            raise InputError(
                f"search.headroom_gib={headroom_gib:g} leaves nothing of {usable_gib(space.job):.1f} GiB"
            )
        self._chooses_tp_overlap = "tp_overlap" in {*chosen_switches(space.job)} - space.job.given.keys()
        self._floors = VariantFloors(self._analytical, space.default, self.limit_gib)
        self._shape_floors_s: dict[Parallelism, float] = {}
        self._state_floors = StateFloors(self._analytical)
        # Trials near each other, the proof and the search for a contiguous layout open the same branches.
        remembered = lru_cache(MAX_FLOORS)
        self._mean_floor = remembered(lambda layout: mean_floor(self._job(layout)))
        self._stage_floor = remembered(lambda layout: stage_floor(self._job(layout)))
        self._pipeline_floors_s = remembered(
            lambda layout, *others: pipeline_floors_s(self._job(layout), *others)
        )
        self._only_slows = remembered(lambda layout: recomputing_only_slows(self._job(layout)))

    def capped(self, share: float) -> "Tuner":
        """Return a tuner for a share of the memory. It keeps this one's floors."""
        tuner = copy(self)
        tuner.limit_gib = share * self.limit_gib
        return tuner

    def within(self, space: Space) -> "Tuner":
        """Return a tuner for some of this one's layouts, with the same variants. It keeps the floors."""
        tuner = copy(self)
        tuner.space = space
        return tuner

    def under_backend(self, result: Result) -> Result:
        return result if self.is_exact else simulate(self.space.job.with_layout(result.parallelism))

    def best_of_each(self, shapes: list[Parallelism], below_s: float = inf) -> Iterator[Result]:
        """Yield each shape's best layout, fastest first, as long as they take less than ``below_s``.

        A result leaves the heap only when no floor is lower, so nothing that is still closed can beat it.
        """
        ties = count()
        heap: list[tuple[float, int, int, Any]] = [
            (floor_s, next(ties), index, partial(self._variants, shape))
            for index, shape in enumerate(shapes)
            if (floor_s := self.floor_s(shape)) < below_s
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

    def floor_s(self, shape: Parallelism) -> float:
        """Return a time that no layout of a shape beats; inf if it is clear that none fits."""
        if shape not in self._shape_floors_s:
            self._shape_floors_s[shape] = float(
                self._floors.of(shape, self._leading_variants(shape))[1].min(initial=inf)
            )
        return self._shape_floors_s[shape]

    def _job(self, layout: Parallelism) -> Job:
        return self._analytical.with_layout(layout)

    def _variants(self, shape: Parallelism) -> Iterator[Branch]:
        variants, floors_s = self._floors.of(shape, self._leading_variants(shape))
        return _in_turn(
            (float(floors_s[index]), partial(self._loaded, shape, variants[index]))
            for index in floors_s.argsort(kind="stable")
        )

    def _loaded(self, shape: Parallelism, knobs: Knobs) -> Iterator[Branch]:
        variant = shape.but(**knobs)
        if (floor := loaded_floor(self._job(variant))).fits(self.limit_gib):
            yield floor.step_time_s, partial(self._activations, variant, floor.step_time_s)

    def _leading_variants(self, shape: Parallelism) -> Settings:
        """Return the variants, less those that only turn another's ``tp_overlap`` off to save its buffers.

        The overlap slows no block, and no floor above a pipeline's layouts counts its buffers. So those
        floors hold without it too, and ``_pipeline_twins`` brings the dropped variants back below them.
        """
        variants = self.space.variants(shape)
        return _without_twins(variants) if self._chooses_tp_overlap else variants

    def _activations(self, variant: Parallelism, work_s: float) -> Iterator[Branch]:
        """Raise a variant's floor by its pipelines' bubbles and the recomputation that it cannot avoid."""
        if (states := self.space.states(variant)) and (pipelines := self.space.pipelines(variant)):
            floor_s = self._state_floors.of_any_state(variant, states, pipelines, self.limit_gib)
            yield max(floor_s, work_s), partial(self._states, variant, work_s)

    def _states(self, variant: Parallelism, work_s: float) -> Iterator[Branch]:
        for state in self.space.states(variant):
            layout = variant.but(**state.knobs)
            yield self._state_floors.of_traffic(layout, work_s), partial(self._savers, layout, state.savers)

    def _savers(self, layout: Parallelism, savers: list[Saver]) -> Iterator[Branch]:
        """The memory level only adds time, so the floor without it holds for the other savers too."""
        pipelines, floor_s = self.space.pipelines(layout), 0.0
        for saver in savers:
            if not self._state_floors.can_hold(layout, saver, self.limit_gib):
                continue
            if floor_s:
                yield floor_s, partial(self._saver, layout, saver)
                continue
            floors = self._state_floors.of_saver(layout, saver, pipelines, self.limit_gib)
            yield float(floors.fitting_s.min()), partial(self._pipelines, layout, saver)
            if layout.but(**saver.knobs) == layout:
                floor_s = float(floors.unlimited_s.min())

    def _saver(self, layout: Parallelism, saver: Saver) -> Iterator[Branch]:
        floors = self._state_floors.of_saver(layout, saver, self.space.pipelines(layout), self.limit_gib)
        yield float(floors.fitting_s.min()), partial(self._pipelines, layout, saver)

    def _pipelines(self, layout: Parallelism, saver: Saver) -> Iterator[Branch]:
        if self._may_fit(layout, saver):
            saving, pipelines = layout.but(**saver.knobs), self.space.pipelines(layout)
            floors_s = self._pipeline_floors_s(saving, pipelines, saver.modes, self.limit_gib).fitting_s
            branches = (
                (float(floors_s[index]), partial(self._pipeline_twins, layout, saver, pipelines[index]))
                for index in floors_s.argsort(kind="stable")
            )
            yield from _in_turn(branches)

    def _pipeline_twins(self, layout: Parallelism, saver: Saver, pipeline: Knobs) -> Iterator[Branch]:
        yield from self._pipeline(layout, saver, pipeline)
        if layout.tp_overlap and self._chooses_tp_overlap:
            twin = layout.but(tp_overlap=False)
            plain = twin.but(**pipeline)  # the memory level only adds time
            yield self._stage_floor(plain).step_time_s, partial(self._pipeline, twin, saver, pipeline)

    def _pipeline(self, layout: Parallelism, saver: Saver, pipeline: Knobs) -> Iterator[Branch]:
        """Yield one pipeline's layouts, under the floor that it has without recomputation."""
        plain, saving = layout.but(**pipeline, **saver.knobs), layout.but(**saver.knobs)
        if saving != layout and not all(self._only_slows(saving.but(recompute=mode)) for mode in saver.modes):
            yield from self._every_recomputation(plain, saver)
        elif "none" in saver.modes and self._fits(plain):
            yield self._simulation(plain)
        else:
            yield self._stage_floor(plain).step_time_s, partial(self._least_recomputations, plain, saver)

    def _least_recomputations(self, plain: Parallelism, saver: Saver) -> Iterator[Branch]:
        """Yield each mode of recomputation on the fewest layers that fit, since more would only add time."""
        settled = {"none"}
        for setting in saver.recomputations:
            layout = plain.but(**setting)
            if layout.recompute in settled:
                continue
            if not self.space.is_any_count(setting):
                if self._fits(layout):
                    yield self._simulation(layout)
            elif counts := self._fitting_counts(layout):
                settled.add(layout.recompute)
                yield self._simulation(layout.but(recompute_layers=counts[0]))

    def _every_recomputation(self, plain: Parallelism, saver: Saver) -> Iterator[Branch]:
        """Yield every recomputation that fits, for a saver under which recomputing more may be faster."""
        for setting in saver.recomputations:
            layout = plain.but(**setting)
            if self.space.is_any_count(setting):
                for layers in self._fitting_counts(layout):
                    yield self._simulation(layout.but(recompute_layers=layers))
            elif self._fits(layout):
                yield self._simulation(layout)

    def _fitting_counts(self, layout: Parallelism) -> range:
        """Return the ``recompute_layers`` that fit, short of a whole virtual stage. More layers free more."""
        if not self._fits(layout.but(recompute_layers=None)):
            return range(0)
        counts = range(1, most_layers(self._job(layout)))
        return counts[bisect_left(counts, True, key=lambda n: self._fits(layout.but(recompute_layers=n))) :]

    def _may_fit(self, layout: Parallelism, saver: Saver) -> bool:
        """Say whether the mean stage fits, as it is or with the most recomputation."""
        floor = self._mean_floor(layout.but(**saver.knobs))
        return floor.fits(self.limit_gib) or self._mean_floor(saver.leanest(layout)).fits(self.limit_gib)

    def _fits(self, layout: Parallelism) -> bool:
        return self._stage_floor(layout).fits(self.limit_gib)

    def _simulation(self, layout: Parallelism) -> Branch:
        return self._stage_floor(layout).step_time_s, partial(self._simulate, layout)

    def _simulate(self, layout: Parallelism) -> Iterator[Branch]:
        result = simulate(self._job(layout))
        yield result.step_time_s or inf, result


@lru_cache(maxsize=4096)
def _without_twins(variants: Settings) -> Settings:
    twins = {tuple((knobs | {"tp_overlap": False}).values()) for knobs in variants if knobs["tp_overlap"]}
    return Settings(knobs for knobs in variants if tuple(knobs.values()) not in twins)


def _in_turn(branches: Iterator[Branch]) -> Iterator[Branch]:
    """Of branches in the order of their floors, yield the first, and leave the rest until that is opened."""
    for floor_s, branch in islice(branches, 1):
        yield floor_s, branch
        yield floor_s, partial(_in_turn, branches)
