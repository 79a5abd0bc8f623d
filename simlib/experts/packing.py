"""The first placement of a node's experts: heaviest first, each copy on the lightest device without one."""

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled, inlined


def pack(loads: Floats, counts: Ints, devices: int) -> Ints:
    """Return the experts on each device, as [row, device, slot]. No count may exceed the devices."""
    per_copy = np.ascontiguousarray(loads / counts)
    held = np.empty((len(loads), devices, int(counts[0].sum()) // devices), np.int64)
    leaves = 1 << (devices - 1).bit_length()
    keys, winners = np.empty(leaves), np.empty(2 * leaves, np.int64)
    totals, filled, taken = np.empty(devices), np.empty(devices, np.int64), np.empty(devices, np.int64)
    order = np.argsort(-per_copy, axis=1, kind="stable")
    _pack(per_copy, counts, order, held, keys, winners, totals, filled, taken)
    return held


@inlined
def holds(held: Ints, device: int, expert: int, slots: int) -> bool:
    """Tell whether an expert is in the first slots of a device."""
    found = False
    for slot in range(slots):
        found |= held[device, slot] == expert
    return found


@inlined
def _enter(keys: Floats, winners: Ints, device: int, key: float) -> None:
    """Change a device's key in the tournament, in which ``winners[1]`` is the first with the least key."""
    keys[device] = key
    match = (len(keys) + device) >> 1
    while match:
        left, right = winners[2 * match], winners[2 * match + 1]
        winners[match] = left if keys[left] <= keys[right] else right
        match >>= 1


@inlined
def _make_room(per_copy: Floats, held: Ints, totals: Floats, filled: Ints, expert: int) -> None:
    """Add a copy when every device with room has one: a full device takes it and passes an expert on."""
    slots = held.shape[1]
    roomy = full = slot = 0
    while filled[roomy] == slots:
        roomy += 1
    while holds(held, full, expert, filled[full]):
        full += 1
    while holds(held, roomy, held[full, slot], filled[roomy]):
        slot += 1
    moved = held[full, slot]
    held[full, slot], held[roomy, filled[roomy]] = expert, moved
    totals[full] += per_copy[expert] - per_copy[moved]
    totals[roomy] += per_copy[moved]
    filled[roomy] += 1


@compiled
def _pack(
    per_copy: Floats,
    counts: Ints,
    order: Ints,
    held: Ints,
    keys: Floats,
    winners: Ints,
    totals: Floats,
    filled: Ints,
    taken: Ints,
) -> None:
    rows, devices, slots = held.shape
    for row in range(rows):
        for leaf in range(len(keys)):
            keys[leaf], winners[len(keys) + leaf] = 0.0 if leaf < devices else np.inf, leaf
        for match in range(len(keys) - 1, 0, -1):
            winners[match] = winners[2 * match]
        for device in range(devices):
            totals[device], filled[device] = 0.0, 0
        for rank in range(order.shape[1]):
            expert, placed = order[row, rank], 0
            while placed < counts[row, expert] and keys[winners[1]] < np.inf:
                device = taken[placed] = winners[1]
                held[row, device, filled[device]] = expert
                totals[device] += per_copy[row, expert]
                filled[device] += 1
                placed += 1
                if placed < counts[row, expert]:
                    _enter(keys, winners, device, np.inf)
            for _ in range(placed, counts[row, expert]):
                _make_room(per_copy[row], held[row], totals, filled, expert)
            for copy in range(placed):
                device = taken[copy]
                _enter(keys, winners, device, totals[device] if filled[device] < slots else np.inf)
