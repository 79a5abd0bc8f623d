"""Swaps that keep a node even in several windows of load at once.

Experts that get busy together end up apart, and that, unlike a closer fit to the mean, holds on unseen load.
The cost is the sum over windows and devices of load^8, a smooth stand-in for each window's busiest device.
"""

import numpy as np

from simlib.experts.packing import holds
from simlib.experts.score import copy_counts
from simlib.spec.arrays import Flags, Floats, Ints
from simlib.spec.compiling import compiled
from simlib.spec.draws import draw

POWER = 8
SWAPS_PER_SLOT = 400


def steady(windows: Floats, held: Ints, swaps: int, seed: int) -> None:
    """Try random swaps in [row, device, slot], in place, for loads given as [row, expert, window]."""
    rows, experts, _ = windows.shape
    per_copy = windows / copy_counts(held.reshape(rows, -1), experts)[..., None]
    swap_items(per_copy, held, np.zeros((rows, experts), np.bool_), swaps, seed)


def swap_items(weights: Floats, held: Ints, is_pinned: Flags, swaps: int, seed: int) -> None:
    """Do the same for items that weigh [row, item, window] wherever they are. Pinned items stay put."""
    weights, is_pinned = np.ascontiguousarray(weights), np.ascontiguousarray(is_pinned)
    totals = np.ascontiguousarray(weights[np.arange(len(held))[:, None, None], held].sum(axis=2))
    _steady(weights, held, is_pinned, totals, (totals**POWER).sum(axis=2), swaps, seed)


@compiled
def _steady(
    per_copy: Floats, held: Ints, is_pinned: Flags, totals: Floats, costs: Floats, swaps: int, seed: int
) -> None:
    np.random.seed(seed)
    rows, devices, slots = held.shape
    for row in range(rows):
        for _ in range(swaps):
            one, slot, other, spot = draw(devices), draw(slots), draw(devices), draw(slots)
            mine, theirs = held[row, one, slot], held[row, other, spot]
            if is_pinned[row, mine] or is_pinned[row, theirs]:
                continue
            cost = other_cost = 0.0
            for window in range(totals.shape[2]):
                moved = per_copy[row, mine, window] - per_copy[row, theirs, window]
                cost += (totals[row, one, window] - moved) ** POWER
                other_cost += (totals[row, other, window] + moved) ** POWER
            if cost + other_cost >= costs[row, one] + costs[row, other]:
                continue
            if holds(held[row], other, mine, slots) or holds(held[row], one, theirs, slots):
                continue
            held[row, one, slot], held[row, other, spot] = theirs, mine
            costs[row, one], costs[row, other] = cost, other_cost
            for window in range(totals.shape[2]):
                moved = per_copy[row, mine, window] - per_copy[row, theirs, window]
                totals[row, one, window] -= moved
                totals[row, other, window] += moved
