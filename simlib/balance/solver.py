"""The balancer from end to end: bound, search, and on small cases proof.

For each span of layers, only the mixes of recomputation that no other beats in both time and memory are kept.
A linear program, with each solution's critical path added as a constraint, gives the lower bound. Annealing
starts from the even split and from the rounded linear solution. A small case is also solved in whole layers,
which can prove the answer.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from simlib.balance.annealing import anneal
from simlib.balance.problem import PASSES, RECOMPUTE_KINDS, Problem
from simlib.balance.relaxation import TOLERANCE, Relaxation
from simlib.pipeline.stages import even_counts
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import NothingFitsError

MAX_PROVED_VIRTUAL_STAGES = 8
MAX_PROVED_GROUPS = 4


class Balanced(NamedTuple):
    assignment: Ints
    end_time_ms: float
    lower_bound_ms: float
    """No assignment that fits ends sooner."""


def balance(problem: Problem, seed: int = 0, effort: float = 1.0, rival: Ints | None = None) -> Balanced:
    """Return the fastest assignment found that fits. The same arguments give the same answer.

    It is never slower than the even split or than ``rival``, where those fit. ``effort`` scales the search.
    """
    relaxation = Relaxation(problem)
    bound_ms, fractions = relaxation.solve_linear()
    bound_ms = max(bound_ms, _mean_work_ms(problem))
    if fractions is not None:
        bound_ms = max(bound_ms, relaxation.split_on_fullest_stage())
    known = [even_split(problem)]
    if fractions is None and not problem.fits(known[0]):
        known.append(_leanest(problem))
    if rival is not None and rival.sum(axis=(0, 1))[1:-1].all():
        known.append(rival)
    starts = [assignment.sum(axis=(0, 1)) for assignment in known]
    if fractions is not None:
        starts.append(_rounded(fractions.sum(axis=(0, 1))))
    found = anneal(problem, starts, bound_ms, seed, effort)
    fitting = [each for each in (found, *known) if each is not None and problem.fits(each)]
    if not fitting:
        leanest = _leanest(problem)
        found = anneal(problem, [leanest.sum(axis=(0, 1))], bound_ms, seed, effort)
        fitting = [each for each in (found, leanest) if each is not None and problem.fits(each)]
    best = min(fitting, key=problem.end_time_ms)

    if problem.virtual_stages <= MAX_PROVED_VIRTUAL_STAGES and len(problem.layers.body) <= MAX_PROVED_GROUPS:
        proved_ms, proved = relaxation.close_gap(best)
        bound_ms, best = max(bound_ms, proved_ms), best if proved is None else proved
    end_ms = problem.end_time_ms(best)
    return Balanced(best, end_ms, end_ms if bound_ms >= end_ms * (1 - TOLERANCE) else bound_ms)


def even_split(problem: Problem) -> Ints:
    """Share the layers evenly, all under the fastest one kind that fits; or else under their leanest."""
    counts = np.array(even_counts(len(problem.group_of), problem.virtual_stages))
    kinds = [
        np.where(problem.offered[:, kind], kind, problem.leanest) for kind in range(len(RECOMPUTE_KINDS))
    ]
    splits = [problem.assign(counts, kind[problem.group_of]) for kind in kinds]
    leanest = problem.assign(counts, problem.leanest[problem.group_of])
    return min(filter(problem.fits, splits), key=problem.end_time_ms, default=leanest)


def _mean_work_ms(problem: Problem) -> float:
    """Return a stage's mean work with the least recomputation: a bound that needs no solver."""
    layer_ms = np.where(problem.offered, problem.costs[..., PASSES].sum(axis=2), np.inf).min(axis=1)
    work_ms = layer_ms[problem.group_of].sum() + problem.fixed[PASSES].sum()
    return float(work_ms * problem.pipeline.schedule.microbatches / problem.pipeline.stages)


def _rounded(counts: Floats) -> Ints:
    """Round fractional counts of layers by rounding the cuts between virtual stages.

    The cuts are shifted off the half, so that a virtual stage with one layer cannot lose it.
    """
    return np.diff(np.floor(np.cumsum(counts) + 0.4937), prepend=0).astype(np.int64)


def _leanest(problem: Problem) -> Ints:
    """Return the assignment with the lowest peak, or say what limit it needs."""
    floor_mb, found = Relaxation(problem).least_memory()
    candidates = [each for each in (found, even_split(problem)) if each is not None]
    leanest = min(candidates, key=lambda each: problem.peak_memory_mb(each).max())
    if problem.fits(leanest):
        return leanest
    least_mb = ceil(problem.peak_memory_mb(leanest).max())
    doubt = f" (none needs under {floor_mb:.0f} MB)" if 0 < floor_mb < least_mb - 1.5 else ""
    raise NothingFitsError(
        f"nothing fits in {problem.memory_limit_mb:.0f} MB: the least that would is {least_mb} MB{doubt}; "
        "raise memory_limit_mb, or use more stages"
    )
