"""Iterated local search on the busiest device of a node."""

import numpy as np

from simlib.experts.packing import holds
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled, inlined
from simlib.spec.draws import draw

LEAST_GAIN = 1e-12
"""A swap must relieve the busiest device by more than this share, which rounding alone cannot."""
MOST_DRAWS = 30
"""A drawn move may make a duplicate, and is then drawn again. Where devices hold every expert, all do."""
PATIENCE = 100
"""After this many rounds without a gain, the search moves on from a worse placement."""


def improve(loads: Floats, held: Ints, targets: Floats, work: int, rounds: int = 0, seed: int = 0) -> Floats:
    """Improve [row, device, slot] in place, and return the load of each row's busiest device.

    The busiest device swaps experts with others until no swap helps. Each round then disturbs the
    placement and swaps again. A row stops at its target, or once it has looked at ``work`` slots.
    """
    busiest = np.empty(len(loads))
    current, trial, counts = (
        np.empty_like(held[0]),
        np.empty_like(held[0]),
        np.empty(loads.shape[1], np.int64),
    )
    weights, totals, loads = np.empty(trial.shape), np.empty(len(trial)), np.ascontiguousarray(loads)
    _improve(loads, held, targets, work, rounds, seed, busiest, current, trial, weights, totals, counts)
    return busiest


@inlined
def _copy(target: Ints, source: Ints, counts: Ints) -> None:
    """Copy a placement, and count each expert's copies."""
    for expert in range(len(counts)):
        counts[expert] = 0
    for device in range(source.shape[0]):
        for slot in range(source.shape[1]):
            target[device, slot] = source[device, slot]
            counts[source[device, slot]] += 1


@inlined
def _weigh(loads: Floats, held: Ints, counts: Ints, weights: Floats, totals: Floats) -> None:
    for device in range(held.shape[0]):
        total = 0.0
        for slot in range(held.shape[1]):
            weights[device, slot] = loads[held[device, slot]] / counts[held[device, slot]]
            total += weights[device, slot]
        totals[device] = total


@inlined
def _descend(held: Ints, weights: Floats, totals: Floats, target: float, work: int) -> tuple[int, int]:
    """Make the best swap with the busiest device until none helps. Return that device and the work left."""
    devices, slots = held.shape
    while True:
        top = 0
        for device in range(devices):
            if totals[device] > totals[top]:
                top = device
        if totals[top] <= target or work <= 0:
            return top, work
        least, other, given, got = totals[top] * (1 - LEAST_GAIN), -1, 0, 0
        work -= 2 * devices
        for device in range(devices):
            if totals[top] + totals[device] >= 2 * least:
                continue
            work -= slots * (slots + 2)
            for mine in range(slots):
                kept, raised = totals[top] - weights[top, mine], totals[device] + weights[top, mine]
                for theirs in range(slots):
                    worse = max(kept + weights[device, theirs], raised - weights[device, theirs])
                    if worse < least and not (
                        holds(held, device, held[top, mine], slots)
                        or holds(held, top, held[device, theirs], slots)
                    ):
                        least, other, given, got = worse, device, mine, theirs
        if other < 0:
            return top, work
        moved = weights[top, given] - weights[other, got]
        totals[top] -= moved
        totals[other] += moved
        held[top, given], held[other, got] = held[other, got], held[top, given]
        weights[top, given], weights[other, got] = weights[other, got], weights[top, given]


@inlined
def _disturb(held: Ints, counts: Ints, top: int) -> None:
    """Make one to three moves, half of them at the busiest device: swap two slots, or reassign a copy's."""
    devices, slots = held.shape
    moves = 1 + draw(3)
    for _ in range(MOST_DRAWS):
        if not moves:
            break
        device, slot = top if draw(2) else draw(devices), draw(slots)
        other, spot = draw(devices), draw(slots)
        reassign = held.size > len(counts) and draw(2) == 0
        if reassign:
            while counts[held[other, spot]] == 1:
                other, spot = draw(devices), draw(slots)
        mine, theirs = held[device, slot], held[other, spot]
        if holds(held, other, mine, slots):
            continue
        if reassign:
            held[other, spot] = mine
            counts[mine] += 1
            counts[theirs] -= 1
            moves -= 1
        elif not holds(held, device, theirs, slots):
            held[device, slot], held[other, spot] = theirs, mine
            moves -= 1


@compiled
def _improve(
    loads: Floats,
    held: Ints,
    targets: Floats,
    work: int,
    rounds: int,
    seed: int,
    busiest: Floats,
    current: Ints,
    trial: Ints,
    weights: Floats,
    totals: Floats,
    counts: Ints,
) -> None:
    np.random.seed(seed)
    for row in range(len(loads)):
        busiest[row], now, current_top, gained, left = np.inf, np.inf, 0, 0, work
        for attempt in range(1 + rounds):
            _copy(trial, current if attempt else held[row], counts)
            if attempt:
                _disturb(trial, counts, current_top)
            _weigh(loads[row], trial, counts, weights, totals)
            top, left = _descend(trial, weights, totals, targets[row], left - 3 * trial.size)
            if totals[top] < now * (1 - LEAST_GAIN) or attempt > gained + PATIENCE:
                gained, now = attempt, np.inf
            if totals[top] <= now:
                now, current_top = totals[top], top
                _copy(current, trial, counts)
            if totals[top] < busiest[row]:
                busiest[row] = totals[top]
                _copy(held[row], trial, counts)
            if busiest[row] <= targets[row] or left <= 0:
                break
