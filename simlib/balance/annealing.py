"""Simulated annealing on the simulated end time.

Each step draws the worst cost that it would accept before it looks at its move. A move that any remembered
critical path already puts above that is rejected without running the timeline.
"""

from math import log

import numpy as np

from simlib.balance.frontier import Frontiers, frontiers_of
from simlib.balance.moves import COUNT, POINT, SPAN, Sites, refit, relabel, shift_layers, sites_of
from simlib.balance.paths import Graph, critical_path, graph_of
from simlib.balance.problem import PASSES, Problem
from simlib.pipeline.timeline import end_times
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled, inlined
from simlib.spec.draws import draw

PATHS = 64
PASS_COUNT = len(PASSES)
# Work is counted in operations of the timeline, so that a result does not depend on the machine's speed.
MOVE_WORK, SITE_WORK, RUN_WORK = 100, 40, 500
WORK_PER_PAIR_OF_VIRTUAL_STAGES, MOST_WORK = 1.5e6, 3e8
# Each round is (runs, share of the work, first and last temperature). Its runs start from the best results
# so far. A temperature of 1 is the time of a mean layer's passes.
ROUNDS = ((12, 0.5, 3.0, 0.15), (4, 0.3, 0.8, 0.05), (2, 0.2, 0.3, 0.01))
OVERFLOW_PRICE = 2.0
"""The share of the end time that is charged for each share of the limit that a stage is over."""


def anneal(problem: Problem, starts: list[Ints], bound_ms: float, seed: int, effort: float) -> Ints | None:
    """Return the best assignment found that fits, from these counts of layers. It stops at the bound."""
    layers, virtual_stages = len(problem.group_of), problem.virtual_stages
    longest = min(layers, max(3 * layers // virtual_stages + 8, *(int(counts.max()) for counts in starts)))
    frontiers = frontiers_of(problem, longest)
    setting = graph_of(problem), frontiers, sites_of(problem), problem.times_ms(problem.fixed)
    layer_ms = (
        float(problem.costs[problem.group_of, problem.leanest[problem.group_of], :PASS_COUNT].sum()) / layers
    )
    price = OVERFLOW_PRICE * bound_ms / problem.memory_limit_mb
    work = effort * min(
        MOST_WORK, WORK_PER_PAIR_OF_VIRTUAL_STAGES * virtual_stages**2 * min(1, layers / 32) ** 2
    )
    seeds = np.random.default_rng(seed)

    results = [(np.inf, np.stack([counts, 0 * counts, 0 * counts])) for counts in starts]
    for runs, share, hot, cold in ROUNDS:
        parents = [results[run % len(results)][1] for run in range(runs)]
        for parent in parents:
            result = _run(
                *setting,
                start=parent,
                seed=int(seeds.integers(2**31)),
                work=work * share / runs,
                hot_ms=hot * layer_ms,
                cooling=cold / hot,
                price=price,
                bound_ms=float(bound_ms),
            )
            results.append(result)
        results.sort(key=lambda result: result[0])
    end_ms, state = results[0]
    if end_ms == np.inf:
        return None
    return problem.assign(state[COUNT], frontiers.kinds(state[COUNT], state[POINT]))


@inlined
def _copy(target: Ints, source: Ints) -> None:
    for row in range(source.shape[0]):
        for virtual_stage in range(source.shape[1]):
            target[row, virtual_stage] = source[row, virtual_stage]


@inlined
def _move_paths(
    state: Ints, trial: Ints, virtual_stage: int, costs: Floats, paths: Floats, lengths_ms: Floats
) -> bool:
    """Add one virtual stage's change to the length of each path, and return whether it changed."""
    if (
        trial[SPAN, virtual_stage] == state[SPAN, virtual_stage]
        and trial[POINT, virtual_stage] == state[POINT, virtual_stage]
    ):
        return False
    for pass_ in range(PASS_COUNT):
        change_ms = costs[trial[SPAN, virtual_stage], trial[POINT, virtual_stage], pass_]
        change_ms -= costs[state[SPAN, virtual_stage], state[POINT, virtual_stage], pass_]
        for path in range(PATHS):
            lengths_ms[path] += change_ms * paths[virtual_stage, pass_, path]
    return True


@compiled
def _run(
    graph: Graph,
    frontiers: Frontiers,
    sites: Sites,
    fixed_ms: Floats,
    start: Ints,
    seed: int,
    work: float,
    hot_ms: float,
    cooling: float,
    price: float,
    bound_ms: float,
) -> tuple[float, Ints]:
    """Cool once, and return the end time of the best state that fits (infinite if none did) and that state.

    Args:
        fixed_ms: The timeline's ``times`` for the head, the tail and the links alone.
        start: The first state, [(COUNT, SPAN, POINT), virtual stage].
        work: How much to search, in operations of the timeline.
        hot_ms: The first temperature. The last is ``cooling`` times that.
        price: The ms that are charged for each MB over the limit.
        bound_ms: A lower bound on the end time. The run stops if it gets there.
    """
    np.random.seed(seed)
    site_members, costs, most_layers = sites.members, frontiers.costs, frontiers.span.shape[1] - 1
    (site_count, members), virtual_stages, operations = site_members.shape, start.shape[1], len(graph.slot)
    state, trial, best, times = start.copy(), start.copy(), start.copy(), fixed_ms.copy()
    touched, over_mb, trial_over_mb = (
        np.ones(site_count, np.int64),
        np.zeros(site_count),
        np.zeros(site_count),
    )
    paths, last_used = np.zeros((virtual_stages, PASS_COUNT, PATHS)), np.zeros(PATHS)
    lengths_ms, trial_ms = np.zeros(PATHS), np.zeros(PATHS)
    cost_ms, best_ms, spent = np.inf, np.inf, 0.0
    while (spent < work or cost_ms == np.inf) and best_ms > bound_ms * (1 + 1e-7):
        is_first, shake, chance = spent == 0, False, np.random.random()
        spent += MOVE_WORK + virtual_stages
        _copy(trial, state)
        for site in range(site_count):
            touched[site], trial_over_mb[site] = is_first, over_mb[site]
        if not is_first and chance < 0.2 and members > 1:
            touched[draw(site_count)], shake = 1, True
        else:
            is_allowed = True
            for _ in range(0 if is_first else 1 + (chance > 0.75)):
                is_allowed = shift_layers(trial, sites, most_layers)
            if not is_allowed:
                continue
            relabel(trial, frontiers, sites, touched)

        has_changed, is_over, penalty_ms = is_first, False, 0.0
        for path in range(PATHS):
            trial_ms[path] = lengths_ms[path]
        for site in range(site_count):
            if touched[site]:
                spent += SITE_WORK * members
                trial_over_mb[site] = refit(trial, frontiers, sites, site, shake)
                for member in range(members):
                    has_changed |= _move_paths(
                        state, trial, site_members[site, member], costs, paths, trial_ms
                    )
            if trial_over_mb[site]:
                penalty_ms += price * trial_over_mb[site] + hot_ms
                is_over = True
        if not has_changed:
            continue
        worst_ms = cost_ms - hot_ms * cooling ** (spent / work) * log(1 - np.random.random()) - penalty_ms
        longest, known_ms = 0, 0.0
        for path in range(PATHS):
            if trial_ms[path] > known_ms:
                longest, known_ms = path, trial_ms[path]
        last_used[longest] = spent
        if known_ms > worst_ms:
            continue

        spent += RUN_WORK + operations
        for virtual_stage in range(virtual_stages):
            for pass_ in range(PASS_COUNT):
                times[pass_, virtual_stage] = (
                    fixed_ms[pass_, virtual_stage]
                    + costs[trial[SPAN, virtual_stage], trial[POINT, virtual_stage], pass_]
                )
        ends = end_times(graph.previous, graph.producer, graph.slot, graph.virtual_stage_of, times)
        entry = graph.last[0]
        for last in graph.last:
            entry = last if ends[last] > ends[entry] else entry
        end_ms = ends[entry]
        if end_ms > known_ms * (1 + 1e-9):
            spent += RUN_WORK + operations / site_count
            found, oldest = critical_path(graph, times, ends, entry), np.argmin(last_used)
            trial_ms[oldest], lengths_ms[oldest], last_used[oldest] = end_ms, end_ms, spent
            for virtual_stage in range(virtual_stages):
                for pass_ in range(PASS_COUNT):
                    paths[virtual_stage, pass_, oldest] = found[pass_, virtual_stage]
                    now_ms = (
                        fixed_ms[pass_, virtual_stage]
                        + costs[state[SPAN, virtual_stage], state[POINT, virtual_stage], pass_]
                    )
                    lengths_ms[oldest] += found[pass_, virtual_stage] * (now_ms - times[pass_, virtual_stage])
        if end_ms <= worst_ms:
            cost_ms = end_ms + penalty_ms
            _copy(state, trial)
            for site in range(site_count):
                over_mb[site] = trial_over_mb[site]
            for path in range(PATHS):
                lengths_ms[path] = trial_ms[path]
            if end_ms < best_ms and not is_over:
                best_ms = end_ms
                _copy(best, state)
    return best_ms, best
