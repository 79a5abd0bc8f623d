"""A graph of work. Ranks that do the same share one list of nodes, which is stored and run once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simlib.spec.errors import InputError
from simlib.spec.operations import Collective, Dimensions, Group

MAX_NODES = 2**22
"""In one rank's list, over all passes."""
MAX_WAITS = 2**24
"""Of a pass's first operations for the last ones of the pass before, in all."""

Members = Group | Dimensions | tuple[int, ...]
"""Who takes part in a collective: the one of these groups that holds the rank, or the ranks named."""


class Compute(NamedTuple):
    """Work of a known length, on the device or on its host."""

    duration_ns: float
    on_cpu: bool = False


class Join(NamedTuple):
    """A rank's part in a collective. A group's members meet in the order in which each of them joins."""

    collective: Collective
    members: Members


class Send(NamedTuple):
    """A message to the rank ``offset`` above this one, or below if negative. It waits for no receiver."""

    offset: int
    size_bytes: int
    tag: int = 0


class Receive(NamedTuple):
    """A wait for the message with this size and tag from the rank ``offset`` above this one."""

    offset: int
    size_bytes: int
    tag: int = 0


Work = Compute | Join | Send | Receive


class Call(NamedTuple):
    """A communication as its file names and sizes it."""

    op: str
    size_bytes: float


class Node(NamedTuple):
    name: str
    work: Work
    after: tuple[int, ...] = ()
    """The places, in the same list, of the nodes that must end first."""
    call: Call | None = None
    repeats: int = 1
    """A computation or a collective may stand for several in a row."""


class Program(NamedTuple):
    """What each of some ranks does. Of the nodes that are ready, the earlier in the list starts first."""

    ranks: Sequence[int]
    """Ascending; a ``range`` where there are many."""
    nodes: tuple[Node, ...]


@dataclass(frozen=True)
class Graph:
    """The work of ranks 0 to ``devices`` − 1, each of which is in one program."""

    devices: int
    programs: tuple[Program, ...]

    @classmethod
    def uniform(cls, devices: int, nodes: Iterable[Node]) -> "Graph":
        """Return the graph in which every rank does the same."""
        return cls(devices, (Program(range(devices), tuple(nodes)),))

    @classmethod
    def of_ranks(cls, lists: Iterable[Iterable[Node]]) -> "Graph":
        """Return the graph of each rank's nodes, in which equal lists are kept once."""
        ranks_of: dict[tuple[tuple[Node, ...], tuple[type, ...]], list[int]] = {}
        for rank, nodes in enumerate(map(tuple, lists)):
            kinds = tuple(type(node.work) for node in nodes)  # as tuples, a Send equals a Receive
            ranks_of.setdefault((nodes, kinds), []).append(rank)
        programs = tuple(Program(tuple(ranks), nodes) for (nodes, _), ranks in ranks_of.items())
        return cls(sum(len(program.ranks) for program in programs), programs)

    def nodes_of(self, rank: int) -> tuple[Node, ...]:
        return next(program.nodes for program in self.programs if rank in program.ranks)

    def repeated(self, passes: int) -> "Graph":
        """Return this work several times over. A rank begins a pass when it has ended the one before."""
        programs = (Program(ranks, _repeated(nodes, passes)) for ranks, nodes in self.programs)
        return Graph(self.devices, tuple(programs))


def check_length(nodes_per_pass: int, passes: int) -> None:
    if nodes_per_pass * passes > MAX_NODES:
        raise InputError(f"passes={passes} makes more than {MAX_NODES:,} operations a rank: ask for fewer")


def _repeated(nodes: tuple[Node, ...], passes: int) -> tuple[Node, ...]:
    check_length(len(nodes), passes)
    last = sorted(set(range(len(nodes))).difference(*(node.after for node in nodes)))
    if (passes - 1) * len(last) * sum(not node.after for node in nodes) > MAX_WAITS:
        raise InputError(
            f"passes={passes}: each first operation of a pass would wait for {len(last):,} last ones; "
            "this trace is too wide to repeat so often"
        )
    result = list(nodes)
    for start in (len(nodes) * number for number in range(1, passes)):
        before = tuple(start - len(nodes) + place for place in last)
        result += [
            node._replace(after=tuple(start + place for place in node.after) or before) for node in nodes
        ]
    return tuple(result)
