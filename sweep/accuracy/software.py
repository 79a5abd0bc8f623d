"""Fitting the shipped frameworks to training runs, and measuring the error on runs that a fit did not see."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from simlib.spec.result import Result
from simlib.spec.transformer import Transformer
from sweep.accuracy.fit import Factors, Parameter, Problem, constant, fitted
from sweep.accuracy.measurements import Sample, time_of
from sweep.accuracy.preset_text import SHARED, Constants
from sweep.accuracy.run_observations import memory_observations, step_observations
from sweep.accuracy.scores import Pair, score
from sweep.config.presets import SHIPPED
from sweep.config.yaml_file import read_yaml

MODEL_FOLDS = 5
BAND_QUANTILE = 0.8
LEAST_VALIDATING_RUNS = 8


@dataclass(frozen=True)
class Refit:
    constants: Constants
    """For each (group, preset), its new values by dotted key."""
    errors: list[dict[str, object]]


def refit(samples: Sequence[Sample], on_step: Callable[[int, int], None] | None = None) -> Refit:
    """Start from conf/priors.yaml, so that the result does not depend on the constants now shipped."""
    priors = read_yaml(SHIPPED / "priors.yaml")
    samples = _at_priors(samples, priors)
    parameters = _parameters(samples, priors)
    problems = []
    for observe, is_memory in ((step_observations, False), (memory_observations, True)):
        rows, observations = zip(*observe(samples), strict=True)
        problems.append(
            (rows, Problem(observations, (p for p in parameters if p.key.startswith("memory.") == is_memory)))
        )
    factors = {p: factor for _, problem in problems for p, factor in problem.solve(on_step).items()}
    scored = [sample for sample in samples if sample.complete]

    def held_out(fold_of: Callable[[Sample], object]) -> list[Pair]:
        pairs = []
        for fold in dict.fromkeys(map(fold_of, scored)):
            blind: Factors = {}
            for rows, problem in problems:
                blind |= problem.without(np.array([fold_of(sample) == fold for sample in rows]))
            pairs += _predict((sample for sample in scored if fold_of(sample) == fold), blind)
        return pairs

    widths = sorted({_width(sample) for sample in samples})
    sources = sorted({sample.group for sample in samples})
    runs = {
        "in sample": _predict(scored, factors),
        "models held out": held_out(lambda sample: widths.index(_width(sample)) % MODEL_FOLDS),
        # A source whose name extends another's is a further set from the same people.
        "sources held out": held_out(lambda sample: next(filter(sample.group.startswith, sources))),
    }
    constants = _constants(samples, factors, priors)
    constants["framework", SHARED] |= _bands(runs["models held out"], runs["sources held out"])
    return Refit(constants, _error_rows(runs))


def _width(sample: Sample) -> int:
    assert isinstance(sample.job.model, Transformer)
    return sample.job.model.hidden


def _at_priors(samples: Sequence[Sample], priors: dict[str, Any]) -> list[Sample]:
    @cache
    def reset(spec: Any, group: Literal["hardware", "framework"]) -> Any:
        firsts = priors[group] | (priors["single"].get(spec.name, {}) if group == "framework" else {})
        ratios = {
            Parameter(group, key, 0.0): first / constant(spec, key) for key, (first, *_) in firsts.items()
        }
        return fitted(spec, ratios)

    return [
        replace(s, hardware=reset(s.hardware, "hardware"), framework=reset(s.framework, "framework"))
        for s in samples
    ]


def _parameters(samples: Sequence[Sample], priors: dict[str, Any]) -> list[Parameter]:
    parameters = [Parameter("framework", key, spread) for key, (_, spread, _) in priors["framework"].items()]
    for name in sorted({sample.framework.name for sample in samples}):
        own = {
            key: spread * priors["closeness"].get(name, 1)
            for key, (_, _, spread) in priors["framework"].items()
        }
        own |= {key: spread for key, (_, spread) in priors["single"].get(name, {}).items()}
        parameters += [
            Parameter("framework", key, spread, frozenset([name])) for key, spread in own.items() if spread
        ]
    for chip in sorted({sample.hardware.chip for sample in samples}):
        names = frozenset(
            {chip, *(sample.hardware.name for sample in samples if sample.hardware.chip == chip)}
        )
        parameters += [
            Parameter("hardware", key, spread, names) for key, (_, spread) in priors["hardware"].items()
        ]
    return parameters


def _predict(samples: Iterable[Sample], factors: Factors) -> list[Pair]:
    refitted: Callable[[Any], Any] = cache(lambda spec: fitted(spec, factors))
    return [
        (sample, sample.predict(refitted(sample.hardware), refitted(sample.framework))) for sample in samples
    ]


def _constants(samples: Sequence[Sample], factors: Factors, priors: dict[str, Any]) -> Constants:
    constants: Constants = defaultdict(dict)
    shared = fitted(samples[0].framework, {p: factor for p, factor in factors.items() if p.owners is None})
    constants["framework", SHARED] = {key: constant(shared, key) for key in priors["framework"]}
    for sample in {(sample.hardware.name, sample.framework.name): sample for sample in samples}.values():
        for group, spec, name in (
            ("hardware", fitted(sample.hardware, factors), sample.hardware.chip),
            ("framework", fitted(sample.framework, factors), sample.framework.name),
        ):
            own = (p.key for p in factors if p.group == group and p.owners and spec.name in p.owners)
            constants[group, name] = {key: constant(spec, key) for key in own}
    chips: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        chips[sample.framework.name] += [sample.hardware.chip] * bool(sample.complete and sample.step_time_s)
    for name, seen in chips.items():
        validated = sorted({chip for chip in seen if seen.count(chip) >= LEAST_VALIDATING_RUNS})
        constants["framework", name]["accuracy.chips"] = validated if name not in priors["closeness"] else []
    return constants


def _bands(by_model: list[Pair], by_source: list[Pair]) -> dict[str, float]:
    """Return the errors that four held-out runs in five stay within, with each source weighing the same."""

    def band(errors: list[tuple[str, float]], quantile: float) -> float:
        groups = [group for group, _ in errors]
        weights = [1 / groups.count(group) for group in groups]
        sizes = [abs(error) for _, error in errors]
        return float(np.quantile(sizes, quantile, weights=weights, method="inverted_cdf"))

    def time_errors(pairs: Iterable[Pair]) -> list[tuple[str, float]]:
        return [(s.group, s.step_time_s / time_of(p) - 1) for s, p in pairs if s.step_time_s]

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
    memory = [
        (s.group, s.peak_memory_gib / p.peak_memory_gib - 1)
        for s, p in by_model
        if isinstance(p, Result) and p.peak_memory_gib and s.peak_memory_gib and s.memory_kind == "allocated"
    ]
    errors = {
        "dense_error": time_errors(pair for pair in by_model if not pair[0].job.model.experts),
        "experts_error": time_errors(pair for pair in by_model if pair[0].job.model.experts),
        "unvalidated_error": time_errors(by_source),
        "ranking_error": gaps,
        "memory_error": memory,
    }
    return {
        f"accuracy.{key}": band(values, 0.5 if values is gaps else BAND_QUANTILE)
        for key, values in errors.items()
        if values
    }


def _error_rows(runs: dict[str, list[Pair]]) -> list[dict[str, object]]:
    scores = {name: score(pairs) for name, pairs in runs.items()}
    rows: list[dict[str, object]] = [
        {"figure": f"step time: {group}"} | {name: each.time[group].percent for name, each in scores.items()}
        for group in scores["in sample"].time
    ]
    for figure in scores["in sample"].headlines():
        rows.append({"figure": figure} | {name: each.headlines()[figure] for name, each in scores.items()})
    return rows
