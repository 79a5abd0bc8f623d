"""Which layout to run next: the one whose expected improvement on the best run so far is the largest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from math import exp

import numpy as np

from simlib import InputError, Job, Parallelism
from simlib.floor import usable_gib
from simlib.formats.measured.training_log import Measured
from simlib.spec.job import BackendSpec
from simlib.spec.knobs import knob_names
from simlib.step.plan import Plan
from sweep.config.keys.search_keys import SearchSettings
from sweep.real_runs.memory_belief import MemoryBelief
from sweep.real_runs.time_belief import TimeBelief, slowed
from sweep.study.driver import TOP
from sweep.study.shortfall import nothing_fits
from sweep.study.space import SHAPE_LEVELS, Space
from sweep.study.tuner import Tuner

LEAST_GAIN = 0.01
LEAST_CHANCE = 0.05
"""Tuning ends once no layout has this chance of being faster by ``LEAST_GAIN``."""
CHANCES_TO_FIT = (0.6, 0.9)
"""The space is searched once under each of the memory limits that are this likely to hold."""

Runs = Mapping[Job, Measured]
"""Each job that was run. One whose launcher failed measured nothing."""


def most_promising(times: TimeBelief, jobs: Sequence[Job], runs: Runs) -> Job | None:
    """Return the job with the largest expected improvement, or None if none is likely to gain enough."""
    if not jobs:
        return None
    measured_s = _step_times_s(runs)
    outlook = times.outlook(jobs, measured_s)
    chances_to_fit = _memory_belief(jobs[0], runs).chance_to_fit([*map(_peak_gib, jobs)])
    # Until a run has worked, any time within twice the best expected one is a gain.
    best_s = min(measured_s.values(), default=2 * exp(outlook.means.mean(axis=0).min()))
    if measured_s and (outlook.chance_below(best_s * (1 - LEAST_GAIN)) * chances_to_fit).max() < LEAST_CHANCE:
        return None
    return jobs[int(np.argmax(outlook.expected_gain(best_s) * chances_to_fit))]


class Chooser:
    """Its candidates are the best layouts under the presets, and under each belief that it has held since."""

    def __init__(self, job: Job, settings: SearchSettings) -> None:
        self._job = replace(job, backend=BackendSpec())
        self._space, self._settings = Space(self._job), settings
        self._times = TimeBelief(settings.seed)
        self._candidates: dict[Parallelism, None] = {}

    def next_layout(self, measured: Mapping[Parallelism, Measured]) -> Parallelism | None:
        """Return the layout to run after these. The first is the one that a search would give."""
        self._candidates |= dict.fromkeys(self._under_presets)
        if not measured:
            return self._under_presets[0]
        runs = self._runs(measured)
        memory = _memory_belief(self._job, runs)
        limits_gib = [memory.limit_gib(chance) for chance in CHANCES_TO_FIT]
        believed = _with_usable_gib(slowed(self._job, self.slowdowns(measured)), max(limits_gib))
        tuner = Tuner(self._space.on_cluster_of(believed), self._settings.headroom_gib or 0.0)
        for limit_gib in limits_gib:
            self._candidates |= dict.fromkeys(_best_layouts(tuner.capped(limit_gib / max(limits_gib))))
        if timed_s := _step_times_s(runs):
            fastest = min(timed_s, key=timed_s.__getitem__).parallelism
            self._candidates |= dict.fromkeys(_variants_of(fastest, believed, self._settings.headroom_gib))
        jobs = [self._job.with_layout(layout) for layout in self._candidates if layout not in measured]
        chosen = most_promising(self._times, jobs, runs)
        return chosen.parallelism if chosen else None

    def slowdowns(self, measured: Mapping[Parallelism, Measured]) -> dict[str, float]:
        """Return, by cause, how many times slower than its presets the cluster is now believed to be."""
        runs = self._runs(measured)
        return self._times.outlook(list(runs), _step_times_s(runs)).slowdowns

    def believed(self, measured: Mapping[Parallelism, Measured]) -> Job:
        """Return the job on the cluster as it is now believed to be. Only a run out of memory lowers that."""
        job = slowed(self._job, self.slowdowns(measured))
        if any(each.out_of_memory for each in measured.values()):
            limit_gib = _memory_belief(self._job, self._runs(measured)).limit_gib(0.5)
            return _with_usable_gib(job, min(limit_gib, usable_gib(job)))
        return job

    @cached_property
    def _under_presets(self) -> list[Parallelism]:
        tuner = Tuner(self._space, self._settings.headroom_gib)
        if not (layouts := _best_layouts(tuner)):
            raise nothing_fits(self._space, tuner.limit_gib)
        return layouts

    def _runs(self, measured: Mapping[Parallelism, Measured]) -> Runs:
        return {self._job.with_layout(layout): each for layout, each in measured.items()}


def _memory_belief(job: Job, runs: Runs) -> MemoryBelief:
    return MemoryBelief(job, [(_peak_gib(each), measured) for each, measured in runs.items()])


def _step_times_s(runs: Runs) -> dict[Job, float]:
    return {job: measured.step_time_s for job, measured in runs.items() if measured.step_time_s}


def _variants_of(layout: Parallelism, job: Job, headroom_gib: float | None) -> Iterator[Parallelism]:
    """Yield the best layout of the same shape for each next micro-batch and each other ZeRO stage.

    A search gives one layout for each shape, and a pure data-parallel job has only one shape.
    """
    shape = {knob: (getattr(layout, knob),) for knob in knob_names(layout, *SHAPE_LEVELS)}
    changes = [("micro_batch", size) for size in (layout.micro_batch // 2, layout.micro_batch * 2) if size]
    changes += [("zero", stage) for stage in range(4) if stage != layout.zero]
    for knob, value in changes:
        if value in job.given.get(knob, [value]):
            with suppress(InputError):  # no such layout is valid
                narrowed = replace(job, choices=tuple((job.given | shape | {knob: (value,)}).items()))
                yield from _best_layouts(Tuner(Space(narrowed), headroom_gib or 0.0))


def _best_layouts(tuner: Tuner) -> list[Parallelism]:
    return [result.parallelism for result in islice(tuner.best_of_each(tuner.space.shapes), TOP)]


@cache
def _peak_gib(job: Job) -> float:
    return Plan(job).peak_memory_gib


def _with_usable_gib(job: Job, limit_gib: float) -> Job:
    """Return the job on devices of which so much can be allocated."""
    runtime_gib = job.framework.memory.runtime_gib
    hbm_gib = runtime_gib + (job.hardware.hbm_gib - runtime_gib) * limit_gib / usable_gib(job)
    return replace(job, hardware=replace(job.hardware, hbm_gib=hbm_gib))
