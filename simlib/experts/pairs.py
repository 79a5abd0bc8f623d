"""Counts of copies for devices with two slots, where the counts decide nearly everything.

Greedy counts leave the lightest copies too heavy to sit beside the heaviest. With two slots the best packing
pairs heaviest with lightest, so a choice of counts is scored in one pass and can be annealed.
"""

from math import log

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled, inlined
from simlib.spec.draws import draw

HEAT = 1.0
"""The first temperature is this share of the busiest load over devices^1.5: among more, a move does less."""


def anneal_counts(loads: Floats, counts: Ints, targets: Floats, moves: int, seed: int) -> Ints:
    """Return the best counts found for each row, starting from these. A row stops at its target."""
    best, per_copy = counts.copy(), np.ascontiguousarray(loads / counts)
    order = np.argsort(per_copy, axis=1, kind="stable")
    devices = int(counts[0].sum()) // 2
    _anneal(np.ascontiguousarray(loads), counts.copy(), per_copy, order, targets, devices, moves, seed, best)
    return best


@inlined
def _move(loads: Floats, counts: Ints, per_copy: Floats, order: Ints, giver: int, taker: int) -> None:
    """Move a slot between two experts, and restore the order from lightest to heaviest copy."""
    counts[giver] -= 1
    counts[taker] += 1
    per_copy[giver], per_copy[taker] = loads[giver] / counts[giver], loads[taker] / counts[taker]
    for end in range(1, len(order)):
        expert, at = order[end], end
        while at and per_copy[order[at - 1]] > per_copy[expert]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = expert


@inlined
def _heaviest_pair(counts: Ints, per_copy: Floats, order: Ints) -> tuple[float, int, int]:
    """Return the load of the busiest device and its two experts. An expert never pairs with itself."""
    low, high = 0, len(order) - 1
    lows, highs = counts[order[low]], counts[order[high]]
    worst, light, heavy = -1.0, 0, 0
    while low < high:
        if per_copy[order[low]] + per_copy[order[high]] > worst:
            worst, light, heavy = per_copy[order[low]] + per_copy[order[high]], order[low], order[high]
        paired = min(lows, highs)
        lows, highs = lows - paired, highs - paired
        if lows == 0:
            low += 1
            lows = highs if low == high else counts[order[low]]
        if highs == 0:
            high -= 1
            highs = lows if low == high else counts[order[high]]
    if low == high and per_copy[order[low]] + per_copy[order[low + 1]] > worst:
        return per_copy[order[low]] + per_copy[order[low + 1]], order[low], order[low + 1]
    return worst, light, heavy


@compiled
def _anneal(
    loads: Floats,
    counts: Ints,
    per_copy: Floats,
    order: Ints,
    targets: Floats,
    devices: int,
    moves: int,
    seed: int,
    best: Ints,
) -> None:
    np.random.seed(seed)
    rows, experts = loads.shape
    for row in range(rows):
        now, light, heavy = _heaviest_pair(counts[row], per_copy[row], order[row])
        least = now
        for move in range(moves):
            if least <= targets[row]:
                break
            giver, taker = draw(experts), (light, heavy, draw(experts), order[row, draw(2)])[draw(4)]
            while counts[row, giver] == 1:
                giver = draw(experts)
            if giver == taker or counts[row, taker] == devices:
                continue
            _move(loads[row], counts[row], per_copy[row], order[row], giver, taker)
            pair = _heaviest_pair(counts[row], per_copy[row], order[row])
            heat = HEAT / devices**1.5 * (1 - move / moves)
            if pair[0] > now * (1 - heat * log(1 - np.random.random())):
                _move(loads[row], counts[row], per_copy[row], order[row], taker, giver)
                continue
            now, light, heavy = pair
            if now < least:
                least = now
                for expert in range(experts):
                    best[row, expert] = counts[row, expert]
