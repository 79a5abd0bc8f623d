"""Many sources' training runs as observations, weighted so that no source drowns the others."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf, log

import numpy as np

from simlib.floor import stage_floor, usable_gib
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from sweep.accuracy.fit import Observation
from sweep.accuracy.measurements import Sample, time_observations

SOURCE_WEIGHT = 15
"""A source weighs as this many independent runs, and a fourth of that if we had to guess its layouts."""
MOST_ROWS = 60
"""Drawn from one source. The fit's time grows with them."""
CONTENDER = 1.3
"""A run within this factor of its sweep's best is one that a search must rank, and counts more."""
LEAST_CONTENDERS = 3
LIMIT_SOFTNESS = 0.015
NEAR_THE_LIMIT = 0.55
PEAK_CORRECTIONS = ("memory.activation_correction", "memory.workspace_correction")
"""What a user's own peaks are fitted by. No shipped framework sets them."""

Observed = Iterator[tuple[Sample, Observation]]


def step_observations(samples: Sequence[Sample]) -> Observed:
    interest = _interest_among(samples)
    timed = (sample for sample in samples if sample.step_time_s)
    for sample, weight in _drawn(timed, interest):
        yield sample, replace(time_observations([sample])[0], weight=weight)
    yield from _ranking_observations(samples, interest)


def _ranking_observations(samples: Sequence[Sample], interest: Callable[[Sample], float]) -> Observed:
    """Observe each contender's time over that of its sweep's best. What slows a whole sweep cancels."""
    swept = [each for each in samples if each.sweep and each.step_time_s and interest(each) == 1]
    best = {each.sweep: each for each in sorted(swept, key=lambda each: -(each.step_time_s or 0))}
    sizes = Counter(each.sweep for each in swept)
    others = (
        each for each in swept if each is not best[each.sweep] and sizes[each.sweep] >= LEAST_CONTENDERS
    )
    for sample, weight in _drawn(others):
        own, first = time_observations([sample, best[sample.sweep]])
        if (own.hardware, own.framework) == (first.hardware, first.framework):
            yield sample, replace(own, residual=partial(_lead_residual, own, first), weight=weight)


def _lead_residual(own: Observation, first: Observation, hardware: Hardware, framework: Framework) -> float:
    return own.residual(hardware, framework) - first.residual(hardware, framework)


def _interest_among(samples: Sequence[Sample]) -> Callable[[Sample], float]:
    best_s: dict[str, float] = defaultdict(lambda: inf)
    for sample in samples:
        best_s[sample.sweep] = min(best_s[sample.sweep], sample.step_time_s or inf)
    return lambda sample: (
        0.25 if sample.sweep and (sample.step_time_s or inf) > CONTENDER * best_s[sample.sweep] else 1.0
    )


def memory_observations(samples: Sequence[Sample]) -> Observed:
    """Use allocated peaks, and on which side of the limit each complete run fell."""
    interest = _interest_among(samples)
    allocated = (s for s in samples if s.peak_memory_gib and s.memory_kind == "allocated")
    for sample, weight in _drawn(allocated):
        yield sample, Observation(sample.hardware, sample.framework, partial(_peak_residual, sample), weight)
    for sample in samples:
        if sample.complete and sample.oom is not None:
            fullness = _fullness(sample, sample.hardware, sample.framework)
            if abs(fullness) < NEAR_THE_LIMIT or (fullness > 0) != sample.oom:
                residual, weight = partial(_limit_residual, sample), 2 * interest(sample)
                yield sample, Observation(sample.hardware, sample.framework, residual, weight)


def peak_observations(samples: Iterable[Sample]) -> list[Observation]:
    """Return one for each allocated peak. The other kinds include what the allocator happened to keep."""
    allocated = (s for s in samples if s.peak_memory_gib and s.memory_kind == "allocated")
    return [Observation(s.hardware, s.framework, partial(_peak_residual, s)) for s in allocated]


def _drawn(
    samples: Iterable[Sample], interest: Callable[[Sample], float] = lambda _: 1.0
) -> Iterator[tuple[Sample, float]]:
    """Draw each source's rows, by their interest, and share the source's weight among them."""
    sources = defaultdict(list)
    for sample in samples:
        sources[sample.group, sample.complete].append(sample)
    rng = random.Random(0)
    for (_, complete), rows in sources.items():
        is_large = len(rows) > MOST_ROWS
        rows = sorted(rows, key=lambda row: rng.expovariate(interest(row)))[:MOST_ROWS]
        shares = [1.0 if is_large else interest(row) for row in rows]
        total = min(SOURCE_WEIGHT, 1.5 * len(rows)) * (1 if complete else 0.25)
        yield from ((row, total * share / sum(shares)) for row, share in zip(rows, shares, strict=True))


def _peak_gib(sample: Sample, hardware: Hardware, framework: Framework) -> tuple[float, float]:
    job = replace(sample.job, hardware=hardware, framework=framework)
    return stage_floor(job).peak_memory_gib, usable_gib(job)


def _peak_residual(sample: Sample, hardware: Hardware, framework: Framework) -> float:
    return log(_peak_gib(sample, hardware, framework)[0] / (sample.peak_memory_gib or inf))


def _fullness(sample: Sample, hardware: Hardware, framework: Framework) -> float:
    peak_gib, limit_gib = _peak_gib(sample, hardware, framework)
    return log(peak_gib / limit_gib)


def _limit_residual(sample: Sample, hardware: Hardware, framework: Framework) -> float:
    """Return how far a run lies on the wrong side of the limit: a hinge with a rounded corner."""
    wrong = _fullness(sample, hardware, framework) * (-1 if sample.oom else 1)
    return float(LIMIT_SOFTNESS * np.logaddexp(0, wrong / LIMIT_SOFTNESS + 2))
