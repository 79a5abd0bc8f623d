"""The ranks of a graph's groups, and the time that a backend gives their collectives and sends."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from simlib.graph.nodes import Graph, Join, Members, Send
from simlib.network import Backend
from simlib.spec.operations import Collective, Dimensions, Group


def ranks_with(members: Members, rank: int) -> Sequence[int]:
    """Return the group that a rank joins, ascending, and as a range if it is evenly spaced.

    >>> ranks_with(Group("data", 2, 4), 5), ranks_with(Dimensions((2, 2, 2), (True, False, True)), 2)
    (range(1, 9, 4), (2, 3, 6, 7))
    """
    if isinstance(members, Group):
        _, size, stride, starts = members
        first = rank - rank // stride % size * stride
        if starts is not None:
            first = next(
                (start for start in range(rank, rank - size * stride, -stride) if start in starts),
                -size * stride,
            )
        return range(first, first + size * stride, stride)
    if isinstance(members, Dimensions):
        first, below = rank, 1
        for size, is_involved in zip(*members, strict=True):
            first -= is_involved * (rank // below % size) * below
            below *= size
        return _across(members, first)
    return _evenly(members)


@lru_cache(maxsize=2**14)
def _across(dimensions: Dimensions, first: int) -> Sequence[int]:
    ranks, below = [first], 1
    for size, is_involved in zip(*dimensions, strict=True):
        if is_involved:
            ranks = [rank + place * below for place in range(size) for rank in ranks]
        below *= size
    return _evenly(tuple(ranks))


@lru_cache(maxsize=2**14)
def _evenly(ranks: tuple[int, ...]) -> Sequence[int]:
    ranks = tuple(sorted(ranks))
    even = range(ranks[0], ranks[-1] + 1, max(ranks[1] - ranks[0], 1) if len(ranks) > 1 else 1)
    return even if tuple(even[: len(ranks) + 1]) == ranks else ranks


class Timer:
    """Asks a backend for the times of one graph's communication, in whole nanoseconds."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        self._backend = backend
        works = (node.work for program in graph.programs for node in program.nodes)
        named = {work.members for work in works if isinstance(work, Join)}
        self._groups = _as_groups(
            [each for each in named if not isinstance(each, Group | Dimensions)], graph.devices
        )

    def join_ns(self, join: Join) -> int:
        collective, members = join
        if isinstance(members, Dimensions):
            return round(self._backend.time_across_s(collective, members) * 1e9)
        group = members if isinstance(members, Group) else self._groups[members]
        return round(self._backend.time_s(collective, group) * 1e9)

    def send_ns(self, rank: int, send: Send) -> int:
        low = min(rank, rank + send.offset)
        pair = Group("pipeline", 2 if send.offset else 1, abs(send.offset), range(low, low + 1))
        return round(self._backend.time_s(Collective("send_recv", send.size_bytes), pair) * 1e9)


def _as_groups(named: list[tuple[int, ...]], devices: int) -> dict[tuple[int, ...], Group]:
    """Lists of ranks that have one shape are timed as groups that run at once, as ``simulate`` times them."""
    shapes, starts = {}, defaultdict(set)
    for members in named:
        ranks = _evenly(members)
        stride = max((ranks[-1] - ranks[0]) // max(len(ranks) - 1, 1), 1)
        if not isinstance(ranks, range):
            warnings.warn(
                "a group's ranks are unevenly spaced: it is timed as an even one of the same reach",
                stacklevel=1,
            )
        shapes[members] = len(ranks), stride
        starts[shapes[members]].add(ranks[0])
    together = {}
    for (size, stride), firsts in starts.items():
        if len(firsts) * size == devices and all(first // stride % size == 0 for first in firsts):
            together[size, stride] = Group("named", size, stride)
        elif isinstance(spaced := _evenly(tuple(firsts)), range):
            together[size, stride] = Group("named", size, stride, spaced)
    return {
        members: together.get(shape) or Group("named", *shape, range(min(members), min(members) + 1))
        for members, shape in shapes.items()
    }
