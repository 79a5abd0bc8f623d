"""A log as a graph: a chain of blocking calls, with the gaps between them as computation."""

from collections.abc import Sequence
from math import gcd

from simlib.graph.log import CallKind, CommLog, Entry, LoggedCall, LoggedGroup, Stretch
from simlib.graph.members import ranks_with
from simlib.graph.nodes import Call, Compute, Graph, Join, Node, Receive, Send, Work
from simlib.network import Backend
from simlib.spec.errors import InputError
from simlib.spec.operations import Collective, CollectiveKind, Dimensions, Exchange, Group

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
        logged = group.logged_size(world_size)
        multiple = world_size // gcd(logged, world_size) if group.grows else logged
        raise InputError(
            f"devices={devices} cannot hold the group {group.name}, which has"
            f" {logged} of the log's {world_size} ranks: choose a multiple of {multiple}"
        )
    stride = max(min(stride, devices // size), 1)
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


def call_times_s(log: CommLog, backend: Backend) -> dict[LoggedCall, float]:
    """Return the time of one of each of a log's calls on a backend's cluster."""
    exchanges = {
        call: exchange_of(call, log.world_size or backend.devices, backend.devices) for call in log.counts()
    }
    return {
        call: backend.time_s(*each) if each else kept_time_s(log, call) for call, each in exchanges.items()
    }


def log_of(nodes: Sequence[Node], devices: int) -> CommLog:
    """Return a rank's nodes as a log of one step, in their list's order and with no overlap."""
    entries, gap_s = [], 0.0
    for _, work, _, call, repeats in nodes:
        if isinstance(work, Compute):
            gap_s += work.duration_ns * repeats / 1e9
        else:
            entries.append(Entry(_logged_call(work, call, devices), repeats, gap_s / repeats))
            gap_s = 0.0
    return CommLog(stretches=(Stretch(tuple(entries), tail_s=gap_s),), world_size=devices)


def _logged_call(work: Join | Send | Receive, call: Call | None, devices: int) -> LoggedCall:
    kind: CallKind
    if isinstance(work, Join):
        members = work.members
        ranks = ranks_with(members, 0 if isinstance(members, Group | Dimensions) else members[0])
        size, stride = len(ranks), ranks[1] - ranks[0] if len(ranks) > 1 else 1
        kind = "send" if work.collective.kind == "send_recv" else work.collective.kind
        size_bytes = round(work.collective.size_bytes)
    else:
        kind, size_bytes = "send" if isinstance(work, Send) else "recv", work.size_bytes
        size, stride = 2, abs(work.offset) or 1
    name = work.members.name if isinstance(work, Join) and isinstance(work.members, Group) else "named"
    group = LoggedGroup() if size == devices else LoggedGroup(name, size, stride, grows=stride > 1)
    return LoggedCall(call.op if call else kind, size_bytes, kind, group)


def kept_time_s(log: CommLog, call: LoggedCall) -> float:
    """Return the time of an unknown operation, which stays as it was logged."""
    return max(log.timings[call].typical_s, 0.0) if call in log.timings else 0.0


def _work(log: CommLog, call: LoggedCall, devices: int) -> Work:
    exchange = exchange_of(call, log.world_size or devices, devices)
    return Join(*exchange) if exchange else Compute(kept_time_s(log, call) * 1e9, on_cpu=True)
