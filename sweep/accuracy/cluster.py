"""Fitting a cluster's hardware and framework to its own measurements, near the presets where they are few.

Collectives fit ``links.*``, GEMMs ``gemm.*``, attention ``attention.*`` and streams ``stream.*``. A
datasheet's rate moves only if the largest calls are off by over a quarter, or would need an efficiency above
1. Step times fit one broad factor on every part of a step, and a narrow one on each of ``framework.time.*``.
Allocated peaks fit the two corrections of ``framework.memory``. A constant that no row depends on stays.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import exp, log
from typing import Literal, NamedTuple

import numpy as np

from simlib.formats.measured.kernels import CollectiveCall
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Gemm, Stream
from sweep.accuracy.bands import BAND_QUANTILE
from sweep.accuracy.calls import call_observations, is_large, kernel_of, keys_of, needs_nics
from sweep.accuracy.fit import Factors, Observation, Parameter, Problem, constant, fitted, residuals_of
from sweep.accuracy.measurements import Sample, time_observations
from sweep.accuracy.run_observations import PEAK_CORRECTIONS, peak_observations

# How far the logarithm of a factor is expected to lie from 0.
BROAD, LOOSE, NARROW, TIGHT = 0.7, 0.2, 0.1, 0.04
LEAST_MOVE = 0.003
EFFICIENCY_RANGE = 1.25
"""A rate that is off by more than this factor is another rate, and not another efficiency."""
SCANNED_FACTORS = 2.0 ** (np.arange(-18 * 8, 7 * 8) / 8)
SCANNED_ROWS = 6
DENSE_GEMM_SIDE = 256
UNEXPLAINED_PERCENT = 4
"""The mean error of runs above which their network is fitted too."""
TIME_ENDINGS = ("_slowdown", "_us", "_ms")
"""The framework's constants that are proportional to a time."""
LEAST_OVERHEAD = 0.01
FEWEST_RUNS = 3
FASTEST_NIC_GBIT = 800
"""Of a ConnectX-8. Nodes that exchange much more for each device are joined by their devices' own links."""


class Rate(NamedTuple):
    """A datasheet figure, the constants that are shares of it, and the calls that it bounds."""

    key: str
    efficiencies: tuple[str, ...]
    bounds: Callable[[Sample], bool]


def _is_dense_gemm(sample: Sample) -> bool:
    kernel = kernel_of(sample)
    return isinstance(kernel, Gemm) and kernel.dtype != "fp8" and min(kernel[:3]) >= DENSE_GEMM_SIDE


def _is_on_links(sample: Sample) -> bool:
    return isinstance(sample.work, CollectiveCall) and not needs_nics(sample) and is_large(sample)


LINK_EFFICIENCIES = tuple(
    f"links.{name}_efficiency" for name in ("gather", "all_reduce", "in_switch", "all_to_all", "send")
)
NIC_RATE = Rate(
    "inter_node_gbit_per_device", ("links.nic_efficiency",), lambda s: needs_nics(s) and is_large(s)
)
RATES = (
    Rate("hbm_gb_per_s", ("stream.efficiency",), lambda s: isinstance(kernel_of(s), Stream) and is_large(s)),
    Rate("peak_tflops", ("gemm.efficiency",), _is_dense_gemm),
    Rate("intra_node_gb_per_s", LINK_EFFICIENCIES, _is_on_links),
    NIC_RATE,
)


@dataclass(frozen=True)
class Cluster:
    """A hardware and a framework, with the samples that were measured on them."""

    hardware: Hardware
    framework: Framework
    samples: Sequence[Sample]

    def scaled(self, factors: Factors) -> "Cluster":
        moved = {parameter: factor for parameter, factor in factors.items() if abs(log(factor)) > LEAST_MOVE}
        return Cluster(
            fitted(self.hardware, moved), fitted(self.framework, moved), rescaled(self.samples, moved)
        )

    def fit(self, observations: Sequence[Observation], parameters: Iterable[Parameter]) -> "Cluster":
        return self.scaled(Problem(observations, parameters).solve()) if observations else self

    @property
    def runs(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.is_run]

    def observations(self) -> dict[str, list[Observation]]:
        """Return the observations by what they measure, such as step times or GEMMs."""
        found: dict[str, list[Observation]] = defaultdict(list)
        for sample in self.samples:
            kernel = kernel_of(sample)
            what = "step time" if sample.is_run else type(kernel).__name__.lower() if kernel else "collective"
            found[what] += time_observations([sample])
            found["allocated memory"] += peak_observations([sample])
        return {what: observations for what, observations in found.items() if observations}


def rescaled(samples: Iterable[Sample], factors: Factors) -> list[Sample]:
    """Return samples whose presets have these factors applied."""
    hardware = cache(lambda spec: fitted(spec, factors))
    framework = cache(lambda spec: fitted(spec, factors))
    return [replace(s, hardware=hardware(s.hardware), framework=framework(s.framework)) for s in samples]


def calibrate(cluster: Cluster, held: Collection[str] = ()) -> Cluster:
    """Fit the hardware to the calls, then the framework to the runs. ``held`` keys, as typed, stay.

    The fits minimise a robust loss, which can raise the mean error. A fit that does so is dropped.
    """
    calls = [sample for sample in cluster.samples if not sample.is_run]
    fit = _fit_calls(cluster, held)
    if _is_worse(
        replace(fit, samples=[s for s in fit.samples if not s.is_run]), replace(cluster, samples=calls)
    ):
        warnings.warn("no fit to the kernels and collectives beats the start, which is kept", stacklevel=1)
        fit = cluster
    if not cluster.runs:
        return fit
    fit = _with_evidence(_fit_step_times(fit, held))
    memory = [Parameter("framework", key, LOOSE) for key in PEAK_CORRECTIONS]
    fit = fit.fit(peak_observations(fit.runs), _without(memory, held))
    if _is_worse(fit, cluster):
        warnings.warn("no fit to the runs beats the start, which is kept", stacklevel=1)
        return cluster
    return fit


def _is_worse(fit: Cluster, start: Cluster) -> bool:
    """Compare the errors that ``calibrate`` reports, in which each kind of measurement counts alike."""
    after, before = (sum(map(error_percent, each.observations().values())) for each in (fit, start))
    return after > before


def _fit_calls(cluster: Cluster, held: Collection[str]) -> Cluster:
    preset, cluster = cluster.hardware, _with_supernode(cluster, held)
    for rate in RATES:
        cluster = _with_rate(cluster, rate, held)
    calls = call_observations(sample for sample in cluster.samples if not sample.is_run)
    return cluster.fit(calls, _without(_call_parameters(cluster, preset), held))


def _with_supernode(cluster: Cluster, held: Collection[str]) -> Cluster:
    """Join nodes into a supernode, as NVLink does across a rack, if no NIC could carry their collectives."""
    if "hardware.nodes_per_supernode" in held:
        return cluster
    by_nodes: dict[int, list[Sample]] = defaultdict(list)
    for sample in filter(NIC_RATE.bounds, cluster.samples):
        if isinstance(sample.work, CollectiveCall):
            by_nodes[sample.work.nodes].append(sample)
    most_gbit = EFFICIENCY_RANGE * max(FASTEST_NIC_GBIT, cluster.hardware.inter_node_gbit_per_device)
    for nodes in sorted(by_nodes, reverse=True):
        scanned = _with_rate(replace(cluster, samples=by_nodes[nodes]), NIC_RATE, ())
        if (gbit := scanned.hardware.inter_node_gbit_per_device) > most_gbit:
            warnings.warn(
                f"collectives on {nodes} nodes would need a NIC of {gbit:,.0f} Gbit/s for each device, so "
                "they are taken to share the devices' own links; hardware.nodes_per_supernode= sets that",
                stacklevel=1,
            )
            samples = [
                replace(s, hardware=replace(s.hardware, nodes_per_supernode=nodes)) for s in cluster.samples
            ]
            return Cluster(replace(cluster.hardware, nodes_per_supernode=nodes), cluster.framework, samples)
    return cluster


def _with_evidence(cluster: Cluster) -> Cluster:
    """Narrow the band for jobs like the runs, unless there are too few or the fit misses them by more."""
    jobs = [run.job for run in cluster.runs if run.step_time_s]
    if len(jobs) < FEWEST_RUNS:
        return cluster
    accuracy = cluster.framework.accuracy
    misses = np.abs(np.expm1(-residuals_of(time_observations(cluster.runs))))
    miss = float(np.quantile(misses, BAND_QUANTILE))

    def narrowed(error: float) -> float:
        return max(miss, min(error, accuracy.calibrated_error))

    has_experts = any(job.model.experts for job in jobs)
    accuracy = replace(
        accuracy,
        chips=(cluster.hardware.chip,),
        most_devices=max(job.devices for job in jobs),
        dense_error=narrowed(accuracy.dense_error),
        experts_error=narrowed(accuracy.experts_error) if has_experts else max(miss, accuracy.experts_error),
        traffic_error=0.0,
    )
    samples = [
        replace(each, framework=replace(each.framework, accuracy=accuracy)) for each in cluster.samples
    ]
    return Cluster(cluster.hardware, replace(cluster.framework, accuracy=accuracy), samples)


def _with_rate(cluster: Cluster, rate: Rate, held: Collection[str]) -> Cluster:
    """Find how far a rate is off, and move its efficiencies or else the rate itself.

    This is a scan, since a tier that does not bound the prediction has no slope for a fit to follow.
    Each kind of collective counts alike, so one that is slow for reasons of its own cannot outvote another.
    """
    by_kind: dict[str, list[Sample]] = defaultdict(list)
    for s in sorted(
        (s for s in cluster.samples if s.time_us and rate.bounds(s)), key=lambda s: s.time_us or 0
    ):
        by_kind[s.work.collective.kind if isinstance(s.work, CollectiveCall) else "kernel"].append(s)
    if not by_kind:
        return cluster
    longest = [time_observations(samples[-SCANNED_ROWS:]) for samples in by_kind.values()]
    on_rate = Parameter("hardware", rate.key, BROAD)

    def cost(factor: float) -> float:
        errors = [np.abs(residuals_of(each, {on_rate: factor})).mean() for each in longest]
        return float(np.mean(errors)) + TIGHT * abs(log(factor))

    factor = float(min(SCANNED_FACTORS, key=cost))
    headroom = 1 / constant(cluster.hardware, rate.efficiencies[0])
    if f"hardware.{rate.key}" in held or 1 / EFFICIENCY_RANGE <= factor <= min(EFFICIENCY_RANGE, headroom):
        shares = _without([Parameter("hardware", key, BROAD) for key in rate.efficiencies], held)
        return cluster.scaled(dict.fromkeys(shares, factor))
    return cluster.scaled({on_rate: factor})


def _call_parameters(cluster: Cluster, preset: Hardware) -> list[Parameter]:
    """A log of one collective speaks for the others too, and forward attention for the backward pass.

    Another peak means another chip, of whose kernels the preset says little.
    """
    new_rates = [
        rate.key for rate in RATES if constant(cluster.hardware, rate.key) != constant(preset, rate.key)
    ]
    parameters = [Parameter("hardware", key, BROAD) for key in new_rates]
    for key in keys_of(preset, "gemm", "stream", "attention", "links"):
        if key in LINK_EFFICIENCIES or any(
            key in rate.efficiencies for rate in RATES if rate.key in new_rates
        ):
            spread = TIGHT
        elif "peak_tflops" in new_rates and not key.startswith("links."):
            spread = 2 * BROAD
        else:
            spread = BROAD if key.endswith(("launch_us", "hop_us", "pipeline_us")) else LOOSE
        parameters.append(Parameter("hardware", key, spread))
    parameters.append(_shared("hardware", ("attention.efficiency", "attention.backward_efficiency"), BROAD))
    if any(map(_is_on_links, cluster.samples)) and "intra_node_gb_per_s" not in new_rates:
        parameters.append(_shared("hardware", LINK_EFFICIENCIES, LOOSE))
    return parameters


def _fit_step_times(cluster: Cluster, held: Collection[str]) -> Cluster:
    """A few runs cannot tell costs apart, so one broad factor scales all, and each has a narrow one too."""
    if not (observations := time_observations(cluster.runs)):
        return cluster
    keys = [key for key in keys_of(cluster.framework, "time") if f"framework.{key}" not in held]
    slower = exp(-float(np.median(residuals_of(observations))))
    cluster = cluster.scaled(_slowing(cluster.framework, keys, slower))
    observations = time_observations(cluster.runs)
    parameters = [Parameter("framework", key, NARROW) for key in keys]
    if times := [key for key in keys if key.endswith(TIME_ENDINGS)]:
        parameters.append(_shared("framework", times, BROAD))
    software = cluster.fit(observations, parameters)
    if _step_error_percent(software) < UNEXPLAINED_PERCENT:
        return software
    network = _without([Parameter("hardware", "links.nic_efficiency", BROAD)], held)
    both = cluster.fit(observations, [*parameters, *network])
    return both if _step_error_percent(both) < _step_error_percent(software) / 2 else software


def _slowing(framework: Framework, keys: Iterable[str], slower: float) -> Factors:
    """Return the factors that make every part of a step so much slower. An overhead is a slowdown less 1."""
    factors = {}
    for key in keys:
        if key.endswith(TIME_ENDINGS):
            factors[Parameter("framework", key, BROAD)] = slower
        elif key.endswith("_overhead") and (overhead := constant(framework, key)):
            factors[Parameter("framework", key, BROAD)] = (
                max((1 + overhead) * slower - 1, LEAST_OVERHEAD) / overhead
            )
    return factors


def error_percent(observations: Iterable[Observation]) -> float:
    """Return the mean absolute error."""
    return float(np.abs(np.expm1(residuals_of(observations))).mean() * 100)


def _step_error_percent(cluster: Cluster) -> float:
    return error_percent(time_observations(cluster.runs))


def _shared(group: Literal["hardware", "framework"], keys: Sequence[str], spread: float) -> Parameter:
    return Parameter(group, keys[0], spread, also=tuple(keys[1:]))


def _without(parameters: Iterable[Parameter], held: Collection[str]) -> list[Parameter]:
    return [p for p in parameters if not any(f"{p.group}.{key}" in held for key in (p.key, *p.also))]
