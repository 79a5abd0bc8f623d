"""Our policy. It never puts two copies of an expert on one device.

One window of load is searched towards the lower bound. Several are placed for all at once, with greedy counts
of copies, since counts fitted closely to the mean do worse on unseen load.
"""

import numpy as np

from simlib.experts import node
from simlib.experts.bound import node_bound, set_bounds
from simlib.experts.dispatch import Server
from simlib.experts.policies import contiguous, eplb
from simlib.experts.refit import refit
from simlib.experts.score import device_loads, layer_duplicates, mean_shares, shares
from simlib.experts.splits import Splits, binding, experts_of, group_loads, list_splits
from simlib.experts.steadiness import SWAPS_PER_SLOT, steady
from simlib.spec.arrays import Floats, Ints
from simlib.spec.slots import Slots

SPLITS_TRIED, TRIAL_EFFORT = 6, 0.08
"""Splits are compared at this share of the effort, and the winner is then searched in full."""
MOST_WINDOWS = 16
"""Beyond this many, neighbouring windows are merged."""


def assign(windows: Floats, slots: Slots, seed: int, quick: bool) -> Ints:
    """Place the experts, in no layer worse than contiguous blocks or, unless quick, than EPLB."""
    rivals = [] if slots.redundant else [contiguous.assign(windows, slots, seed, quick)]
    if not quick:
        rivals.append(eplb.assign(windows, slots, seed, quick))
    slots, windows = binding(windows.shape[2], slots), _merged(windows, 1 if quick else MOST_WINDOWS)
    if quick:
        ours = _for_windows(windows, _even_members(windows[0], slots), slots, seed)
    elif len(windows) > 1:
        ours = _for_windows(windows, _steadiest_members(windows, slots), slots, seed)
    elif (splits := list_splits(windows.shape[2], slots.nodes, slots.groups)) and len(splits.sets) > 1:
        ours = _search_splits(windows[0], splits, slots, seed)
    else:
        ours = _search_nodes(windows[0], _even_members(windows[0], slots), slots, seed)
    for rival in rivals:
        ours = _better(windows, ours, rival, slots)
    return ours


def assign_for(server: Server, windows: Floats, slots: Slots, seed: int, quick: bool) -> Ints:
    """Place the experts for a server's way of choosing among copies."""
    placement = assign(windows, slots, seed, quick)
    return (
        refit(_merged(windows, MOST_WINDOWS), placement, slots, server, seed)
        if slots.redundant
        else placement
    )


def _merged(windows: Floats, most: int) -> Floats:
    """Return at most so many windows, as shares, without those in which nothing was recorded."""
    used = windows[windows.any(axis=(1, 2))] if windows.any() else windows[:1]
    return shares(np.stack([mean_shares(part) for part in np.array_split(used, min(most, len(used)))]))


def _better(windows: Floats, ours: Ints, rival: Ints, slots: Slots) -> Ints:
    """Take the rival's layer where it has no duplicates and less on its busiest device over the windows."""
    mine, theirs = (
        sum(device_loads(loads, placement, slots.devices).max(axis=1) for loads in windows)
        for placement in (ours, rival)
    )
    return np.where(((layer_duplicates(rival, slots.devices) == 0) & (theirs < mine))[:, None], rival, ours)


def _even_members(loads: Floats, slots: Slots) -> Ints:
    """Return the experts of each node, as [layer, node, expert], for nodes with nearly equal loads."""
    groups = node.greedy(group_loads(loads, slots.groups), Slots(slots.nodes))
    return experts_of(groups, loads.shape[1] // slots.groups)


def _steadiest_members(windows: Floats, slots: Slots) -> Ints:
    """Return the experts of each node, for the least load on the busiest node, summed over the windows."""
    splits = list_splits(windows.shape[2], slots.nodes, slots.groups)
    if splits is None:
        return _even_members(windows.mean(axis=0), slots)
    totals = windows[..., splits.members].sum(axis=3)
    best = totals[..., splits.sets].max(axis=3).sum(axis=0).argmin(axis=1)
    return np.asarray(splits.members[splits.sets[best]])


def _node_rows(loads: Floats, members: Ints) -> Floats:
    """Turn [layer, expert] into a row for each layer and node."""
    return np.take_along_axis(loads[:, None], members, axis=2).reshape(-1, members.shape[2])


def _placement(members: Ints, held: Ints) -> Ints:
    """Turn each node's own numbering of its experts back into the layer's."""
    return np.take_along_axis(members, held.reshape(*members.shape[:2], -1), axis=2).reshape(len(members), -1)


def _for_windows(windows: Floats, members: Ints, slots: Slots, seed: int) -> Ints:
    rows = np.stack([_node_rows(loads, members) for loads in windows], axis=2)
    held = node.greedy(rows.mean(axis=2), slots.of_node())
    if len(windows) > 1:
        steady(rows, held, SWAPS_PER_SLOT * held[0].size, seed)
    return _placement(members, held)


def _search_nodes(loads: Floats, members: Ints, slots: Slots, seed: int) -> Ints:
    """Search each node, for as long as it may hold its layer's busiest device."""
    rows = _node_rows(loads, members)
    targets = node_bound(rows, slots.of_node()).reshape(len(loads), -1).max(axis=1).repeat(slots.nodes)
    return _placement(members, node.search(rows, slots.of_node(), targets, seed)[0])


def _search_splits(loads: Floats, splits: Splits, slots: Slots, seed: int) -> Ints:
    """Search the splits best first. A set of groups is judged by its bound until it has been placed."""
    layers = np.arange(len(loads))[:, None]
    busiest = set_bounds(loads, splits, slots.of_node())
    placed = np.zeros(busiest.shape, np.bool_)
    held = np.zeros((*busiest.shape, slots.of_node().devices, slots.per_device(loads.shape[1])), np.int64)
    for tried in range(SPLITS_TRIED + 1):
        promised = busiest[:, splits.sets].max(axis=2)
        reached = np.where(placed[:, splits.sets].all(axis=2), promised, np.inf)
        hopes, sets = promised.min(axis=1), splits.sets[promised.argmin(axis=1)]
        unfinished = reached.min(axis=1) > node.CLOSE_ENOUGH * hopes
        layer, at = np.nonzero(unfinished[:, None] & ~placed[layers, sets])
        if tried == SPLITS_TRIED or not len(layer):
            break
        new = layer, sets[layer, at]
        rows = loads[layer[:, None], splits.members[new[1]]]
        held[new], busiest[new] = node.search(rows, slots.of_node(), hopes[layer], seed, TRIAL_EFFORT)
        placed[new] = True
    sets = splits.sets[reached.argmin(axis=1)]
    members = splits.members[sets]
    searched = _search_nodes(loads, members, slots, seed)
    return _better(loads[None], searched, _placement(members, held[layers, sets]), slots)
