"""Fitting the shipped frameworks to training runs, and measuring the error on runs that a fit did not see."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from typing import Any, Literal

import numpy as np

from simlib.spec.hardware import Hardware
from simlib.spec.transformer import Transformer
from sweep.accuracy.bands import calibrated_error, coverage, other_errors, own_memory_error, step_bands
from sweep.accuracy.cluster import Cluster, calibrate, rescaled
from sweep.accuracy.fit import (
    Factors,
    Observation,
    Parameter,
    constant,
    fitted,
    residuals_of,
    with_constant,
)
from sweep.accuracy.large_fit import LargeProblem
from sweep.accuracy.measurements import Sample, time_of
from sweep.accuracy.preset_text import SHARED, Constants
from sweep.accuracy.run_observations import MOST_ROWS, memory_observations, step_observations
from sweep.accuracy.scores import Pair, score
from sweep.config.presets import SHIPPED
from sweep.config.yaml_file import read_yaml

MODEL_FOLDS = 5
ROUNDS = 4
USUAL_HEAD_DIM = 128
LEAST_STACK_RUNS = 12
MIDDLE = "generic"
"""It stands for every stack, and so has the shared constants and none of its own."""
LEAST_IDENTIFIED = 0.3
"""A framework or a chip keeps a constant of its own if the runs remove this share of its prior variance."""
SCANNED_FACTORS = (1.0, 4.0, 16.0, 64.0, 256.0)


@dataclass(frozen=True)
class Refit:
    constants: Constants
    """For each (group, preset), its new values by dotted key."""
    errors: list[dict[str, object]]
    held_out: list[Sample]
    """The complete runs, each under the constants of a fit that did not see its source."""


def refit(samples: Sequence[Sample], on_step: Callable[[int, int], None] | None = None) -> Refit:
    """Start from conf/priors.yaml, so that the result does not depend on the constants now shipped."""
    priors = read_yaml(SHIPPED / "priors.yaml")
    samples = _at_priors(samples, priors)
    parameters = _parameters(samples, priors)
    problems = []
    factors: Factors = {}
    for observe, is_memory in ((step_observations, False), (memory_observations, True)):
        rows, observations = zip(*observe(samples), strict=True)
        own = [each for each in parameters if each.key.startswith("memory.") == is_memory]
        problem, found = _solved(observations, own, on_step)
        problems.append((rows, problem))
        factors |= found
    scored = [sample for sample in samples if sample.complete]

    def blind(fold_of: Callable[[Sample], object]) -> list[Sample]:
        """Return the scored runs, each under the constants of a fit without its fold."""
        found = []
        for fold in dict.fromkeys(map(fold_of, scored)):
            others: Factors = {}
            for rows, problem in problems:
                others |= problem.without(np.array([fold_of(sample) == fold for sample in rows]))
            found += rescaled((sample for sample in scored if fold_of(sample) == fold), others)
        return found

    widths = sorted({_width(sample) for sample in samples})
    sources = sorted({sample.group for sample in samples})
    # A source whose name extends another's is a further set from the same people.
    by_source = blind(lambda sample: next(filter(sample.group.startswith, sources)))
    runs = {
        "in sample": _predict(rescaled(scored, factors)),
        "models held out": _predict(blind(lambda sample: widths.index(_width(sample)) % MODEL_FOLDS)),
        "sources held out": _predict(by_source),
        "after three runs": _after_three_runs(by_source),
    }
    constants = _constants(samples, factors, priors)
    errors = step_bands(runs["sources held out"]) | other_errors(runs["models held out"])
    errors |= calibrated_error(runs["after three runs"])
    constants["framework", SHARED] |= {f"accuracy.{key}": error for key, error in errors.items()}
    for name in {sample.framework.name for sample in samples}:
        own_error = own_memory_error(runs["models held out"], name, errors.get("memory_error", inf))
        constants["framework", name]["accuracy.memory_error"] = own_error
    return Refit(constants, _error_rows(runs), by_source)


def _solved(
    observations: Sequence[Observation],
    parameters: list[Parameter],
    on_step: Callable[[int, int], None] | None,
) -> tuple[LargeProblem, Factors]:
    """Fit all parameters, and in the last round only those that the runs identify."""
    start = {each: _scanned(observations, each) for each in parameters if each.spread > 2}
    problem = LargeProblem(observations, parameters, start)
    for done in range(ROUNDS):
        if on_step:
            on_step(done, ROUNDS)
        problem.measure_slopes()
        problem.improve()
        if done == ROUNDS - 2:
            problem.drop_unidentified(LEAST_IDENTIFIED)
    return problem, problem.improve()


def _scanned(observations: Sequence[Observation], parameter: Parameter) -> float:
    """Return a first factor for a constant that starts from almost nothing, where it has no slope."""
    own = [each for each in observations if parameter.applies_to(getattr(each, parameter.group))]
    return min(SCANNED_FACTORS, key=lambda factor: np.abs(residuals_of(own, {parameter: factor})).sum())


def _width(sample: Sample) -> int:
    assert isinstance(sample.job.model, Transformer)
    return sample.job.model.hidden


def _at_priors(samples: Sequence[Sample], priors: dict[str, Any]) -> list[Sample]:
    @cache
    def reset(spec: Any, group: Literal["hardware", "framework"]) -> Any:
        firsts = priors[group] | priors["single"].get(spec.name if group == "framework" else spec.chip, {})
        for key, (first, *_) in firsts.items():
            spec = with_constant(spec, key, first)
        return spec

    return [
        replace(s, hardware=reset(s.hardware, "hardware"), framework=reset(s.framework, "framework"))
        for s in samples
    ]


def _parameters(samples: Sequence[Sample], priors: dict[str, Any]) -> list[Parameter]:
    """Return a factor on each constant that all frameworks share, one for each framework, and each chip's."""
    parameters = []
    names = sorted({sample.framework.name for sample in samples} - {MIDDLE})
    for key, (_, shared, own, *limits) in priors["framework"].items():
        bounds = tuple(limits) or (0.0, inf)
        parameters.append(Parameter("framework", key, shared, bounds=bounds))
        parameters += [
            Parameter("framework", key, own, frozenset([name]), bounds=bounds) for name in names if own
        ]
    for name in sorted(priors["single"].keys() & names):
        parameters += [
            Parameter("framework", key, spread, frozenset([name]))
            for key, (_, spread) in priors["single"][name].items()
        ]
    for chip, hardware in sorted({sample.hardware.chip: sample.hardware for sample in samples}.items()):
        owners = frozenset({chip, *(each.hardware.name for each in samples if each.hardware.chip == chip)})
        least = _least_slowdowns(hardware, priors)
        parameters += [
            Parameter("hardware", key, spread, owners, bounds=(least.get(key, 1.0), inf))
            for key, (_, spread) in (priors["hardware"] | priors["single"].get(chip, {})).items()
        ]
    return parameters


def _least_slowdowns(chip: Hardware, priors: dict[str, Any]) -> dict[str, float]:
    """Return the slowdowns below which the fastest possible framework would beat the datasheet."""
    attention, dims = chip.attention, 2 * USUAL_HEAD_DIM
    shares_of_peak = {
        "gemm_slowdown": chip.gemm.efficiency,
        "attention_slowdown": attention.efficiency * dims / (dims + attention.softmax_dims),
        "pointwise_slowdown": chip.stream.efficiency,
    }
    least = {
        f"training.{key}": share / priors["framework"][f"time.{key}"][3]
        for key, share in shares_of_peak.items()
    }
    return least | {"training.fp8_slowdown": chip.gemm.fp8_efficiency}


def _predict(samples: Iterable[Sample]) -> list[Pair]:
    return [(sample, sample.predict()) for sample in samples]


def _after_three_runs(samples: Sequence[Sample]) -> list[Pair]:
    """Calibrate on three runs of each source's largest stack, and predict some of that stack's others."""
    stacks, pairs, done = defaultdict(list), [], set()
    for sample in (each for each in samples if each.step_time_s):
        stacks[sample.group, sample.hardware.name, sample.framework.name].append(sample)
    for (source, *_), runs in sorted(stacks.items(), key=lambda stack: -len(stack[1])):
        if len(runs) >= LEAST_STACK_RUNS and source not in done:
            done.add(source)
            given = [replace(runs[len(runs) * sixth // 6], memory_kind=None) for sixth in (1, 3, 5)]
            before = Cluster(given[0].hardware, given[0].framework, given)
            after, lines = calibrate(before), {run.line for run in given}
            for run in (run for run in runs[:: 1 + len(runs) // MOST_ROWS] if run.line not in lines):
                framework = replace(run.framework, time=after.framework.time)
                pairs.append((run, run.predict(replace(run.hardware, links=after.hardware.links), framework)))
    return pairs


def _constants(samples: Sequence[Sample], factors: Factors, priors: dict[str, Any]) -> Constants:
    constants: Constants = defaultdict(dict)
    shared = fitted(samples[0].framework, {p: factor for p, factor in factors.items() if p.owners is None})
    constants["framework", SHARED] = {key: constant(shared, key) for key in priors["framework"]}
    for sample in {(sample.hardware.name, sample.framework.name): sample for sample in samples}.values():
        hardware, framework = fitted(sample.hardware, factors), fitted(sample.framework, factors)
        own = [p.key for p in factors if p.owners and p.applies_to(framework)]
        constants["framework", framework.name] = dict.fromkeys(priors["framework"]) | {
            key: constant(framework, key) for key in own
        }
        keys = priors["hardware"] | priors["single"].get(hardware.chip, {})
        constants["hardware", hardware.chip] = {key: constant(hardware, key) for key in keys}
    for group, name in list(constants):
        if group == "framework" and name != SHARED:
            covered = coverage(samples, name)
            constants[group, name] |= {f"accuracy.{key}": value for key, value in covered.items()}
    return constants


def _error_rows(runs: dict[str, list[Pair]]) -> list[dict[str, object]]:
    scores = {name: score(pairs) for name, pairs in runs.items()}
    rows: list[dict[str, object]] = [
        {"figure": f"step time: {group}"}
        | {name: each.time[group].percent for name, each in scores.items() if group in each.time}
        for group in scores["in sample"].time
    ]
    for figure in scores["in sample"].headlines():
        rows.append(
            {"figure": figure} | {name: each.headlines().get(figure) for name, each in scores.items()}
        )
    by_run = {name: _mean_error_percent(pairs) for name, pairs in runs.items()}
    return [*rows, {"figure": "step time, each run alike", **by_run}]


def _mean_error_percent(pairs: list[Pair]) -> float | None:
    errors = [abs(time_of(result) / run.step_time_s - 1) for run, result in pairs if run.step_time_s]
    return 100 * float(np.mean(errors)) if errors else None
