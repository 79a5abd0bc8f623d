"""A graph as Chakra traces that ASTRA-sim of 2025 and of 2026 both accept.

That means metadata first, ``data_deps`` only, ``is_cpu_op`` on every node, and no collective of no bytes or
one rank. A collective has ``involved_dim`` if its ranks fill whole dimensions, and otherwise a ``pg_name``.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate
from math import ceil

from simlib.formats.traces.chakra_groups import Ranks, group_names, group_of, involved_dimensions
from simlib.formats.traces.chakra_records import KINDS, NodeType, attribute_bytes, file_bytes, node_bytes
from simlib.graph.nodes import Compute, Graph, Join, Members, Node, Program, Receive, Send
from simlib.spec.errors import InputError

MAX_RANKS = 4096
MAX_NODES = 2**25
"""Over all ranks. A node takes about 90 bytes."""
RING_TAGS = 2**28
_COMM_TYPES = {kind: comm_type for comm_type, kind in KINDS.items()}


def check_ranks(devices: int) -> None:
    if not 2 <= devices <= MAX_RANKS:
        raise InputError(f"devices={devices}: traces are written for 2 to {MAX_RANKS} devices")


class Traces:
    """Makes one rank's file at a time."""

    def __init__(self, graph: Graph, dimensions: tuple[int, ...]) -> None:
        check_ranks(graph.devices)
        count = sum(len(ranks) * sum(node.repeats for node in nodes) for ranks, nodes in graph.programs)
        if count > MAX_NODES:
            raise InputError(
                f"the traces would hold {count:,} nodes, and may hold {MAX_NODES:,}: "
                "use fewer devices, or fewer micro-batches or passes"
            )
        self.graph = Graph(
            graph.devices, tuple(Program(ranks, _one_by_one(nodes)) for ranks, nodes in graph.programs)
        )
        self._program_of = {rank: index for index, each in enumerate(graph.programs) for rank in each.ranks}
        self._heads = lru_cache(maxsize=4)(self._heads_of)
        self._involved = cache(lambda ranks: involved_dimensions(ranks, dimensions))
        groups = {
            group_of(rank, members)
            for ranks, nodes in graph.programs
            for members in _collective_members(nodes)
            for rank in ranks
        }
        self.groups = group_names(ranks for ranks in groups if len(ranks) > 1 and not self._involved(ranks))
        """The ``pg_name`` of each group that needs one."""

    def file_of(self, rank: int) -> bytes:
        return file_bytes(self._messages(rank))

    def _heads_of(self, program: int) -> list[bytes]:
        """Return what all of a program's ranks share of each node. Rounding to microseconds loses no time."""
        heads, exact_us, written_us = [], 0.0, 0
        for place, (name, work, after, *_) in enumerate(self.graph.programs[program].nodes):
            duration_us = 0
            if isinstance(work, Compute):
                exact_us += work.duration_ns / 1000
                duration_us = max(0, round(exact_us - written_us))
                written_us += duration_us
            heads.append(
                node_bytes(id=place, name=name, data_deps=sorted(set(after)), duration_micros=duration_us)
            )
        return heads

    def _messages(self, rank: int) -> Iterator[bytes]:
        program = self._program_of[rank]
        nodes = self.graph.programs[program].nodes
        join_bytes = cache(lambda work: self._join_bytes(work, group_of(rank, work.members)))
        ring_steps: Counter[Ranks] = Counter()
        if not nodes:
            yield _compute_bytes(False)
        for place, (head, node) in enumerate(zip(self._heads(program), nodes, strict=True)):
            work = node.work
            if isinstance(work, Compute):
                yield head + _compute_bytes(work.on_cpu)
            elif not isinstance(work, Join):
                yield head + _message_bytes(work, rank)
            elif work.collective.kind != "send_recv":
                yield head + join_bytes(work)
            else:  # Chakra has no such collective: what follows it waits for the receive
                ring = group_of(rank, work.members)
                ring_steps[ring] += 1
                to, source = (ring[(ring.index(rank) + way) % len(ring)] - rank for way in (1, -1))
                size_bytes, tag = ceil(work.collective.size_bytes), RING_TAGS + ring_steps[ring]
                yield head + _message_bytes(Receive(source, size_bytes, tag), rank)
                send = node_bytes(id=len(nodes) + place, name=node.name, data_deps=sorted(set(node.after)))
                yield send + _message_bytes(Send(to, size_bytes, tag), rank)

    def _join_bytes(self, work: Join, ranks: Ranks) -> bytes:
        kind, size_bytes = work.collective
        if len(ranks) == 1:
            return _compute_bytes(False)
        size_bytes /= len(ranks) if kind == "all_gather" else 1
        where = (
            {"pg_name": self.groups[ranks]}
            if ranks in self.groups
            else {"involved_dim": self._involved(ranks)}
        )
        return node_bytes(type=NodeType.COMM_COLL) + attribute_bytes(
            is_cpu_op=False,
            comm_type=_COMM_TYPES[kind],
            comm_size=max(1, ceil(size_bytes)),
            **where,
        )


def _one_by_one(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Return the nodes, with each that stands for several in a row written out as a chain."""
    ends = list(accumulate(node.repeats for node in nodes))
    if not nodes or ends[-1] == len(nodes):
        return nodes
    chains = []
    for node, end in zip(nodes, ends, strict=True):
        chains.append(Node(node.name, node.work, tuple(ends[place] - 1 for place in node.after)))
        chains += [Node(node.name, node.work, (place,)) for place in range(end - node.repeats, end - 1)]
    return tuple(chains)


def _collective_members(nodes: tuple[Node, ...]) -> set[Members]:
    works = (node.work for node in nodes)
    return {work.members for work in works if isinstance(work, Join) and work.collective.kind != "send_recv"}


@cache
def _compute_bytes(on_cpu: bool) -> bytes:
    return node_bytes(type=NodeType.COMP) + attribute_bytes(is_cpu_op=on_cpu)


def _message_bytes(work: Send | Receive, rank: int) -> bytes:
    sends, peer = isinstance(work, Send), rank + work.offset
    return node_bytes(type=NodeType.COMM_SEND if sends else NodeType.COMM_RECV) + attribute_bytes(
        is_cpu_op=False,
        comm_src=rank if sends else peer,
        comm_dst=peer if sends else rank,
        comm_size=max(1, work.size_bytes),
        comm_tag=work.tag,
    )
