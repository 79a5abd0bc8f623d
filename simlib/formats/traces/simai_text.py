"""SimAI's workload text: the layers of one pipeline stage, run as SimAI's ``Workload.cc`` runs them.

It shares its columns with ASTRA-sim's text, but times are in nanoseconds and every size is the whole buffer.

A collective with no suffix is on the tensor-parallel group, or for a weight gradient the data-parallel one.
Only weight-gradient collectives overlap with compute. ``all_gpus`` is the default count of devices, and
another count changes the data-parallel groups. A pipeline costs two blocking messages for each micro-batch.
``vpp``, the update time and broadcasts take no time, and the DLRM and customized types are refused.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from math import gcd
from pathlib import Path
from typing import NamedTuple

from simlib.formats.text import whole_number
from simlib.formats.traces.layer_rows import (
    FORWARD,
    INPUT_GRAD,
    KINDS,
    MAX_ROWS,
    WEIGHT_GRAD,
    Row,
    cell_number,
    read_rows,
)
from simlib.formats.traces.trace import Target, Trace, TraceFormat
from simlib.graph.nodes import Call, Compute, Graph, Join, Node, check_length
from simlib.spec.errors import InputError
from simlib.spec.job import MAX_DEVICES
from simlib.spec.operations import Collective, Group

TENSOR_KEY = "model_parallel_npu_group"
_ALL_PARTS = (FORWARD, INPUT_GRAD, WEIGHT_GRAD)
_COMMUNICATING: dict[str, tuple[int, ...]] = {
    "HYBRID_TRANSFORMER": _ALL_PARTS,
    "HYBRID_TRANSFORMER_FWD_IN_BCKWD": _ALL_PARTS,
    "HYBRID_DATA_MODEL": _ALL_PARTS,
    "HYBRID_MODEL_DATA": _ALL_PARTS,
    "MODEL": (FORWARD, INPUT_GRAD),
    "DISTRIBUTED_INFERENCE": (FORWARD,),
    "DATA": (WEIGHT_GRAD,),
    "MICRO": (WEIGHT_GRAD,),
}
_COLLECTIVE = re.compile(f"({'|'.join(KINDS)})(|_EP|_DP_EP)")


class _Header(NamedTuple):
    where: str
    policy: str
    values: dict[str, list[float]]

    def count(self, key: str, default: int = 1) -> int:
        value = (self.values.get(key) or [0])[0]
        return whole_number(value, f"{self.where}: {key}", most=MAX_DEVICES) or default

    def rows_at(self, key: str, rows: int) -> set[int]:
        """Return the row indices that follow a count."""
        count, *indices = self.values.get(key) or [0]
        if count != len(indices) or any(index % 1 or index >= rows for index in indices):
            raise InputError(f"{self.where}: follow {key} with a count, then that many rows below {rows}")
        return set(map(int, indices))


def read_trace(path: Path, target: Target) -> Trace:
    policy, words, where, rows = read_rows(path, _COMMUNICATING)
    header = _Header(where, policy, _values(" ".join(words).replace(":", " ").split(), where))
    own_devices = header.count("all_gpus", 0)
    devices = target.devices_for(path, own_devices)
    notes = ["Read as SimAI's text: times are in ns, and every size is the whole buffer."]
    groups = _groups(header, target, devices, notes)
    if own_devices and own_devices != devices:
        notes.append(
            f"The file is for {own_devices} devices. On {devices}, each does the same work, "
            f"and the data-parallel groups have {groups['data'].size} ranks."
        )
    steps = list(_order(header, len(rows)))
    check_length(2 * len(steps), target.passes)
    nodes = _nodes(header, rows, steps, groups)
    names = {name for row in rows for _, name, _ in row.parts} - {"NONE"}
    if unknown := sorted(name[:40] for name in names if not _COLLECTIVE.fullmatch(name)):
        notes.append(f"Counted, but given no time, as in SimAI: {', '.join(unknown[:10])}.")
    if (stages := groups["pipeline"].size) > 1:
        notes.append(
            f"The time is one pipeline stage's, without the bubble. With no interleaving, {stages} stages "
            f"and {header.count('ga')} micro-batches add {(stages - 1) / header.count('ga'):.0%} to its "
            "forward and backward passes."
        )
    return Trace(Graph.uniform(devices, nodes).repeated(target.passes), (path,), tuple(notes))


def _values(words: list[str], where: str) -> dict[str, list[float]]:
    """Return the numbers that follow each key of the first line."""
    values: dict[str, list[float]] = {}
    latest: list[float] = []
    for index, word in enumerate(words[1:], 1):
        if word[0].isalpha():
            latest = values[word.lower()] = []
        else:
            latest.append(cell_number(words, index, where))
    if bare := [key for key, found in values.items() if not found]:
        raise InputError(f"{where}: {bare[0]:.40} has no value: give a number")
    return values


def _groups(header: _Header, target: Target, devices: int, notes: list[str]) -> dict[str, Group]:
    """Ranks vary by tensor, expert, data and pipeline index, fastest first, under AICB's names."""
    communicating = _COMMUNICATING[header.policy]
    unstated = devices if WEIGHT_GRAD not in communicating else next(iter(target.dimensions(devices)), 1)
    tp = header.count(TENSOR_KEY, unstated) if FORWARD in communicating else 1
    pp, wanted_ep = header.count("pp"), header.count("ep")
    if devices % (tp * pp):
        raise InputError(
            f"{header.where}: a copy of the model takes {tp} × {pp} devices (tensor × pipeline), "
            f"and there are {devices}: set devices= to a multiple of {tp * pp}"
        )
    dp = devices // (tp * pp)
    if (ep := gcd(dp, wanted_ep)) != wanted_ep:
        notes.append(f"Expert groups have {ep} ranks: {wanted_ep} does not divide {dp} data-parallel ranks.")
    return {
        "tensor": Group("tp_group", tp),
        "data": Group("dp_group", dp, tp),
        "_EP": Group("ep_group", ep, tp),
        "_DP_EP": Group("ep_dp_group", dp // ep, tp * ep),
        "pipeline": Group("pp_group", pp, tp * dp),
    }


def _order(header: _Header, rows: int) -> Iterator[tuple[int, int]]:
    """Yield each row and pass. A row that initiates runs forward again from the checkpoint above it."""
    if header.policy == "MICRO":
        yield from ((row, WEIGHT_GRAD) for row in range(rows))
        return
    yield from ((row, FORWARD) for row in range(rows))
    if header.policy == "DISTRIBUTED_INFERENCE":
        return
    checkpoints, initiates = (header.rows_at(key, rows) for key in ("checkpoints", "checkpoint_initiates"))
    starts = sorted({0, *checkpoints})
    again = {row: range(starts[bisect_right(starts, row) - 1], row) for row in initiates}
    if sum(map(len, again.values())) > MAX_ROWS:
        raise InputError(f"{header.where}: checkpoints may run {MAX_ROWS:,} rows again; initiate fewer")
    for row in reversed(range(rows)):
        yield from ((each, FORWARD) for each in again.get(row, ()))
        yield from ((row, INPUT_GRAD), (row, WEIGHT_GRAD))


def _nodes(
    header: _Header, rows: list[Row], steps: list[tuple[int, int]], groups: dict[str, Group]
) -> list[Node]:
    """Only a weight gradient's collective does not block. A stage sends twice for each micro-batch."""
    nodes: list[Node] = []
    last: tuple[int, ...] = ()
    if groups["pipeline"].size > 1 and (size_bytes := header.values.get("pp_comm", [0])[0]):
        send = Join(Collective("send_recv", size_bytes), groups["pipeline"])
        nodes.append(Node("pp_comm", send, last, Call("pp_comm", size_bytes), 2 * header.count("ga")))
        last = (0,)
    for index, which in steps:
        name, (time_ns, op, size_bytes) = rows[index].name, rows[index].parts[which]
        if header.policy != "MICRO":
            nodes.append(Node(name, Compute(time_ns), last))
            last = (len(nodes) - 1,)
        if op == "NONE" or which not in _COMMUNICATING[header.policy]:
            continue
        work: Compute | Join = Compute(0)
        if size_bytes and (known := _COLLECTIVE.fullmatch(op)):
            group = groups[known[2] or ("data" if which == WEIGHT_GRAD else "tensor")]
            work = Join(Collective(KINDS[known[1]], size_bytes), group)
        nodes.append(Node(f"{name} {op}", work, last, Call(op, size_bytes)))
        if which != WEIGHT_GRAD or header.policy == "MICRO":
            last = (len(nodes) - 1,)
    return nodes


def _recognises(head: bytes) -> bool:
    return bool(re.search(rf"(?im)^[ \t]*+\w++[ \t,;].*\b{TENSOR_KEY}\b".encode(), head))


FORMAT = TraceFormat("SimAI's workload text", _recognises, read_graph=read_trace)
