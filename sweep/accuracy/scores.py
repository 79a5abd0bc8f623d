"""How far predictions lie from measurements, in percent.

Errors and regrets are given for each ``Sample.group``. A headline is their mean, so that a large source
does not drown a small one.

Only verdicts on memory are pooled over rows. Regret needs a *sweep* of five timed layouts of one job. Those
that we say do not fit rank last in it, and a tie goes to the slower.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean
from typing import NamedTuple

from simlib.spec.result import Result
from sweep.accuracy.measurements import Prediction, Sample, time_of

Pair = tuple[Sample, Prediction]

FEWEST_LAYOUTS = 5
"""A sweep with fewer timed layouts says too little about a ranking."""


class Error(NamedTuple):
    rows: int
    percent: float
    """The mean of |predicted / measured - 1|."""
    bias_percent: float
    """The same mean with its signs: above 0, predictions are too high."""


class Mistakes(NamedTuple):
    wrong: int
    rows: int

    @property
    def percent(self) -> float | None:
        return 100 * self.wrong / self.rows if self.rows else None


@dataclass(frozen=True)
class Scores:
    time: dict[str, Error]
    memory: dict[str, Error]
    regret: dict[str, float]
    regret_of_three: dict[str, float]
    missed_ooms: Mistakes
    false_ooms: Mistakes

    def headlines(self) -> dict[str, float | None]:
        """Return each figure by its name, or None where no row measures it."""
        return {
            "time_error_percent": headline(self.time),
            "time_bias_percent": headline({name: error.bias_percent for name, error in self.time.items()}),
            "regret_percent": headline(self.regret),
            "regret_of_three_percent": headline(self.regret_of_three),
            "memory_error_percent": headline(self.memory),
            "missed_oom_percent": self.missed_ooms.percent,
            "false_oom_percent": self.false_ooms.percent,
        }


def score(pairs: Sequence[Pair]) -> Scores:
    """Score these pairs. To keep loose checks apart, divide them with ``by_completeness`` first."""
    return Scores(
        time_errors(pairs), memory_errors(pairs), regrets(pairs, 1), regrets(pairs, 3), *oom_mistakes(pairs)
    )


def by_completeness(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Return the complete pairs, and the runs whose layout was partly guessed."""
    return [pair for pair in pairs if pair[0].complete], [pair for pair in pairs if not pair[0].complete]


def headline(by_group: Mapping[str, Error | float]) -> float | None:
    values = [value.percent if isinstance(value, Error) else value for value in by_group.values()]
    return fmean(values) if values else None


def time_error_percent(sample: Sample, prediction: Prediction) -> float | None:
    """Return one row's signed error, if it was timed."""
    return _percent_over(time_of(prediction), sample.measured_time) if sample.measured_time else None


def time_errors(pairs: Iterable[Pair]) -> dict[str, Error]:
    return _errors((sample.group, time_error_percent(sample, prediction)) for sample, prediction in pairs)


def memory_errors(pairs: Iterable[Pair]) -> dict[str, Error]:
    """Score allocated memory only: what is reserved, or what nvidia-smi shows, is another quantity."""
    return _errors(
        (sample.group, _percent_over(result.peak_memory_gib or 0, sample.peak_memory_gib))
        for sample, result in _runs(pairs)
        if sample.peak_memory_gib and sample.memory_kind == "allocated"
    )


def regrets(pairs: Iterable[Pair], tries: int = 1) -> dict[str, float]:
    """Return how much slower the best of our first ``tries`` layouts really is than a sweep's best.

    Layouts that we say do not fit rank last, and a tie goes to the slower. If no row names a sweep,
    the runs of one model, batch, cluster and framework make one, unless they only repeat a layout.
    """
    runs = _runs(pairs)
    are_named = any(sample.sweep for sample, _ in runs)
    sweeps: dict[tuple[str, Hashable], list[tuple[bool, float, float]]] = defaultdict(list)
    layouts = defaultdict(set)
    for sample, result in runs:
        job = sample.job
        name: Hashable = (
            sample.sweep if are_named else (job.model, job.train, job.hardware, job.devices, job.framework)
        )
        if name and sample.step_time_s:
            rank = (result.status != "ok", result.step_time_s or inf, -sample.step_time_s)
            sweeps[sample.group, name].append(rank)
            layouts[sample.group, name].add(job.parallelism)
    by_group = defaultdict(list)
    for (group, name), ranks in sweeps.items():
        if len(ranks) >= FEWEST_LAYOUTS and (are_named or len(layouts[group, name]) > 1):
            times_s = [-negated_s for *_, negated_s in sorted(ranks)]
            by_group[group].append(_percent_over(min(times_s[:tries]), min(times_s)))
    return {group: fmean(values) for group, values in sorted(by_group.items())}


def oom_mistakes(pairs: Iterable[Pair]) -> tuple[Mistakes, Mistakes]:
    """Return the real OOMs that we say fit, and the runs that worked but we say do not. Rows are pooled."""
    runs = _runs(pairs)
    missed = [result.status == "ok" for sample, result in runs if sample.oom]
    false = [result.status != "ok" for sample, result in runs if _worked(sample)]
    return Mistakes(sum(missed), len(missed)), Mistakes(sum(false), len(false))


def worst_rows(pairs: Iterable[Pair], count: int = 10) -> list[Pair]:
    """Return the timed pairs that are off by the largest factor, either way."""

    def closeness(pair: Pair) -> float:
        times = time_of(pair[1]), pair[0].measured_time or 0
        return min(times) / max(times)

    return sorted((pair for pair in pairs if pair[0].measured_time), key=closeness)[:count]


def _worked(sample: Sample) -> bool:
    if sample.oom is None:
        return bool(sample.step_time_s or sample.peak_memory_gib)
    return not sample.oom


def _runs(pairs: Iterable[Pair]) -> list[tuple[Sample, Result]]:
    return [(sample, prediction) for sample, prediction in pairs if isinstance(prediction, Result)]


def _percent_over(value: float, reference: float) -> float:
    return (value / reference - 1) * 100


def _errors(signed: Iterable[tuple[str, float | None]]) -> dict[str, Error]:
    by_group = defaultdict(list)
    for group, percent in signed:
        if percent is not None:
            by_group[group].append(percent)
    return {
        group: Error(len(values), fmean(map(abs, values)), fmean(values))
        for group, values in sorted(by_group.items())
    }
