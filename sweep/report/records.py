"""A result with what it takes to repeat it, its name, and its rank among others."""

import math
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
from sweep.config.request import Request

_STATUS_ORDER = ("ok", "oom", "invalid")
_KNOB_PREFIX = "parallelism."
_DEFAULT_LAYOUT = Parallelism()
_TRAINING_DEFAULTS = {
    each.name: each.default for each in fields(Train) if each.default is not MISSING and each.name != "dtype"
}
_SHORT_PARTS = {"optimizer": "opt", "optimizer_state": "state", "activations": "act"}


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

    def name(self) -> str:
        """Return the layout's name, followed by what else sets it apart in a grid."""
        words = [layout_name(self.result.parallelism)]
        for key, value in self.scenario().items():
            name = key.removeprefix("train.")
            words.append(f"{name}={value}" if name in _TRAINING_DEFAULTS else value)
        return " ".join(words)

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


def job_title(job: Job) -> str:
    return f"{job.model.name} on {job.devices} × {job.hardware.name}"


def layout_name(parallelism: Parallelism) -> str:
    """Return a short name, which leaves out most knobs that are at their default.

    >>> layout_name(Parallelism.filled(kp1=2, kp2=8, pp=4, vpp=5, zero=1, recompute="selective"))
    'tp8-cp2-pp4-vpp5-mb1-z1-selective'
    >>> layout_name(Parallelism.filled(split="CR", kp1=2, kp2=4))
    'kp1_2-kp2_4-pp1-mb1-z0'
    >>> layout_name(Parallelism.filled(zero=3, shard_group=8, offload="optimizer+weights"))
    'tp1-pp1-mb1-z3-shard8-offload_opt+weights'
    """
    p = parallelism
    is_rc = p.split == "RC"
    offloaded = "+".join(_SHORT_PARTS.get(part, part) for part in p.offload.split("+"))
    # Each word stands for the knobs of its key. The stages are too long for a name.
    words = {
        "split kp2": (f"tp{p.kp2}" if is_rc else f"kp1_{p.kp1}-kp2_{p.kp2}", True),
        "kp1": (f"cp{p.kp1}", is_rc and p.kp1 > 1),
        "cp_algo ulysses_degree": (
            f"{p.cp_algo}{p.ulysses_degree or ''}",
            is_rc and p.kp1 > 1 and p.cp_algo != "ring",
        ),
        "pp stages": (f"pp{p.pp}", True),
        "vpp": (f"vpp{p.vpp}", p.vpp > 1),
        "schedule": (p.schedule, p.schedule not in ("1f1b", "interleaved")),
        "ep": (f"ep{p.ep}", p.ep > 1),
        "etp": (f"etp{p.etp}", p.etp > 1),
        "placement": (p.placement, p.placement != "contiguous"),
        "redundant_experts": (f"spare{p.redundant_experts}", p.redundant_experts > 0),
        "embedding lookahead": (f"cache{p.lookahead}", p.embedding == "cache"),
        "example_routing": ("routed", p.example_routing == "optimized"),
        "micro_batch": (f"mb{p.micro_batch}", True),
        "zero": (f"z{p.zero}", True),
        "shard_group": (f"shard{p.shard_group}", p.shard_group is not None),
        "sequence_parallel": ("nosp", is_rc and p.kp2 > 1 and not p.sequence_parallel),
        "recompute recompute_layers": (f"{p.recompute}{p.recompute_layers or ''}", p.recompute != "none"),
        "offload": (f"offload_{offloaded}", p.offload != "none"),
        **{name: (name, bool(getattr(p, name))) for name in SWITCHES},
    }
    worded = " ".join(words).split()
    for knob in (knob for knob in KNOBS if knob not in worded):  # a new knob goes by its own name
        words[knob] = f"{knob}_{getattr(p, knob)}", not is_default(p, knob)
    return "-".join(word for word, shown in words.values() if shown)


def is_default(layout: Parallelism, knob: str) -> bool:
    return bool(getattr(layout, knob) == getattr(_DEFAULT_LAYOUT, knob))


def knob_value(knob: str, value: object) -> object:
    """Return a knob's value, with a word for None. That stands for all layers, or all replicas."""
    if value is None:
        return "all" if knob in ("recompute_layers", "shard_group") else "none"
    return value


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Return the layouts that fit, fastest first, then those that do not, then the invalid ones."""
    return sorted(
        entries, key=lambda e: (_STATUS_ORDER.index(e.result.status), e.result.step_time_s or math.inf)
    )


def is_too_close(result: Result, best: Result) -> bool:
    """Say whether a slower layout of the same job may really be the faster."""
    if result is best or result.status != "ok" or not (result.step_time_s and best.step_time_s):
        return False
    return result.step_time_s <= best.step_time_s * (1 + (best.too_close_within or 0))


def close_calls(order: Sequence[Entry]) -> list[bool]:
    """Say of each ranked entry whether it is too close to call against the best of its own job."""
    bests = {tuple(entry.scenario().values()): entry.result for entry in reversed(order)}
    return [is_too_close(entry.result, bests[tuple(entry.scenario().values())]) for entry in order]


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a group of values under flat, dotted names."""
    return {f"{prefix}.{name}": value for name, value in values.items()}
