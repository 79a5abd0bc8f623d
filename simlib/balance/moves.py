"""The search's moves. After each, the stages that it touched recompute no more than they must."""

from typing import NamedTuple

import numpy as np

from simlib.balance.frontier import Frontiers
from simlib.balance.problem import ROUNDING, SAVED, STATIC, Problem
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import inlined
from simlib.spec.draws import draw

# The rows of a state, whose columns are the virtual stages: the number of layers in each, which span of
# ``Frontiers`` those layers are, and the point chosen on that span's frontier.
COUNT, SPAN, POINT = range(3)


class Sites(NamedTuple):
    """A *site* is the virtual stages that share memory: those of a stage, or of DualPipe's mirrored pair."""

    site_of: Ints
    """[virtual stage]"""
    members: Ints
    """[site, member]: the virtual stages of each site."""
    moments: Ints
    """Where each site's moments begin in ``in_flight`` and ``room_mb``."""
    in_flight: Floats
    """[moment, member]: micro-batches in flight."""
    room_mb: Floats
    """What the limit leaves for the body's layers at each moment."""


def sites_of(problem: Problem) -> Sites:
    by_stage = problem.pipeline.virtual_stages_by_stage
    virtual_stages, site_of_stage = np.unique(np.sort(by_stage), axis=0, return_inverse=True)
    site_of = np.empty(problem.virtual_stages, np.int64)
    site_of[virtual_stages] = np.arange(len(virtual_stages))[:, np.newaxis]
    stage, counts = problem.pipeline.in_flight
    order = np.argsort(site_of_stage[stage], kind="stable")
    stage, counts = stage[order], counts[order]
    taken_mb = problem.static_mb(problem.fixed)[stage]
    taken_mb += (counts * problem.fixed[SAVED, by_stage[stage]]).sum(axis=1)
    return Sites(
        site_of,
        np.ascontiguousarray(virtual_stages),
        np.searchsorted(site_of_stage[stage], np.arange(len(virtual_stages) + 1)),
        np.take_along_axis(counts, np.argsort(by_stage[stage]), axis=1),
        problem.memory_limit_mb * (1 + ROUNDING / 2) - taken_mb,
    )


@inlined
def shift_layers(state: Ints, sites: Sites, longest: int) -> bool:
    """Move a layer from one virtual stage to another, or from each of one run to each of another.

    Return whether every virtual stage is left with a number of layers that it may have.
    """
    virtual_stages, chance = state.shape[1], np.random.random()
    source = draw(virtual_stages)
    if chance < 0.35 and sites.members.shape[1] > 1:
        target = sites.members[sites.site_of[source], draw(sites.members.shape[1])]
    elif chance < 0.5:
        target = (source + virtual_stages - 1 + 2 * draw(2)) % virtual_stages
    else:
        target = draw(virtual_stages)
    run = 1 if np.random.random() < 0.8 else 2 + draw(len(sites.members))
    for step in range(min(run, virtual_stages - max(source, target))):
        state[COUNT, source + step] -= 1
        state[COUNT, target + step] += 1
    is_allowed = True
    for virtual_stage in range(virtual_stages):
        is_allowed &= (0 < virtual_stage < virtual_stages - 1) <= state[COUNT, virtual_stage] <= longest
    return is_allowed


@inlined
def relabel(state: Ints, frontiers: Frontiers, sites: Sites, touched: Ints) -> None:
    """After layers have moved, give each virtual stage its new span, at about the point that it had.

    The sites that change are marked in ``touched`` [site].
    """
    first = 0
    for virtual_stage in range(state.shape[1]):
        span, old = frontiers.span[first, state[COUNT, virtual_stage]], state[SPAN, virtual_stage]
        if span != old:
            share = (state[POINT, virtual_stage] + np.random.random()) / frontiers.size[old]
            state[POINT, virtual_stage] = min(int(share * frontiers.size[span]), frontiers.size[span] - 1)
            state[SPAN, virtual_stage], touched[sites.site_of[virtual_stage]] = span, 1
        first += state[COUNT, virtual_stage]


@inlined
def refit(state: Ints, frontiers: Frontiers, sites: Sites, site: int, shake: bool) -> float:
    """Give each member of a site in turn its fastest point that fits. Return the MB still over the limit.

    ``shake`` first throws the member whose turn is last to a random point, so the others take up the change.
    """
    members, costs = sites.members.shape[1], frontiers.costs
    start, static_mb, over_mb = draw(members), 0.0, 0.0
    if shake:
        virtual_stage = sites.members[site, start]
        state[POINT, virtual_stage] = draw(frontiers.size[state[SPAN, virtual_stage]])
    for member in range(members):
        static_mb += costs[state[SPAN, sites.members[site, member]], 0, STATIC]
    for turn in range(1, members + 1):
        chosen, allowed_mb = (start + turn) % members, np.inf
        virtual_stage = sites.members[site, chosen]
        span, over_mb = state[SPAN, virtual_stage], 0.0
        low, high = 0, frontiers.size[span] - 1
        for moment in range(sites.moments[site], sites.moments[site + 1]):
            room_mb = sites.room_mb[moment] - static_mb
            for member in range(members):
                if member != chosen:
                    other = sites.members[site, member]
                    room_mb -= (
                        sites.in_flight[moment, member]
                        * costs[state[SPAN, other], state[POINT, other], SAVED]
                    )
            over_mb = max(over_mb, sites.in_flight[moment, chosen] * costs[span, high, SAVED] - room_mb)
            if sites.in_flight[moment, chosen]:
                allowed_mb = min(allowed_mb, room_mb / sites.in_flight[moment, chosen])
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if costs[span, middle, SAVED] <= allowed_mb else (middle + 1, high)
        state[POINT, virtual_stage] = low
    return over_mb
