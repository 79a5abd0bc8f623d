"""The ways to share groups of experts among nodes."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import factorial
from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.slots import Slots

MOST_SPLITS = 105
"""Splits are listed up to this many, which covers DeepSeek-V3's 8 groups on any number of nodes."""


class Splits(NamedTuple):
    members: Ints
    """The experts of each set of groups that one node can hold, as [set, expert]."""
    sets: Ints
    """The set on each node, as [split, node]."""


def binding(experts: int, slots: Slots) -> Slots:
    """Drop a node constraint that every placement meets: no copies, and every expert a group of its own."""
    free = slots.nodes == 1 or (slots.groups == experts and not slots.redundant)
    return Slots(slots.devices, slots.redundant) if free else slots


def group_loads(loads: Floats, groups: int) -> Floats:
    return np.asarray(loads.reshape(*loads.shape[:-1], groups, -1).sum(axis=-1))


def experts_of(groups: Ints, size: int) -> Ints:
    """Replace each group along the last axis by its ``size`` experts."""
    return np.asarray(groups[..., None] * size + np.arange(size)).reshape(*groups.shape[:-1], -1)


@cache
def list_splits(experts: int, nodes: int, groups: int) -> Splits | None:
    """Return every split, up to the order of the nodes, or None if there are too many."""
    each = groups // nodes
    if factorial(groups) // (factorial(each) ** nodes * factorial(nodes)) > MOST_SPLITS:
        return None
    splits = [[(g,) for g in range(groups)]] if each == 1 else list(_splits(tuple(range(groups)), each))
    sets, numbers = np.unique(np.reshape(splits, (-1, each)), axis=0, return_inverse=True)
    return Splits(experts_of(sets, experts // groups), numbers.reshape(-1, nodes))


def _splits(groups: tuple[int, ...], each: int) -> Iterator[list[tuple[int, ...]]]:
    if not groups:
        yield []
        return
    for others in combinations(groups[1:], each - 1):
        for rest in _splits(tuple(group for group in groups[1:] if group not in others), each):
            yield [(groups[0], *others), *rest]
