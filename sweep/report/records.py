"""A result with what it takes to repeat it, its name, and its rank among others."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any

from simlib.formats.measured.training_log import Measured
from simlib.spec.job import Job, Train
from simlib.spec.parallelism import KNOBS, Parallelism
from simlib.spec.result import FORMAT_VERSION, Result
from simlib.spec.switches import SWITCHES
from sweep.config.budget import Budget
from sweep.config.presets import GROUPS
from sweep.config.request import Request
from sweep.report.names import layout_name

_STATUS_ORDER = ("ok", "oom", "invalid")
_KNOB_PREFIX = "parallelism."
_SELDOM_NAMED = (
    "stages",
    "schedule",
    "cp_algo",
    "ulysses_degree",
    "sequence_parallel",
    "recompute_layers",
    "lookahead",
)
_TRAINING_DEFAULTS = {
    each.name: each.default for each in fields(Train) if each.default is not MISSING and each.name != "dtype"
}


@dataclass(frozen=True)
class Entry:
    """One simulated layout, as every table, file and MLflow run receives it."""

    result: Result
    overrides: tuple[str, ...]
    """The arguments that make ``simulate`` give this result again."""
    job_yaml: str
    varied: dict[str, str] = field(default_factory=dict)
    """The keys that a grid sweeps, with their values here."""
    budget: Budget | None = None
    job: Job | None = field(default=None, compare=False, repr=False)
    """The job that was laid out. Its own layout may be another than the result's."""
    measured: Measured | None = None
    """What a real run of this layout measured."""

    def record(self) -> dict[str, Any]:
        """Return the JSON object that ``simulate`` prints."""
        result = self.result
        return {
            "format_version": FORMAT_VERSION,
            "status": result.status,
            "reason": result.reason,
            **self.figures(),
            **self.measured_figures(),
            "step_time_band_s": result.step_time_band_s,
            "unvalidated": result.unvalidated,
            "params": result.params,
            "active_params": result.active_params,
            "segment_nodes": result.segment_nodes,
            "idle_rack_devices": result.idle_rack_devices,
            "microbatches": result.microbatches,
            "breakdown_s": dict(result.breakdown_s),
            "memory_gib": dict(result.memory_gib),
            "parallelism": self.knobs(),
            "pipeline": self.pipeline(),
            "unlaunchable": result.unlaunchable,
            "warnings": list(result.warnings),
            "overrides": list(self.overrides),
        }

    def pipeline(self) -> dict[str, Any] | None:
        """Return the timeline's end, its bubbles by cause and each stage's peak, if there is a pipeline."""
        if self.result.detail is None or self.result.parallelism.pp == 1:
            return None
        step = self.result.detail.pipeline()
        return {"end_time_s": step.end_time, "bubbles": step.bubbles, "peak_memory_gib": step.peak_memory}

    def figures(self) -> dict[str, float | None]:
        """Return the numbers by which layouts are compared."""
        names: tuple[str, ...] = ("step_time_s", "tokens_per_s", "mfu", "peak_memory_gib", "expert_imbalance")
        names += ("host_memory_gib", "trainable_params")
        return {name: getattr(self.result, name) for name in names} | self.run_figures()

    def measured_figures(self) -> dict[str, float | None]:
        names = ("step_time_s", "peak_memory_gib") if self.measured else ()
        return {f"measured_{name}": getattr(self.measured, name) for name in names}

    def run_figures(self) -> dict[str, float | None]:
        """Return the days, device-hours and cost of the whole run, as far as they were asked for."""
        return self.budget.figures(self.result) if self.budget else {}

    def knobs(self) -> dict[str, Any]:
        return knobs_of(self.result)

    def training(self) -> dict[str, Any]:
        """Return the keys for adapters, the optimizer and packed documents that are not at their default."""
        values = {name: getattr(self.job.train, name) for name in _TRAINING_DEFAULTS} if self.job else {}
        return {f"train.{name}": value for name, value in values.items() if value != _TRAINING_DEFAULTS[name]}

    def scenario(self) -> dict[str, str]:
        """Return the swept keys that are not knobs."""
        return {key: value for key, value in self.varied.items() if not key.startswith(_KNOB_PREFIX)}

    def identity(self) -> object:
        """Return what is equal for two entries of one layout of one job."""
        return self.result.parallelism, *self.varied.values()

    def unnamed_knobs(self) -> list[str]:
        """Return, as knob=value, the knobs that a grid sweeps and that the layout's name may not show."""
        swept = {key.removeprefix(_KNOB_PREFIX): value for key, value in self.varied.items()}
        return [f"{knob}={swept[knob]}" for knob in _SELDOM_NAMED if knob in swept]

    def name(self) -> str:
        """Return the layout's name, followed by what else sets it apart in a grid."""
        others = (
            value if key in GROUPS else f"{key.rpartition('.')[2]}={value}"
            for key, value in self.scenario().items()
        )
        return " ".join([layout_name(self.result.parallelism), *self.unnamed_knobs(), *others])

    def command(self) -> str:
        """Return the shell command that repeats this result, without the knobs that ``simulate`` fills in."""
        layout = self.result.parallelism
        layout = layout.but(stages="even") if layout.pp == 1 and self.result.step_time_s else layout
        needed = asdict(layout)
        for knob in reversed(KNOBS):
            if Parallelism.filled(**(fewer := {k: v for k, v in needed.items() if k != knob})) == layout:
                needed = fewer
        implied = tuple(f"{_KNOB_PREFIX}{knob}=" for knob in KNOBS if knob not in needed)
        if self.job:  # a switch that is off need not be named, unless the job itself turns it on
            off = (name for name in SWITCHES if not getattr(self.job.framework, name))
            implied += tuple(f"framework.{name}=false" for name in off if name in self.job.free_switches)
        return shlex.join(
            ["shardsweep", "simulate", *(w for w in self.overrides if not w.startswith(implied))]
        )


def knobs_of(result: Result) -> dict[str, Any]:
    """Return every knob, and ``dp``, as JSON values. A switch is true where it took effect."""
    knobs = (
        asdict(result.parallelism) | {name: name in result.switches for name in SWITCHES} | {"dp": result.dp}
    )
    return {name: list(value) if isinstance(value, tuple) else value for name, value in knobs.items()}


def entry_of(request: Request[Any], result: Result, varied: dict[str, str] | None = None) -> Entry:
    """Return the entry of a request's own layout."""
    overrides = request.overrides(result.parallelism)
    return Entry(
        result, overrides, request.job_yaml(), varied or {}, request.budget, request.job, request.measured
    )


def chosen_entry(request: Request[Any], result: Result) -> Entry:
    """Return the entry of a layout that was chosen for a request."""
    layout = result.parallelism
    return Entry(result, request.overrides(layout), request.job_yaml(layout), {}, request.budget, request.job)


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Return the layouts that fit, those that do not, and the invalid ones; of each, the soonest done first.

    Jobs may differ in their batch, so they are compared by tokens a second, or by days where those are known.
    """

    def rank(entry: Entry) -> tuple[int, float, float]:
        result = entry.result
        return (
            _STATUS_ORDER.index(result.status),
            entry.run_figures().get("days") or 0,
            -(result.tokens_per_s or 0),
        )

    return sorted(entries, key=rank)


def is_too_close(result: Result, best: Result) -> bool:
    """Say whether a slower layout of the same job may really be the faster."""
    if result is best or result.status != "ok" or not (result.tokens_per_s and best.tokens_per_s):
        return False
    return best.tokens_per_s <= result.tokens_per_s * (1 + (best.too_close_within or 0))


def close_calls(order: Sequence[Entry]) -> list[bool]:
    """Say of each ranked entry whether it is too close to call against the best of its own job."""
    bests = {tuple(entry.scenario().values()): entry.result for entry in reversed(order)}
    return [is_too_close(entry.result, bests[tuple(entry.scenario().values())]) for entry in order]


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a group of values under flat, dotted names."""
    return {f"{prefix}.{name}": value for name, value in values.items()}
