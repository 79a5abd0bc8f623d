"""Run a graph as ASTRA-sim does: a rank has one slot each for compute, for its CPU and for communication.

Whenever a node ends, the ready nodes start in the order of their list, each if its slot is free. Nothing
is pre-empted. A collective takes its time from when its last member joins. A receive holds no slot.
"""

import warnings
from collections import defaultdict, deque
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from simlib.graph.cohorts import Cohort, Meeting, cohorts_of
from simlib.graph.members import Timer, ranks_with
from simlib.graph.nodes import Compute, Graph, Join, Node, Receive, Send, Work
from simlib.network import Backend
from simlib.spec.errors import InputError

COMPUTE, COMMUNICATION, CPU, IDLE = range(4)
"""The slots. Each instant counts towards the first that is at work. A receive's slot is IDLE."""
PARTS = ("compute", "communication", "cpu", "idle")
MAX_NAMED = 4

Channel = tuple[int, int, int, int]
"""The sender's cohort, the offset to the receiver, the size and the tag."""


class RankTimes(NamedTuple):
    """How some ranks, which keep the same time, spent it."""

    ranks: Sequence[int]
    nodes: tuple[Node, ...]
    durations_ns: list[float]
    """Of each node with its repeats, without any wait for other ranks."""
    end_ns: float
    parts_ns: dict[str, float]
    """They add up to ``end_ns``."""

    @property
    def exposed_ns(self) -> float:
        """ASTRA-sim's "exposed communication", which takes in CPU and idle time."""
        return self.end_ns - self.parts_ns["compute"]


def run_graph(graph: Graph, backend: Backend) -> list[RankTimes]:
    """Return the times of all ranks, or name the nodes that can never end."""
    return _Run(graph, backend).finish()


def _slot(work: Work) -> int:
    if isinstance(work, Compute):
        return CPU if work.on_cpu else COMPUTE
    return IDLE if isinstance(work, Receive) else COMMUNICATION


class _Rank:
    """The state of the rank that stands for a cohort."""

    def __init__(self, index: int, cohort: Cohort) -> None:
        self.index, self.cohort, self.rank, self.nodes = index, cohort, cohort.ranks[0], cohort.nodes
        self.slots = [_slot(node.work) for node in self.nodes]
        self.missing = [len(node.after) for node in self.nodes]
        self.followers: list[list[int]] = [[] for _ in self.nodes]
        self.ready: list[list[int]] = [[] for _ in PARTS]
        for place, node in enumerate(self.nodes):
            for before in node.after:
                self.followers[before].append(place)
            if not node.after:
                self.ready[self.slots[place]].append(place)
        self.held = [False] * len(PARTS)
        self.working = [False, False, False, True]
        self.durations_ns, self.parts_ns = [0.0] * len(self.nodes), [0.0] * len(PARTS)
        self.clock_ns, self.left = 0.0, len(self.nodes)

    def advance(self, now_ns: float) -> None:
        self.parts_ns[self.working.index(True)] += now_ns - self.clock_ns
        self.clock_ns = now_ns

    def times(self) -> RankTimes:
        parts_ns = dict(zip(PARTS, self.parts_ns, strict=True))
        return RankTimes(self.cohort.ranks, self.nodes, self.durations_ns, self.clock_ns, parts_ns)


class _Run:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.timer = Timer(graph, backend)
        self.ranks = [_Rank(*each) for each in enumerate(cohorts_of(graph, self.timer.send_ns))]
        self.now_ns, self.order = 0.0, count()
        self.ends: list[tuple[float, int, _Rank, int]] = []
        self.joined: dict[Meeting, list[tuple[_Rank, int, Join]]] = {}
        self.arrived: dict[Channel, int] = defaultdict(int)
        self.posted: dict[Channel, deque[tuple[_Rank, int]]] = defaultdict(deque)

    def finish(self) -> list[RankTimes]:
        for rank in self.ranks:
            self._start_ready(rank)
        while self.ends:
            self.now_ns, _, rank, place = heappop(self.ends)
            self._end(rank, place)
            self._start_ready(rank)
        if any(rank.left for rank in self.ranks):
            raise InputError(self._deadlock())
        for (sender, offset, size_bytes, tag), unread in self.arrived.items():
            if unread:
                source = self.ranks[sender].rank
                message = f"rank {source}'s message of {size_bytes} bytes with tag {tag}"
                warnings.warn(f"rank {source + offset} never receives {message}", stacklevel=1)
                break
        return [rank.times() for rank in self.ranks]

    def _start_ready(self, rank: _Rank) -> None:
        starting = []
        for slot, ready in enumerate(rank.ready):
            while ready and not rank.held[slot]:
                rank.held[slot] = slot != IDLE
                starting.append(heappop(ready))
        for place in sorted(starting):
            work = rank.nodes[place].work
            if isinstance(work, Compute):
                self._work(rank, place, work.duration_ns)
            elif isinstance(work, Join):
                self._join(rank, place, work)
            elif isinstance(work, Send):
                self._work(rank, place, self.timer.send_ns(rank.rank, work))
            else:
                channel = rank.cohort.peers[work.offset], -work.offset, work.size_bytes, work.tag
                self.posted[channel].append((rank, place))
                self._deliver(channel)

    def _work(self, rank: _Rank, place: int, duration_ns: float) -> None:
        rank.advance(self.now_ns)
        duration_ns *= rank.nodes[place].repeats
        rank.working[rank.slots[place]], rank.durations_ns[place] = True, duration_ns
        heappush(self.ends, (self.now_ns + duration_ns, next(self.order), rank, place))

    def _end(self, rank: _Rank, place: int) -> None:
        rank.advance(self.now_ns)
        slot, work = rank.slots[place], rank.nodes[place].work
        rank.held[slot], rank.working[slot] = False, slot == IDLE
        rank.left -= 1
        for follower in rank.followers[place]:
            rank.missing[follower] -= 1
            if not rank.missing[follower]:
                heappush(rank.ready[rank.slots[follower]], follower)
        if isinstance(work, Send):
            channel = rank.index, work.offset, work.size_bytes, work.tag
            self.arrived[channel] += 1
            self._deliver(channel)

    def _deliver(self, channel: Channel) -> None:
        if self.arrived[channel] and self.posted[channel]:
            self.arrived[channel] -= 1
            self._work(*self.posted[channel].popleft(), 0.0)

    def _join(self, rank: _Rank, place: int, join: Join) -> None:
        meeting = rank.cohort.meetings[join.members]
        joined = self.joined.setdefault(meeting, [])
        joined.append((rank, place, join))
        if join.collective != joined[0][2].collective:
            sides = " where ".join(_doing(*each[:2]) for each in (joined[0], joined[-1]))
            raise InputError(f"ranks disagree: {sides}; give all the same collectives, in one order")
        if len(joined) == len(meeting.cohorts):
            duration_ns = self.timer.join_ns(join)
            for member, its_place, _ in self.joined.pop(meeting):
                self._work(member, its_place, duration_ns)

    def _deadlock(self) -> str:
        stuck = []
        for joined in self.joined.values():
            rank, place, join = joined[0]
            present = {member for each, *_ in joined for member in each.cohort.ranks}
            absent = [member for member in ranks_with(join.members, rank.rank) if member not in present]
            stuck.append(f"{_doing(rank, place)} and waits for rank {absent[0]}")
        stuck += [f"{_doing(*posted[0])}, which is never sent" for posted in self.posted.values() if posted]
        if stuck:
            more = f"; and {len(stuck) - MAX_NAMED} more" * (len(stuck) > MAX_NAMED)
            return f"the trace is stuck: {'; '.join(stuck[:MAX_NAMED])}{more}. Mend the groups, or the order"
        rank = next(rank for rank in self.ranks if rank.left)
        place, seen = next(place for place, missing in enumerate(rank.missing) if missing), set()
        while place not in seen:
            seen.add(place)
            place = next(before for before in rank.nodes[place].after if rank.missing[before])
        return f"{rank.nodes[place].name} on rank {rank.rank} is in a cycle: remove one of its dependencies"


def _doing(rank: _Rank, place: int) -> str:
    name, work, _, call, _ = rank.nodes[place]
    if isinstance(work, Receive):
        what = f"a receive of {work.size_bytes} bytes with tag {work.tag} from rank {rank.rank + work.offset}"
    else:
        assert isinstance(work, Join)
        op, size_bytes = call or work.collective
        what = f"{op} of {size_bytes:.0f} bytes"
    return f"rank {rank.rank} runs {name} ({what})"
