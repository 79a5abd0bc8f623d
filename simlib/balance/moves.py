"""The search's moves. After each, the stages that it touched recompute no more than they must."""

from typing import NamedTuple

import numpy as np

from simlib.balance.frontier import Frontiers
from simlib.balance.problem import ROUNDING, SAVED, STATIC, Problem
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import draw, inlined

# The rows of a state, whose columns are the cells.
COUNT, SPAN, POINT = range(3)


class Sites(NamedTuple):
    """A site is the cells that share memory: a stage, or under DualPipe a stage and its mirror image."""

    site_of: Ints
    cells: Ints
    """[site, member]"""
    moments: Ints
    """Where each site's moments begin in ``live`` and ``room_mb``."""
    live: Floats
    """[moment, member]: micro-batches in flight."""
    room_mb: Floats
    """What the limit leaves for the body's layers at each moment."""


def sites_of(problem: Problem) -> Sites:
    cells, site_of_stage = np.unique(np.sort(problem.seats), axis=0, return_inverse=True)
    site_of = np.empty(problem.cells, np.int64)
    site_of[cells] = np.arange(len(cells))[:, np.newaxis]
    stage, counts = problem.pipeline.in_flight
    order = np.argsort(site_of_stage[stage], kind="stable")
    stage, counts = stage[order], counts[order]
    taken_mb = problem.static_mb(problem.fixed)[stage]
    taken_mb += (counts * problem.fixed[SAVED, problem.seats[stage]]).sum(axis=1)
    return Sites(
        site_of,
        np.ascontiguousarray(cells),
        np.searchsorted(site_of_stage[stage], np.arange(len(cells) + 1)),
        np.take_along_axis(counts, np.argsort(problem.seats[stage]), axis=1),
        problem.memory_limit_mb * (1 + ROUNDING / 2) - taken_mb,
    )


@inlined
def shift_layers(state: Ints, sites: Sites, longest: int) -> bool:
    """Move a layer from one cell to another, or from each of a run of cells to each of another run.

    Return whether every cell is left with a number of layers that it may have.
    """
    cells, chance = state.shape[1], np.random.random()
    source = draw(cells)
    if chance < 0.35 and sites.cells.shape[1] > 1:
        target = sites.cells[sites.site_of[source], draw(sites.cells.shape[1])]
    elif chance < 0.5:
        target = (source + cells - 1 + 2 * draw(2)) % cells
    else:
        target = draw(cells)
    run = 1 if np.random.random() < 0.8 else 2 + draw(len(sites.cells))
    for step in range(min(run, cells - max(source, target))):
        state[COUNT, source + step] -= 1
        state[COUNT, target + step] += 1
    is_allowed = True
    for cell in range(cells):
        is_allowed &= (0 < cell < cells - 1) <= state[COUNT, cell] <= longest
    return is_allowed


@inlined
def relabel(state: Ints, frontiers: Frontiers, sites: Sites, touched: Ints) -> None:
    """Give each cell the span that the counts leave it, at about the point that it had, and mark its site."""
    first = 0
    for cell in range(state.shape[1]):
        span, old = frontiers.span[first, state[COUNT, cell]], state[SPAN, cell]
        if span != old:
            share = (state[POINT, cell] + np.random.random()) / frontiers.size[old]
            state[POINT, cell] = min(int(share * frontiers.size[span]), frontiers.size[span] - 1)
            state[SPAN, cell], touched[sites.site_of[cell]] = span, 1
        first += state[COUNT, cell]


@inlined
def refit(state: Ints, frontiers: Frontiers, sites: Sites, site: int, shake: bool) -> float:
    """Give each cell of a site in turn its fastest point that fits, and return the MB still over the limit.

    ``shake`` first throws the cell whose turn is last to a random point, so the others take up the change.
    """
    members, costs = sites.cells.shape[1], frontiers.costs
    start, static_mb, over_mb = draw(members), 0.0, 0.0
    if shake:
        cell = sites.cells[site, start]
        state[POINT, cell] = draw(frontiers.size[state[SPAN, cell]])
    for member in range(members):
        static_mb += costs[state[SPAN, sites.cells[site, member]], 0, STATIC]
    for turn in range(1, members + 1):
        chosen, allowed_mb = (start + turn) % members, np.inf
        cell = sites.cells[site, chosen]
        span, over_mb = state[SPAN, cell], 0.0
        low, high = 0, frontiers.size[span] - 1
        for moment in range(sites.moments[site], sites.moments[site + 1]):
            room_mb = sites.room_mb[moment] - static_mb
            for member in range(members):
                if member != chosen:
                    other = sites.cells[site, member]
                    room_mb -= (
                        sites.live[moment, member] * costs[state[SPAN, other], state[POINT, other], SAVED]
                    )
            over_mb = max(over_mb, sites.live[moment, chosen] * costs[span, high, SAVED] - room_mb)
            if sites.live[moment, chosen]:
                allowed_mb = min(allowed_mb, room_mb / sites.live[moment, chosen])
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if costs[span, middle, SAVED] <= allowed_mb else (middle + 1, high)
        state[POINT, cell] = low
    return over_mb
