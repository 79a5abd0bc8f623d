"""Setting the error bands from runs whose whole source a fit did not see."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simlib.spec.confidence import Evidence, band_share, evidence_of
from simlib.spec.result import Result
from sweep.accuracy.measurements import Sample, time_of
from sweep.accuracy.scores import Pair

BAND_QUANTILE = 0.8
LEAST_VALIDATING_RUNS = 8
LEAST_VALIDATING_PEAKS = 20
LEAST_MEMORY_ERROR = 0.04
"""A margin for the versions and flags that a framework's measured peaks do not cover."""
WIDTHS = ("dense_error", "experts_error", "unvalidated_error", "traffic_error", "scale_error")
FIRST_WIDTH = 0.15


def coverage(samples: Sequence[Sample], framework: str) -> dict[str, object]:
    """Return the chips on which a framework has enough timed runs, and the most devices in any."""
    own = [
        each for each in samples if each.framework.name == framework and each.complete and each.step_time_s
    ]
    runs = Counter(each.hardware.chip for each in own)
    return {
        "chips": sorted(chip for chip, count in runs.items() if count >= LEAST_VALIDATING_RUNS),
        "most_devices": max((each.job.devices for each in own), default=1),
    }


def step_bands(by_source: Sequence[Pair]) -> dict[str, float]:
    """Return the widths that hold four runs in five, by quantile regression. Sources weigh the same.

    A run's evidence is what the other sources cover.
    """
    from scipy.optimize import minimize  # only a fit should pay for this slow import

    timed = [(run, result) for run, result in by_source if run.step_time_s and isinstance(result, Result)]
    runs, covered, evidence = [run for run, _ in timed], {}, []
    for run, result in timed:
        if (key := (run.group, run.framework.name)) not in covered:
            others = [each for each in runs if each.group != run.group]
            covered[key] = replace(run.framework.accuracy, **coverage(others, run.framework.name))  # type: ignore[arg-type]
        job = replace(run.job, framework=replace(run.framework, accuracy=covered[key]))
        evidence.append(evidence_of(job, result.breakdown_s))
    errors = np.array([abs((run.step_time_s or 0) / time_of(result) - 1) for run, result in timed])
    weights, columns = _by_source([run.group for run in runs]), Evidence._make(np.array(evidence, float).T)

    def widths_of(logs: np.ndarray) -> dict[str, float]:
        dense, experts, unvalidated, traffic, scale = np.exp(logs).tolist()
        return dict(zip(WIDTHS, (dense, dense + experts, dense + unvalidated, traffic, scale), strict=True))

    def pinball(logs: np.ndarray) -> float:
        beyond = errors - band_share(replace(runs[0].framework.accuracy, **widths_of(logs)), columns)  # type: ignore[arg-type]
        return float(weights @ np.maximum(BAND_QUANTILE * beyond, (BAND_QUANTILE - 1) * beyond))

    return widths_of(minimize(pinball, np.log([FIRST_WIDTH] * len(WIDTHS)), method="Powell").x)


def calibrated_error(pairs: Sequence[Pair]) -> dict[str, float]:
    errors = [(run.group, run.step_time_s / time_of(result) - 1) for run, result in pairs if run.step_time_s]
    return {"calibrated_error": _quantile(errors, BAND_QUANTILE)} if errors else {}


def other_errors(by_model: Sequence[Pair]) -> dict[str, float]:
    """Return the median error between two good layouts, and by how much a real peak may exceed ours."""
    sweeps = defaultdict(list)
    for sample, prediction in by_model:
        if sample.sweep and sample.step_time_s:
            sweeps[sample.group, sample.sweep].append((time_of(prediction), sample.step_time_s))
    # How wrongly a sweep's first choice is set against each of the next four.
    gaps = [
        (group, (measured_s / predicted_s) / (min(times)[1] / min(times)[0]) - 1)
        for (group, _), times in sweeps.items()
        for predicted_s, measured_s in sorted(times)[1:5]
    ]
    shortfalls = [(run.group, share) for run, share in _shortfalls(by_model)]
    errors = {"ranking_error": (gaps, 0.5), "memory_error": (shortfalls, BAND_QUANTILE)}
    return {key: _quantile(values, share) for key, (values, share) in errors.items() if values}


def own_memory_error(pairs: Sequence[Pair], framework: str, shared_error: float) -> float | None:
    """Return a framework's own memory error, if it has enough measured peaks and they show a smaller one."""
    own = [share for run, share in _shortfalls(pairs) if run.framework.name == framework]
    if len(own) < LEAST_VALIDATING_PEAKS:
        return None
    error = max(LEAST_MEMORY_ERROR, float(np.quantile(own, BAND_QUANTILE)))
    return error if error < shared_error else None


def _shortfalls(pairs: Sequence[Pair]) -> list[tuple[Sample, float]]:
    """Return the share by which each allocated peak exceeded ours. A prediction too high does no harm."""
    return [
        (run, max(0.0, run.peak_memory_gib / result.peak_memory_gib - 1))
        for run, result in pairs
        if isinstance(result, Result) and result.peak_memory_gib
        if run.peak_memory_gib and run.memory_kind == "allocated"
    ]


def _quantile(errors: list[tuple[str, float]], share: float) -> float:
    groups, sizes = zip(*errors, strict=True)
    return float(np.quantile(np.abs(sizes), share, weights=_by_source(groups), method="inverted_cdf"))


def _by_source(groups: Sequence[str]) -> np.ndarray:
    counts = Counter(groups)
    return np.array([1 / counts[group] for group in groups])
