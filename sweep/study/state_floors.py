"""The floors of a variant's states and savers, from prices that other variants and states have left."""

from collections.abc import Hashable
from functools import lru_cache

from simlib import Job, Parallelism
from simlib.floor.pipelines import PipelineFloors
from simlib.floor.states import (
    StateCosts,
    changes_layers,
    layer_options,
    paired_floors_s,
    state_costs,
    state_key,
    traffic_floor_s,
)
from simlib.spec.knobs import Settings, knob_names, values_at
from simlib.step.prices import Prices
from sweep.study.space import SHAPE_LEVELS, Knobs, Saver, State

MAX_OPTIONS = 2**14


class StateFloors:
    def __init__(self, job: Job) -> None:
        self._job = job
        default = type(job.parallelism)()
        self._no_state = {knob: getattr(default, knob) for knob in knob_names(default, "state")}
        self._costs: dict[Hashable, StateCosts] = {}
        self._changes_layers: dict[Hashable, bool] = {}
        self._options = lru_cache(MAX_OPTIONS)(
            lambda layout, modes: layer_options(job.with_layout(layout), modes)
        )

    def of_any_state(
        self, variant: Parallelism, states: list[State], pipelines: Settings, limit_gib: float
    ) -> float:
        """Bound all of a variant's layouts, as if its model state took no memory and no time."""
        kinds = {
            (tuple(self._for_layers(variant, saver).items()), saver.modes)
            for state in states
            for saver in state.savers
        }
        job = self._job.with_layout(variant)
        options = (self._options(variant.but(**dict(knobs)), modes) for knobs, modes in kinds)
        floors = (paired_floors_s(job, pipelines, each, None, limit_gib) for each in options)
        return min(float(each.fitting_s.min()) for each in floors)

    def of_traffic(self, layout: Parallelism, work_s: float) -> float:
        """Bound a state by its traffic, given a floor of its variant's work."""
        return traffic_floor_s(self._job.with_layout(layout), work_s, self._costs_of(layout))

    def can_hold(self, layout: Parallelism, saver: Saver, limit_gib: float) -> bool:
        """Say whether the weights and the optimizer state alone fit on the mean stage."""
        return self._costs_of(layout.but(**saver.knobs)).lasting_gib <= limit_gib

    def of_saver(
        self, layout: Parallelism, saver: Saver, pipelines: Settings, limit_gib: float
    ) -> PipelineFloors:
        saving = layout.but(**saver.knobs)
        job, costs = self._job.with_layout(saving), self._costs_of(saving)
        return paired_floors_s(job, pipelines, self._layers(layout, saver), costs, limit_gib)

    def _layers(self, layout: Parallelism, saver: Saver) -> list[Prices]:
        return self._options(layout.but(**self._no_state, **self._for_layers(layout, saver)), saver.modes)

    def _for_layers(self, layout: Parallelism, saver: Saver) -> Knobs:
        """Return a saver's knobs, or none if it changes only the model state."""
        if (key := tuple(saver.knobs.values())) not in self._changes_layers:
            plain, saving = (self._job.with_layout(each) for each in (layout, layout.but(**saver.knobs)))
            self._changes_layers[key] = changes_layers(plain, saving)
        return saver.knobs if self._changes_layers[key] else {}

    def _costs_of(self, layout: Parallelism) -> StateCosts:
        job = self._job.with_layout(layout)
        key = values_at(layout, *SHAPE_LEVELS, "state", "memory"), state_key(job)
        if key not in self._costs:
            self._costs[key] = state_costs(job)
        return self._costs[key]
