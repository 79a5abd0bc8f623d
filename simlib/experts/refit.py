"""Refit a placement to a server that does not share an expert's tokens evenly among its copies.

The copies are first moved to where the server's rule loads the devices evenly, with lots at their average.
They then stay put, which settles the server's tables, and the experts without copies even out what is left.
"""

import numpy as np

from simlib.experts.dispatch import BY_LOT, Server, choose, slot_shares
from simlib.experts.score import copy_counts, slot_loads, summed_by_device
from simlib.experts.steadiness import POWER, SWAPS_PER_SLOT, swap_items
from simlib.spec.arrays import Flags, Floats, Ints
from simlib.spec.compiling import compiled, inlined
from simlib.spec.draws import draw
from simlib.spec.slots import Slots

MOVES_PER_SLOT, MOST_MOVES = 100, 20_000


def refit(windows: Floats, placement: Ints, slots: Slots, server: Server, seed: int) -> Ints:
    """Return a placement that is no worse under the server's rule, for [window, layer, expert] shares."""
    held = placement.reshape(len(placement), slots.devices, -1).copy()
    moves = min(MOST_MOVES, MOVES_PER_SLOT * placement.shape[1])
    loads, per_node = np.ascontiguousarray(windows.transpose(1, 2, 0)), slots.devices // server.nodes
    _move_copies(loads, held, slots.of_node().devices, per_node, server.takes_nearest, moves, seed)
    tried = []
    for start in (placement, held.reshape(placement.shape)):
        shares = slot_shares(start, slots.devices, server)
        tried += [(start, shares), (_swap_singles(windows, start, shares, slots, seed), shares)]
    busiest = [
        summed_by_device(slot_loads(windows, *each), slots.devices).max(axis=-1).sum() for each in tried
    ]
    return tried[int(np.argmin(busiest))][0]


def _swap_singles(windows: Floats, placement: Ints, shares: Floats, slots: Slots, seed: int) -> Ints:
    """Swap the experts that have one copy, each within its node. That changes no slot's share."""
    rows = len(placement) * slots.nodes
    weights = slot_loads(windows, placement, shares).transpose(1, 2, 0).reshape(rows, -1, len(windows))
    copies = np.take_along_axis(copy_counts(placement, windows.shape[2]), placement, axis=1)
    order = np.tile(np.arange(weights.shape[1]), (rows, 1)).reshape(rows, slots.of_node().devices, -1)
    swap_items(weights, order, copies.reshape(rows, -1) > 1, SWAPS_PER_SLOT * order[0].size, seed)
    swapped = np.take_along_axis(placement.reshape(rows, -1), order.reshape(rows, -1), axis=1)
    return swapped.reshape(placement.shape)


@inlined
def _spread(
    loads: Floats, is_on: Flags, sign: int, per_node: int, takes_nearest: bool, scratch: Ints, totals: Floats
) -> int:
    """Add an expert's expected load to [device, window], or take it off. Return its number of copies."""
    holders, picks, senders = scratch[0], scratch[1], scratch[2]
    devices, copies = len(is_on), 0
    for device in range(devices):
        if is_on[device]:
            holders[copies], senders[copies] = device, 0
            copies += 1
    by_lot = devices
    if copies > 1:
        by_lot = choose(holders, copies, per_node, takes_nearest, picks)
        for rank in range(devices):
            if picks[rank] != BY_LOT:
                senders[picks[rank]] += 1
    for copy in range(copies):
        share = sign * (senders[copy] + by_lot / copies) / devices
        for window in range(len(loads)):
            totals[holders[copy], window] += share * loads[window]
    return copies


@compiled
def _move_copies(
    loads: Floats, held: Ints, reach: int, per_node: int, takes_nearest: bool, moves: int, seed: int
) -> None:
    """Swap two slots, or give a copy's slot to another expert, within blocks of ``reach`` devices."""
    np.random.seed(seed)
    layers, devices, slots = held.shape
    _, experts, windows = loads.shape
    scratch, trial = np.empty((3, devices), np.int64), np.empty((devices, windows))
    for layer in range(layers):
        load, counts = loads[layer], np.zeros(experts, np.int64)
        is_on, totals = np.zeros((experts, devices), np.bool_), np.zeros((devices, windows))
        for device in range(devices):
            for slot in range(slots):
                is_on[held[layer, device, slot], device] = True
        for e in range(experts):
            counts[e] = _spread(load[e], is_on[e], 1, per_node, takes_nearest, scratch, totals)
        cost = _cost(totals)
        for _ in range(moves):
            one, slot, spot = draw(devices), draw(slots), draw(slots)
            other = one // reach * reach + draw(reach)
            mine, theirs = held[layer, one, slot], held[layer, other, spot]
            is_swap = counts[mine] == 1 or draw(2) == 0
            if is_on[theirs, one] or (is_swap and is_on[mine, other]):
                continue
            for device in range(devices):
                for window in range(windows):
                    trial[device, window] = totals[device, window]
            for sign in (-1, 1):
                for e in (mine, theirs):
                    _spread(load[e], is_on[e], sign, per_node, takes_nearest, scratch, trial)
                if sign < 0:
                    _toggle(is_on, mine, theirs, one, other, is_swap)
            tried = _cost(trial)
            if tried >= cost:
                _toggle(is_on, mine, theirs, one, other, is_swap)
                continue
            cost, totals, trial, held[layer, one, slot] = tried, trial, totals, theirs
            if is_swap:
                held[layer, other, spot] = mine
            else:
                counts[mine] -= 1
                counts[theirs] += 1


@inlined
def _toggle(is_on: Flags, mine: int, theirs: int, one: int, other: int, is_swap: bool) -> None:
    """Make a move in [expert, device], or undo it."""
    for expert in (mine, theirs):
        is_on[expert, one] = not is_on[expert, one]
        is_on[expert, other] = is_on[expert, other] != is_swap


@inlined
def _cost(totals: Floats) -> float:
    cost = 0.0
    for device in range(totals.shape[0]):
        for window in range(totals.shape[1]):
            cost += totals[device, window] ** POWER
    return cost
