"""Routing from empty caches as a mixed-integer program in HiGHS.

x[i, w] puts example i on trainer w, and y[r, w] >= x[i, w] for each row r of that example. The sum of y is
minimised. Rows used once are a constant, rows with the same users share their y, and as the trainers are
alike, example i may only use trainers 0 to i.
"""

from collections import Counter
from math import ceil
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simlib.embedding.routing_anneal import anneal
from simlib.embedding.routing_batch import Uses, equal_share, least_trainers, uses_of
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError

if TYPE_CHECKING:
    from highspy import Highs

MOST_CONSTRAINTS = 50_000
"""HiGHS overruns its time limit on a larger program before it has any bound, so only counting bounds it."""
TOLERANCE_ROWS = 1e-4


class Exact(NamedTuple):
    assignment: Ints
    fetched: int
    lower_bound: int
    """No assignment in equal shares fetches fewer rows."""
    proved: bool


def solve_exactly(offsets: Ints, rows: Ints, trainers: int, time_limit_s: float = 10.0) -> Exact:
    """Return the best routing found, from the annealer's onwards, and a bound. The limit is the solver's."""
    if not time_limit_s >= 0:
        raise InputError(f"time_limit_s={time_limit_s} must be 0 or more")
    uses = uses_of(offsets, rows)
    share, users = equal_share(uses.examples, trainers), uses.users()

    def fetched(assignment: Ints) -> int:
        return int(uses.needed(assignment, trainers).sum())

    best = anneal(uses, np.ones((len(users), trainers), bool), np.random.default_rng(0))
    bound = int(least_trainers(users, share).sum())
    if bound < fetched(best) and (users[users > 1].sum() + uses.examples) * trainers <= MOST_CONSTRAINTS:
        found, solver_bound = _solve(uses, trainers, best, time_limit_s)
        best = min(best, found, key=fetched)
        bound = ceil(max(bound, solver_bound - TOLERANCE_ROWS))
    return Exact(best, fetched(best), bound, bound == fetched(best))


def _solve(uses: Uses, trainers: int, start: Ints, time_limit_s: float) -> tuple[Ints, float]:
    import highspy

    deadline_s, share = monotonic() + time_limit_s, uses.examples // trainers
    users = uses.users()
    by_row = np.split(uses.example[np.argsort(uses.row, kind="stable")], np.cumsum(users)[:-1])
    groups = Counter(tuple(examples) for examples in by_row if len(examples) > 1)
    sizes = np.array([len(group) for group in groups])
    group, example = np.repeat(np.arange(len(groups)), sizes), np.concatenate(list(groups))
    columns = np.arange((uses.examples + len(groups)) * trainers, dtype=np.int32).reshape(-1, trainers)
    x, y = columns[: uses.examples], columns[uses.examples :]

    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.setOptionValue("mip_rel_gap", 0.0)
    upper = np.concatenate([np.tri(uses.examples, trainers).ravel(), np.ones(y.size)])
    highs.addVars(columns.size, np.zeros(columns.size), upper)
    highs.changeColsIntegrality(columns.size, columns.ravel(), np.ones(columns.size, np.uint8))
    highs.changeColsCost(y.size, y.ravel(), np.repeat(list(groups.values()), trainers).astype(float))
    highs.changeObjectiveOffset(float((users == 1).sum()))
    _constrain(highs, x, (1,), 1, 1)
    _constrain(highs, x.T, (1,), share, share)
    _constrain(highs, np.stack([y[group].ravel(), x[example].ravel()], axis=1), (1, -1), 0, np.inf)
    _constrain(highs, y, (1,), least_trainers(sizes, share), np.inf)

    # Numbering the trainers by their first examples puts example i on one of 0 to i.
    renumbered = np.argsort(np.argsort(np.unique(start, return_index=True)[1]))[start]
    values = np.zeros(columns.size)
    values[x[np.arange(uses.examples), renumbered]] = values[y[group, renumbered[example]]] = 1
    highs.setSolution(columns.size, columns.ravel(), values)
    highs.setOptionValue("time_limit", max(deadline_s - monotonic(), 0.0))
    highs.run()
    info = highs.getInfo()
    if info.primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
        return start, -np.inf
    return np.array(highs.getSolution().col_value)[x].argmax(axis=1), info.mip_dual_bound


def _constrain(highs: "Highs", columns: Ints, weights: tuple[int, ...], low: Ints | int, high: float) -> None:
    """Hold the weighted sum of each line of columns between two values."""
    count, width = columns.shape
    limits = np.full(count, low, float), np.full(count, high, float)
    starts = np.arange(count, dtype=np.int32) * width
    values = np.full(columns.shape, weights, float).ravel()
    highs.addRows(count, *limits, columns.size, starts, columns.ravel().astype(np.int32), values)
