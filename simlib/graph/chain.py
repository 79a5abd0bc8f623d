"""A log as a graph: a chain of blocking calls, with the gaps between them as computation."""

from collections.abc import Sequence

from simlib.graph.log import CallKind, CommLog, LoggedCall, LoggedGroup
from simlib.graph.nodes import Call, Compute, Graph, Join, Node, Work
from simlib.spec.errors import InputError
from simlib.spec.operations import Collective, CollectiveKind, Exchange, Group

TIMED_AS: dict[CallKind, CollectiveKind] = {
    "all_reduce": "all_reduce",
    "all_gather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "all_to_all": "all_to_all",
    # A rooted collective sends its buffer once along the ring, as these do.
    "broadcast": "all_gather",
    "gather": "all_gather",
    "reduce": "reduce_scatter",
    "scatter": "reduce_scatter",
    "send": "send_recv",
    "recv": "send_recv",
    "barrier": "all_reduce",
}


def group_on(group: LoggedGroup, world_size: int, devices: int) -> Group:
    """Return a logged group on a cluster of ``devices``.

    >>> group_on(LoggedGroup("dp", 8, 2), 16, 64), group_on(LoggedGroup("tp", 2, grows=False), 16, 64).size
    (Group(name='dp', size=32, stride=2, starts=None), 2)
    """
    size, stride = group.logged_size(world_size), group.stride
    if group.grows:
        size, left = divmod(size * devices, world_size)
    else:
        left = devices % size
        if (
            size * stride == world_size and stride > 1 and not group.keeps_stride
        ):  # the outermost group stays so
            stride = devices // size
    if left or not size:
        raise InputError(
            f"devices={devices} cannot hold the group {group.name}, which has"
            f" {group.logged_size(world_size)} of the log's {world_size} ranks: choose a multiple"
        )
    while devices // size % stride:
        stride -= 1
    return Group(group.name, size, stride)


def exchange_of(call: LoggedCall, world_size: int, devices: int) -> Exchange | None:
    """Return what a call is timed as, or None if it is unknown. The whole buffer keeps its size."""
    if call.kind is None:
        return None
    size_bytes = 1 if call.kind == "barrier" else call.whole_bytes(world_size)
    collective = Collective(TIMED_AS[call.kind], size_bytes)
    if collective.kind == "send_recv" and call.group.size in (None, 1):  # no peer is named: take a far one
        half = Group(call.group.name, 2, devices // 2)
        return Exchange(collective, half if devices % 2 == 0 else Group(call.group.name, devices))
    return Exchange(collective, group_on(call.group, world_size, devices))


def graph_of(log: CommLog, devices: int, passes: int = 1) -> Graph:
    """Return the log's graph. Nothing overlaps in it, so a call that recurs is one node, with a count."""
    works = {call: _work(log, call, devices) for call in log.counts()}
    nodes: list[Node] = []

    def append(name: str, work: Work, call: Call | None, repeats: int) -> None:
        if call or work != Compute(0):
            after: Sequence[int] = range(len(nodes))[-1:]
            nodes.append(Node(name, work, tuple(after), call, repeats * passes))

    for stretch in log.stretches:
        for call, times, gap_s in stretch.entries:
            append("gap", Compute(gap_s * 1e9), None, times * stretch.repeats)
            append(call.op, works[call], Call(call.op, call.size_bytes), times * stretch.repeats)
        append("gap", Compute(stretch.tail_s * 1e9), None, stretch.repeats)
    return Graph.uniform(devices, nodes)


def kept_time_s(log: CommLog, call: LoggedCall) -> float:
    """Return the time of an unknown operation, which stays as it was logged."""
    return max(log.timings[call].typical_s, 0.0) if call in log.timings else 0.0


def _work(log: CommLog, call: LoggedCall, devices: int) -> Work:
    exchange = exchange_of(call, log.world_size or devices, devices)
    return Join(*exchange) if exchange else Compute(kept_time_s(log, call) * 1e9, on_cpu=True)
