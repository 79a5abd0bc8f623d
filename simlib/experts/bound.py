"""A load that the busiest device carries under every placement that keeps an expert's copies apart."""

import numpy as np

from simlib.experts.copies import greedy_copies
from simlib.experts.dispatch import Server
from simlib.experts.score import shares
from simlib.experts.splits import Splits, binding, group_loads, list_splits
from simlib.spec.arrays import Flags, Floats
from simlib.spec.slots import Slots, slots_fault

BISECTIONS = 20
ROUNDING = 1e-9
"""A quotient this close above a whole number is taken for that number, so that rounding refutes nothing."""


def lower_bound(loads: Floats, slots: Slots, server: Server | None = None) -> Floats:
    """Return the imbalance that no placement without duplicates beats.

    It is NaN for a layer without load, and for every layer if the slots allow no such placement. With a
    server it holds however copies share their load, since an uneven split can beat the best even one.
    """
    if slots_fault(loads.shape[1], slots):
        return np.full(len(loads), np.nan)
    least = _busiest(shares(loads), binding(loads.shape[1], slots), is_even=server is None)
    return np.where(least > 0, least * slots.devices, np.nan)


def _busiest(loads: Floats, slots: Slots, is_even: bool) -> Floats:
    if splits := list_splits(loads.shape[1], slots.nodes, slots.groups):
        bounds = set_bounds(loads, splits, slots.of_node(), is_even)
        return np.asarray(bounds[:, splits.sets].max(axis=2).min(axis=1))
    node = slots.of_node()
    anywhere = node_bound(loads, slots, is_even)
    busiest_node = node_bound(group_loads(loads, slots.groups), Slots(slots.nodes)) / node.devices
    heaviest_copy = loads.max(axis=1) / min(node.devices, node.redundant + 1)
    return np.asarray(np.max([anywhere, busiest_node, heaviest_copy], axis=0))


def set_bounds(loads: Floats, splits: Splits, node: Slots, is_even: bool = True) -> Floats:
    """Bound the busiest device of a node that holds each set of groups, as [layer, set]."""
    rows = loads[:, splits.members].reshape(-1, splits.members.shape[1])
    return node_bound(rows, node, is_even).reshape(len(loads), -1)


def node_bound(loads: Floats, slots: Slots, is_even: bool = True) -> Floats:
    """Bound the busiest device for each row of loads, when any expert may go on any of the devices."""
    devices, per_device = slots.devices, slots.per_device(loads.shape[1])
    if not slots.redundant:
        return _crowding_bound(loads, devices, per_device)
    counts, _ = greedy_copies(loads, slots.redundant, devices)
    low: Floats = np.maximum(loads.sum(axis=1) / devices, (loads / counts).max(axis=1))
    if not is_even:
        return low
    rows = np.flatnonzero(_refutes(loads, low, slots))
    loads, refuted, high = loads[rows], low[rows], 2 * low[rows]
    for _ in range(BISECTIONS):
        middle = (refuted + high) / 2
        impossible = _refutes(loads, middle, slots)
        refuted, high = np.where(impossible, middle, refuted), np.where(impossible, high, middle)
    low[rows] = refuted
    return low


def _crowding_bound(loads: Floats, devices: int, per_device: int) -> Floats:
    """Without copies, some k devices hold the k heaviest experts, and beside them at best the lightest."""
    rising = np.sort(loads, axis=1)
    lightest = np.pad(rising.cumsum(axis=1), ((0, 0), (1, 0)))
    heaviest = rising[:, ::-1].cumsum(axis=1)[:, :devices]
    k = np.arange(1, devices + 1)
    return np.asarray(((heaviest + lightest[:, k * (per_device - 1)]) / k).max(axis=1))


def _refutes(loads: Floats, target: Floats, slots: Slots) -> Flags:
    """Tell for each row whether too many copies are needed to keep every device within the target.

    A copy shares its device with others that are no lighter than the slots left over could make them. The
    room that remains sets each expert's least count, which leaves fewer slots over, and so on.
    """
    experts = loads.shape[1]
    beside = slots.per_device(experts) - 1
    refuted = np.zeros(len(loads), np.bool_)
    rows, counts = np.arange(len(loads)), np.ones(loads.shape)
    while len(rows):
        left = experts + slots.redundant - counts.sum(axis=1, keepdims=True)
        lightest = np.partition(loads / np.minimum(slots.devices, counts + left), beside, axis=1)[:, :beside]
        room = target[rows] - lightest.sum(axis=1)
        needed = np.maximum(counts, np.ceil(loads / np.where(room > 0, room, np.inf)[:, None] - ROUNDING))
        too_many = (needed.sum(axis=1) > experts + slots.redundant) | (needed.max(axis=1) > slots.devices)
        refuted[rows] = (room < 0) | too_many
        going = ~refuted[rows] & (needed > counts).any(axis=1)
        rows, loads, counts = rows[going], loads[going], needed[going]
    return refuted
