"""SimAI's workload text: the layers of one pipeline stage, run as SimAI's ``Workload.cc`` runs them.

It shares its columns with ASTRA-sim's text, but times are in nanoseconds and every size is the whole buffer.
"""

import re
from collections.abc import Iterator
from math import gcd
from pathlib import Path
from typing import NamedTuple

from simlib.formats.text import read_text
from simlib.formats.traces.astra_text import (
    FORWARD,
    INPUT_GRAD,
    KINDS,
    MAX_BYTES,
    WEIGHT_GRAD,
    cell_number,
    check_columns,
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


class _Part(NamedTuple):
    time_ns: float
    collective: str
    size_bytes: float


class _Row(NamedTuple):
    name: str
    parts: tuple[_Part, ...]


class _Header(NamedTuple):
    where: str
    policy: str
    values: dict[str, list[float]]

    def count(self, key: str, default: int = 1) -> int:
        value = (self.values.get(key) or [0])[0] or default
        if value % 1 or value > MAX_DEVICES:
            raise InputError(f"{self.where}: {key} is {value:g}: give a whole number up to {MAX_DEVICES}")
        return int(value)

    def rows_at(self, key: str, rows: int) -> set[int]:
        """Return the row indices that follow a count."""
        count, *indices = self.values.get(key) or [0]
        if count != len(indices) or any(index % 1 or index >= rows for index in indices):
            raise InputError(f"{self.where}: follow {key} with a count, then that many rows below {rows}")
        return set(map(int, indices))


def read_trace(path: Path, target: Target) -> Trace:
    header, rows = _read(path)
    own_devices = header.count("all_gpus", 0)
    if not (devices := target.devices or own_devices):
        raise InputError(f"{path} does not say how many devices run it: set devices=")
    notes = ["Read as SimAI's text: times are in ns, and every size is the whole buffer."]
    groups = _groups(header, target, devices, notes)
    if own_devices and own_devices != devices:
        notes.append(
            f"The file is for {own_devices} devices. On {devices}, each does the same work, "
            f"and the data-parallel groups have {groups['data'].size} ranks."
        )
    steps = list(_order(header, len(rows)))
    check_length(2 * (len(steps) + header.count("ga")), target.passes)
    nodes = _nodes(header, rows, steps, groups)
    names = {part.collective for row in rows for part in row.parts} - {"NONE"}
    if unknown := sorted(name[:40] for name in names if not _COLLECTIVE.fullmatch(name)):
        notes.append(f"Counted, but given no time, as in SimAI: {', '.join(unknown[:10])}.")
    if (stages := groups["pipeline"].size) > 1:
        notes.append(
            f"The time is one pipeline stage's, without the bubble. With no interleaving, {stages} stages "
            f"and {header.count('ga')} micro-batches add {(stages - 1) / header.count('ga'):.0%} to its "
            "forward and backward passes."
        )
    return Trace(Graph.uniform(devices, nodes).repeated(target.passes), (path,), tuple(notes))


def _read(path: Path) -> tuple[_Header, list[_Row]]:
    numbered = enumerate(read_text(path, MAX_BYTES).splitlines(), 1)
    lines = [(number, cells) for number, line in numbered if (cells := line.split())]
    if len(lines) < 3:
        raise InputError(f"{path} has no rows: it needs the policy, the row count, and a line for each row")
    (number, words), (count_number, count), *body = lines
    rows = [_row(cells, f"{path}, line {line}") for line, cells in body]
    if count[0].lstrip("0") != str(len(rows)):
        found = f"the row count is {count[0]:.40}, but {len(rows)} rows follow"
        raise InputError(f"{path}, line {count_number}: {found}; mend the count, or the rows")
    return _header(" ".join(words).replace(":", " ").split(), f"{path}, line {number}"), rows


def _header(words: list[str], where: str) -> _Header:
    policy = "".join(words[:1]).upper()
    if policy not in _COMMUNICATING:
        raise InputError(f"{where}: {policy:.40} is not supported; choose from {', '.join(_COMMUNICATING)}")
    values: dict[str, list[float]] = {}
    latest: list[float] = []
    for index, word in enumerate(words[1:], 1):
        if word[0].isalpha():
            latest = values[word.lower()] = []
        else:
            latest.append(cell_number(words, index, where))
    if bare := [key for key, found in values.items() if not found]:
        raise InputError(f"{where}: {bare[0]:.40} has no value: give a number")
    return _Header(where, policy, values)


def _row(cells: list[str], where: str) -> _Row:
    check_columns(cells, where)
    parts = (
        _Part(cell_number(cells, at, where), cells[at + 1].upper(), cell_number(cells, at + 2, where))
        for at in (2, 5, 8)
    )
    return _Row(cells[0], tuple(parts))


def _groups(header: _Header, target: Target, devices: int, notes: list[str]) -> dict[str, Group]:
    """Ranks vary by tensor, expert, data and pipeline index, fastest first, under AICB's names."""
    communicating = _COMMUNICATING[header.policy]
    unstated = devices if WEIGHT_GRAD not in communicating else target.dimensions(devices)[0]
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
    check_length(len(initiates) * len(checkpoints) + rows, 1)
    length = rows
    for row in reversed(range(rows)):
        if row in initiates:
            first = max((each for each in checkpoints if each <= row), default=0)
            check_length(length := length + row - first, 1)
            yield from ((again, FORWARD) for again in range(first, row))
        yield from ((row, INPUT_GRAD), (row, WEIGHT_GRAD))


def _nodes(
    header: _Header, rows: list[_Row], steps: list[tuple[int, int]], groups: dict[str, Group]
) -> list[Node]:
    """Only a weight gradient's collective does not block. A stage sends twice for each micro-batch."""
    nodes: list[Node] = []
    last: tuple[int, ...] = ()
    if groups["pipeline"].size > 1 and (size_bytes := header.values.get("pp_comm", [0])[0]):
        send = Join(Collective("send_recv", size_bytes), groups["pipeline"])
        for _ in range(2 * header.count("ga")):
            nodes.append(Node("pp_comm", send, last, Call("pp_comm", size_bytes)))
            last = (len(nodes) - 1,)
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
        if which != WEIGHT_GRAD:
            last = (len(nodes) - 1,)
    return nodes


def _recognises(head: bytes) -> bool:
    first_line = head.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")[0]
    return f"{TENSOR_KEY}:".encode() in first_line.lower()


FORMAT = TraceFormat("SimAI's workload text", _recognises, read_trace)
