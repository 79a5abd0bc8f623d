"""Which ranks must keep the same time, so that one of them can be run for all.

Ranks begin with their program's colour. A colour is split until its ranks all have peers of the same
colours (colour refinement), since only through its peers can a rank fall out of step.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from simlib.graph.members import ranks_with
from simlib.graph.nodes import Graph, Join, Members, Node, Program, Receive, Send
from simlib.spec.errors import InputError
from simlib.spec.operations import Dimensions, Group


class Meeting(NamedTuple):
    """Groups that are alike."""

    shape: Sequence[int]
    """The members, counted from the first."""
    cohorts: frozenset[int]


class Cohort(NamedTuple):
    ranks: Sequence[int]
    nodes: tuple[Node, ...]
    meetings: dict[Members, Meeting]
    peers: dict[int, int]
    """The cohort of the rank at each offset."""


def cohorts_of(graph: Graph, send_ns: Callable[[int, Send], float]) -> list[Cohort]:
    """Return the cohorts. Ranks whose sends take different links, and so different times, are kept apart."""
    ties = [_Ties(program, graph.devices) for program in graph.programs]
    if len(ties) == 1 and ties[0].is_symmetric():
        return [ties[0].cohort(graph.programs[0].ranks, defaultdict(int), {})]
    ties_of = {rank: each for each in ties for rank in each.program.ranks}
    marks: dict[int, Hashable] = {
        rank: (id(each), each.links(rank, send_ns)) for rank, each in ties_of.items()
    }
    count = 0
    while True:
        numbers: dict[Hashable, int] = {}
        colours = {rank: numbers.setdefault(marks[rank], len(numbers)) for rank in range(graph.devices)}
        seen: dict[Sequence[int], Meeting] = {}
        if len(numbers) in (count, graph.devices):
            break
        count = len(numbers)
        marks = {rank: (colours[rank], each.view(rank, colours, seen)) for rank, each in ties_of.items()}
    ranks: list[list[int]] = [[] for _ in numbers]
    for rank, colour in colours.items():
        ranks[colour].append(rank)
    return [ties_of[each[0]].cohort(each, colours, seen) for each in ranks]


class _Ties:
    """The groups and peers that a program names."""

    def __init__(self, program: Program, devices: int) -> None:
        self.program, self.devices = program, devices
        self.groups: dict[Members, str] = {}
        self.offsets: dict[int, str] = {}
        self.sends: dict[int, Send] = {}
        for name, work, *_ in program.nodes:
            if isinstance(work, Join):
                self.groups.setdefault(work.members, name)
            elif isinstance(work, Send | Receive):
                self.offsets.setdefault(work.offset, name)
                if isinstance(work, Send):
                    self.sends.setdefault(work.offset, work)
        for offset, name in self.offsets.items():
            for rank in (program.ranks[0], program.ranks[-1]):
                if not 0 <= rank + offset < devices:
                    raise InputError(
                        f"{name} on rank {rank} names rank {rank + offset}, and there are {devices} devices"
                    )

    def is_symmetric(self) -> bool:
        """Tell whether there are only groups that tile the cluster. They do if the last rank's is whole."""
        for members in self.groups:
            self._group(members, self.devices - 1)
        return not self.offsets and all(
            isinstance(members, Dimensions) or (isinstance(members, Group) and members.starts is None)
            for members in self.groups
        )

    def links(self, rank: int, send_ns: Callable[[int, Send], float]) -> tuple[float, ...]:
        return tuple(send_ns(rank, send) for send in self.sends.values())

    def view(self, rank: int, colours: dict[int, int], seen: dict[Sequence[int], Meeting]) -> Hashable:
        cohort = self.cohort((rank,), colours, seen)
        return *cohort.meetings.values(), *cohort.peers.values()

    def cohort(
        self, ranks: Sequence[int], colours: dict[int, int], seen: dict[Sequence[int], Meeting]
    ) -> Cohort:
        meetings = {}
        for members in self.groups:
            group = self._group(members, ranks[0])
            if group not in seen:
                cohorts = (
                    frozenset(colours[rank] for rank in group)
                    if len(ranks) < self.devices
                    else frozenset([0])
                )
                seen[group] = Meeting(_shape(group), cohorts)
            meetings[members] = seen[group]
        peers = {offset: colours[ranks[0] + offset] for offset in self.offsets}
        return Cohort(ranks, self.program.nodes, meetings, peers)

    def _group(self, members: Members, rank: int) -> Sequence[int]:
        group = ranks_with(members, rank)
        if rank not in group:
            raise InputError(
                f"rank {rank} runs {self.groups[members]}, but is not in its group: mend the group"
            )
        if group[0] < 0 or group[-1] >= self.devices:
            found = f"the group of {self.groups[members]} has ranks {group[0]} to {group[-1]}"
            raise InputError(f"{found}, and there are {self.devices} devices")
        return group


def _shape(group: Sequence[int]) -> Sequence[int]:
    if isinstance(group, range):
        return range(0, group.stop - group.start, group.step)
    return tuple(rank - group[0] for rank in group)
