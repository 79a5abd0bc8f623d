"""The layouts that a search may choose from: valid, launchable, and within the user's pins and lists.

There are too many to list, so they form a tree: a shape, its variants, and for each variant any pipeline with
any techniques. Each knob's level and choices come from its own field, and each level has its own rules.
"""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import cache, cached_property
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple

from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.knobs import Level, Settings, knob_names, knobs_of, values_at
from simlib.spec.launch import OBSTACLES, read_by_trainer
from simlib.spec.parallelism import Parallelism
from simlib.spec.rules import READ_FROM_EARLIER_LEVELS, RULES, idle_fault, idle_knobs
from simlib.spec.switches import chosen_switches

MAX_CANDIDATES = 2**20
"""Checked while listing, over all levels. Llama 3 405B on 163,840 devices has a tenth as many."""
MAX_PIPELINED_LAYERS = 2048
SHAPE_LEVELS: tuple[Level, ...] = ("shape", "experts")
RECOMPUTE_KNOBS = ("recompute", "recompute_layers")

Knobs = dict[str, Any]
Shape = tuple[Any, ...]


class NoLayoutError(InputError):
    """No layout of a job is both valid and launchable."""


def shape_of(layout: Parallelism) -> Shape:
    return values_at(layout, *SHAPE_LEVELS)


class Saver(NamedTuple):
    """A setting of the memory level without its recomputation, and the recomputations that go with it."""

    knobs: Knobs
    recomputations: list[Knobs]
    modes: tuple[str, ...]
    """The values of ``recompute`` among those."""

    @classmethod
    def of(cls, knobs: Knobs, recomputations: list[Knobs]) -> "Saver":
        return cls(knobs, recomputations, tuple(dict.fromkeys(each["recompute"] for each in recomputations)))

    def leanest(self, layout: Parallelism) -> Parallelism:
        """Return a layout under this setting, with the recomputation that keeps the least."""
        order = knobs_of(layout)["recompute"].options
        return layout.but(**self.knobs, recompute=max(self.modes, key=order.index))


class State(NamedTuple):
    """A setting of the state level's knobs, and the ways to save memory that go with it."""

    knobs: Knobs
    savers: list[Saver]


class Space:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.default = type(job.parallelism)().but(**dict.fromkeys(chosen_switches(job), False))
        self._knobs = knobs_of(self.default)
        self._given, self._idle = job.given, idle_knobs(job.model.knobs)
        for knob in sorted(self._given.keys() & self._idle):
            for value in self._given[knob]:
                if value != self._idle[knob]:
                    raise InputError(idle_fault(job.model, knob).text)
        if job.model.layers > MAX_PIPELINED_LAYERS and "pp" not in self._idle and "vpp" not in self._given:
            raise InputError(
                f"model.layers={job.model.layers}: a search is free to choose the chunks of at most "
                f"{MAX_PIPELINED_LAYERS}; set or list parallelism.vpp"
            )
        self._lists: dict[Hashable, Settings] = {}
        self._states: dict[Settings, list[State]] = {}
        self._tallies: dict[Hashable, list[tuple[Knobs, int, int]]] = {}
        self._alike: dict[Hashable, Settings] = {}
        """Equal lists are one object, since other caches know a list by its identity."""
        self._open_counts = cache(lambda techniques: sum(map(self.is_any_count, techniques)))
        self._further_counts = cache(
            lambda pp, pipelines: sum(ceil(job.model.layers / (pp * each["vpp"])) - 2 for each in pipelines)
        )
        self._checked = 0
        self._refusal = ""
        """Why the last list that came out empty lost its first valid candidate, or else its first."""

    @cached_property
    def shapes(self) -> list[Parallelism]:
        """Return the shapes that have at least one layout, with their other knobs at the defaults."""
        shapes = [
            shape
            for knobs in self._allowed("shape", self.default)
            for degrees in [self.default.but(**knobs)]
            for experts in self._allowed("experts", degrees)
            if self.count(shape := degrees.but(**experts))
        ]
        if not shapes:
            held = " ".join(f"{knob}={'|'.join(map(str, values))}" for knob, values in self._given.items())
            raise NoLayoutError(
                f"no layout is valid and launchable under {self.job.framework.name}"
                f"{f' with {held}' if held else ''}: for one, {self._refusal}"
            )
        return shapes

    def on_cluster_of(self, job: Job) -> "Space":
        """Return the same layouts, for a job that differs only in its rates, its constants and its memory."""
        space = copy(self)
        space.shapes, space.job = self.shapes, job
        return space

    def variants(self, shape: Parallelism) -> Settings:
        """Return the settings of the other knobs that a layer reads, smallest micro-batch first."""
        return self._allowed("batch", shape)

    def pipelines(self, variant: Parallelism) -> Settings:
        """Return the settings of the schedule, vpp and stages."""
        return self._allowed("pipeline", variant)

    def techniques(self, variant: Parallelism) -> Settings:
        """Return the settings of the state and memory levels together. Some have ``is_any_count``."""
        return self._allowed("state", variant)

    def states(self, variant: Parallelism) -> list[State]:
        """Return the same settings as a tree."""
        settings = self.techniques(variant)
        if settings not in self._states:
            memory = knob_names(self.default, "memory")
            self._states[settings] = [
                State(knobs, [Saver.of(*each) for each in _grouped(rest, RECOMPUTE_KNOBS)])
                for knobs, rest in _grouped(settings, memory)
            ]
        return self._states[settings]

    def is_any_count(self, setting: Knobs) -> bool:
        """Say whether a setting stands for every ``recompute_layers`` short of a whole virtual stage."""
        return setting["recompute_layers"] is not None and "recompute_layers" not in self._given

    def count(self, shape: Parallelism) -> int:
        """Return how many layouts a shape has, taking the counts of recomputed layers from the even split."""
        variants, total = self.variants(shape), 0
        if (key := (values_at(shape, "shape"), variants, self.pipelines(shape))) not in self._tallies:
            self._tallies[key] = self._tallied(shape, variants)
        for knobs, pipelines, further_counts in self._tallies[key]:
            techniques = self.techniques(shape.but(**knobs))
            total += pipelines * len(techniques) + further_counts * self._open_counts(techniques)
        return total

    def _tallied(self, shape: Parallelism, variants: Settings) -> list[tuple[Knobs, int, int]]:
        """Group the variants that have the same techniques under any layout of the experts.

        Return one of each group, its pipelines, and the further counts of layers that those can recompute.
        """
        groups: dict[Hashable, tuple[Knobs, int, int]] = {}
        for knobs in variants:
            variant = shape.but(**knobs)
            pipelines, key = self.pipelines(variant), _read_by("state", self.job.with_layout(variant))
            first, count, further = groups.get(key, (knobs, 0, 0))
            groups[key] = first, count + len(pipelines), further + self._further_counts(shape.pp, pipelines)
        return list(groups.values())

    def _allowed(self, level: Level, layout: Parallelism) -> Settings:
        """Return the settings of one level that pass its validity rules, and the framework's."""
        job = self.job.with_layout(layout)
        key = _read_by(level, job)
        if key not in self._lists:
            levels = ("state", "memory") if level == "state" else (level,)
            names = [name for each in levels for name, knob in knobs_of(layout).items() if knob.level == each]
            rows, first_fault, first_obstacle = [], "", ""
            values_of = attrgetter(*names)
            for candidate in self._candidates(job, names):
                if fault := RULES[level](candidate):
                    first_fault = first_fault or fault.text
                elif obstacle := OBSTACLES[level](candidate):
                    first_obstacle = first_obstacle or obstacle
                else:
                    rows.append(values_of(candidate.parallelism))
            if not rows:
                self._refusal = first_obstacle or first_fault or self._refusal
            if (content := (level, *rows)) not in self._alike:
                self._alike[content] = Settings(dict(zip(names, row, strict=True)) for row in rows)
            self._lists[key] = self._alike[content]
        return self._lists[key]

    def _candidates(self, job: Job, names: Sequence[str]) -> list[Job]:
        """Return the job under each setting of some knobs. A knob's values may depend on those before it."""
        jobs = [job]
        for name in names:
            if name in self._idle and getattr(job.parallelism, name) is self._idle[name]:
                continue
            is_set, chosen = getattr(job.parallelism, name), []
            for each in jobs:
                for value in self._values(each, name):
                    chosen.append(
                        each if value is is_set else each.with_layout(each.parallelism.but(**{name: value}))
                    )
                self._count_checks(len(chosen))
            jobs = chosen
        self._checked += len(jobs)
        return jobs

    def _values(self, job: Job, name: str) -> Sequence[Any]:
        """Return the values that the user gave a knob, or else every one that the model takes."""
        knob = self._knobs[name]
        if name in self._idle:
            return (self._idle[name],)
        values = self._given.get(name) or (tuple(knob.choices(job)) if knob.choices else knob.options)
        return knob.distinct(job, values) if knob.distinct else values

    def _count_checks(self, more: int) -> None:
        if self._checked + more > MAX_CANDIDATES:
            raise InputError(
                f"listing the layouts takes over {MAX_CANDIDATES} checks, the limit: "
                "set or list some of parallelism.kp1, kp2, pp, vpp and micro_batch"
            )


def _read_by(level: Level, job: Job) -> Hashable:
    return level, READ_FROM_EARLIER_LEVELS[level](job), read_by_trainer(level, job)


def _grouped(settings: list[Knobs], inner: Sequence[str]) -> list[tuple[Knobs, list[Knobs]]]:
    """Group settings by all but their ``inner`` knobs, and leave only those in each group's members."""
    groups: dict[tuple[tuple[str, Any], ...], list[Knobs]] = {}
    for knobs in settings:
        outer = tuple(item for item in knobs.items() if item[0] not in inner)
        groups.setdefault(outer, []).append({name: knobs[name] for name in inner})
    return [(dict(outer), members) for outer, members in groups.items()]
