"""Placing the experts of one node, or of all devices when there is no constraint. Each row is a problem."""

from simlib.experts.copies import greedy_copies
from simlib.experts.packing import pack
from simlib.experts.pairs import anneal_counts
from simlib.experts.swaps import improve
from simlib.spec.arrays import Floats, Ints
from simlib.spec.slots import Slots

# Work is counted in slots looked at, so that a result does not depend on the machine's speed.
GREEDY_WORK_PER_SLOT, MOST_GREEDY_WORK = 100, 30_000
SEARCH_WORK_PER_SLOT, LEAST_SEARCH_WORK = 12_000, 50_000
COUNT_MOVES_PER_SLOT, MOST_COUNT_MOVES = 100, 4000
ROUNDS = 2000
CLOSE_ENOUGH = 1.0001
"""Work on a row stops once its busiest device is within this factor of the target."""


def greedy(loads: Floats, slots: Slots) -> Ints:
    """Return [row, device, slot] from greedy counts of copies, greedy packing and a few swaps."""
    held = pack(loads, greedy_copies(loads, slots.redundant, slots.devices)[0], slots.devices)
    work = min(MOST_GREEDY_WORK, GREEDY_WORK_PER_SLOT * held[0].size)
    improve(loads, held, CLOSE_ENOUGH * loads.sum(axis=1) / slots.devices, work)
    return held


def search(loads: Floats, slots: Slots, targets: Floats, seed: int, effort: float = 1) -> tuple[Ints, Floats]:
    """Return [row, device, slot] and its busiest device's load, searching counts of copies and packing."""
    targets = CLOSE_ENOUGH * targets
    counts, _ = greedy_copies(loads, slots.redundant, slots.devices)
    held = pack(loads, counts, slots.devices)
    work = max(LEAST_SEARCH_WORK, int(effort * SEARCH_WORK_PER_SLOT * held[0].size))
    if slots.redundant and held.shape[2] == 2:
        moves = int(effort * min(MOST_COUNT_MOVES, COUNT_MOVES_PER_SLOT * held[0].size))
        paired = pack(loads, anneal_counts(loads, counts, targets, moves, seed), slots.devices)
        better = improve(loads, paired, targets, work) < improve(loads, held, targets, work)
        held[better] = paired[better]
        work //= 4
    return held, improve(loads, held, targets, work, ROUNDS, seed)
