"""The two ways in which a Chakra collective names its ranks: network dimensions, or a group in a file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from operator import mul
from pathlib import Path

from simlib.formats.limits import TABLE_BYTES
from simlib.formats.text import read_json, whole_number
from simlib.graph.members import ranks_with
from simlib.graph.nodes import Members
from simlib.spec.errors import InputError
from simlib.spec.operations import Dimensions, Group

GROUPS_FILE = "comm_groups.json"
NETWORK_FILE = "network.yml"

Ranks = tuple[int, ...]


def group_of(rank: int, members: Members) -> Ranks:
    return tuple(ranks_with(members, rank))


def _strides(sizes: tuple[int, ...]) -> list[int]:
    return list(accumulate(sizes, mul, initial=1))


def involved_dimensions(ranks: Ranks, sizes: tuple[int, ...]) -> tuple[bool, ...] | None:
    """Return the dimensions that these ranks fill, or None if they fill only part of one.

    >>> involved_dimensions((1, 5), (4, 2)), involved_dimensions((0, 1), (4, 2))
    ((False, True), None)
    """
    involved = tuple(
        len({rank // stride % size for rank in ranks}) > 1
        for size, stride in zip(sizes, _strides(sizes), strict=False)
    )
    return involved if Dimensions(sizes, involved).size == len(ranks) else None


def as_tiles(ranks: Sequence[int], devices: int) -> Members:
    """Return ranks as one of the groups that tile the cluster, if they are, so that ranks can share nodes.

    They come as ``ranks_with`` gives them, so a large group is a range, and costs no more than a small one.
    """
    group = Group("group", len(ranks), ranks[1] - ranks[0] if len(ranks) > 1 else 1)
    tiles = devices % (group.size * group.stride) == 0 and ranks_with(group, ranks[0]) == ranks
    return group if tiles else tuple(ranks)


def read_groups(path: Path, devices: int) -> dict[str, Sequence[int]]:
    groups = read_json(path, TABLE_BYTES)
    if not isinstance(groups, dict):
        raise InputError(f'{path} should give each group\'s ranks, as in {{"1": [0, 1], "2": [2, 3]}}')
    named = {}
    for name, listed in groups.items():
        where = f"{path}: group {name:.40}"
        if not isinstance(listed, list):
            raise InputError(f"{where} is no list: give its ranks, as in [0, 1]")
        ranks = tuple(whole_number(rank, f"{where} has a rank that", most=devices - 1) for rank in listed)
        if len(set(ranks)) < len(ranks):
            raise InputError(f"{where} has a rank twice: list each once")
        named[name] = ranks and ranks_with(ranks, ranks[0])
    return named


def group_names(groups: Iterable[Ranks]) -> dict[Ranks, str]:
    """Number the groups, one shape after another and all with as many digits.

    ASTRA-sim of 2025 gives a rank the last group that holds it, in string order. So numbered, the members
    of that group agree on it, and the run ends.
    """
    ordered = sorted(set(groups), key=lambda ranks: ([rank - ranks[0] for rank in ranks], ranks))
    first = 1
    while len(ordered) > 9 * first:
        first *= 10
    return {ranks: str(number) for number, ranks in enumerate(ordered, first)}


def groups_text(names: Mapping[Ranks, str]) -> str:
    lines = ",".join(f"\n  {json.dumps(name)}: {json.dumps(ranks)}" for ranks, name in names.items())
    return f"{{{lines}\n}}\n"
