"""ASTRA-sim's text workload, read and written, and the graph that Chakra's text converter makes of it.

Times are in microseconds, and an all-gather's size is one rank's input.
"""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from simlib.formats.text import read_text
from simlib.formats.traces.trace import Target, Trace, TraceFormat
from simlib.graph.nodes import Call, Compute, Graph, Join, Node, check_length
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.fields import MAX_QUANTITY
from simlib.spec.operations import Collective, CollectiveKind, Group

MAX_BYTES = 2**25
COLUMNS = 12
KINDS: dict[str, CollectiveKind] = {
    "ALLREDUCE": "all_reduce",
    "ALLGATHER": "all_gather",
    "REDUCESCATTER": "reduce_scatter",
    "ALLTOALL": "all_to_all",
}
FORWARD, INPUT_GRAD, WEIGHT_GRAD = range(3)
_PASS_NAMES = ("FWD", "BWD_IG", "BWD_WG")


class Part(NamedTuple):
    """One pass of a layer, as the file has it."""

    time_us: float
    collective: str = "NONE"
    size_bytes: int = 0

    @classmethod
    def of(cls, time_s: float, collective: Collective | None = None, group_size: int = 1) -> "Part":
        """Return a pass of ours in the file's units."""
        if collective is None or group_size == 1:
            return cls(round(time_s * 1e6))
        name = next(name for name, kind in KINDS.items() if kind == collective.kind)
        shards = group_size if collective.kind == "all_gather" else 1
        return cls(round(time_s * 1e6), name, round(collective.size_bytes / shards))


class Row(NamedTuple):
    name: str
    parts: tuple[Part, Part, Part]
    """Forward, input gradient and weight gradient."""
    line: int = 0


class TextWorkload(NamedTuple):
    kind: str
    rows: Sequence[Row]
    last_bottom: int = 0
    """A DLRM's last layer below the interaction."""


def workload_text(workload: TextWorkload) -> str:
    lines = [workload.kind + f" {workload.last_bottom}" * ("DLRM" in workload.kind), str(len(workload.rows))]
    for name, parts, _ in workload.rows:
        cells = (f"{round(time_us)} {collective} {size}" for time_us, collective, size in parts)
        lines.append(f"{'_'.join(name.split())} -1 {' '.join(cells)} 0")
    return "\n".join(lines) + "\n"


def read_workload(path: Path) -> TextWorkload:
    numbered = enumerate(read_text(path, MAX_BYTES).splitlines(), 1)
    lines = [(number, line.split()) for number, line in numbered if line.strip()]
    if len(lines) < 3:
        raise InputError(
            f"{path} has no layers: it needs the type, the layer count, and a line for each layer"
        )
    (number, header), (count_number, count) = lines[:2]
    where, kind = f"{path}, line {number}", header[0].upper()
    if kind not in _PASSES:
        raise InputError(
            f"{where}: the type {header[0]:.40} is not supported; choose from {', '.join(_PASSES)}"
        )
    rows = [_row(cells, path, number) for number, cells in lines[2:]]
    if count[0].lstrip("0") != str(len(rows)):
        found = f"the layer count is {count[0]:.40}, but {len(rows)} layers follow"
        raise InputError(f"{path}, line {count_number}: {found}; mend the count, or the layers")
    if "DLRM" not in kind:
        return TextWorkload(kind, rows)
    if not re.fullmatch("[0-9]{1,9}", "".join(header[1:2])) or int(header[1]) >= len(rows) - 1:
        raise InputError(
            f"{where}: follow {kind} with the index of the last bottom layer, from 0 to {len(rows) - 2}"
        )
    return TextWorkload(kind, rows, int(header[1]))


def check_columns(cells: list[str], where: str) -> None:
    if len(cells) < COLUMNS:
        wanted = "name, -1, then time, collective and bytes for each of three passes, and the update delay"
        raise InputError(f"{where} has {len(cells)} columns, not {COLUMNS}: give {wanted}")


def _row(cells: list[str], path: Path, number: int) -> Row:
    where = f"{path}, line {number}"
    check_columns(cells, where)

    def part(first: int) -> Part:
        time_us, name = cell_number(cells, first, where), cells[first + 1].upper()
        if name not in KINDS and name != "NONE":
            hint = nearest_name(name[:40], [*KINDS, "NONE"])
            raise InputError(f"{where}, column {first + 2}: {cells[first + 1]:.40} is no collective; {hint}")
        size_bytes = cell_number(cells, first + 2, where)
        if not size_bytes.is_integer():
            raise InputError(f"{where}, column {first + 3} is {size_bytes}: give whole bytes")
        return Part(time_us, name, int(size_bytes))

    return Row(cells[0], (part(2), part(5), part(8)), number)


def cell_number(cells: list[str], index: int, where: str) -> float:
    try:
        if 0 <= (value := float(cells[index])) <= MAX_QUANTITY:
            return value
    except ValueError:
        pass
    raise InputError(
        f"{where}, column {index + 1} is {cells[index]:.40}: give a number from 0 to {MAX_QUANTITY:g}"
    )


class _Builder:
    """Adds nodes in the converter's order, which is their priority. Each method adds one pass."""

    def __init__(self, workload: TextWorkload, devices: int, none_reduces: bool) -> None:
        self.rows, self.last_bottom = workload.rows, workload.last_bottom
        self.layers = range(len(self.rows))
        self.everyone, self.none_reduces = Group("world", devices), none_reduces
        self.nodes: list[Node] = []
        self.updated: dict[int, int] = {}
        """The node of the pass before that each layer's forward pass waits for."""
        self.none_lines: set[int] = set()

    def micro(self) -> None:
        for layer in self.layers:
            self._collective(layer, WEIGHT_GRAD, None)

    def data(self) -> None:
        last = None
        for layer in self.layers:
            last = self._compute(layer, FORWARD, last, self.updated.get(layer))
        for layer in reversed(self.layers):
            weights = self._compute(layer, WEIGHT_GRAD, last)
            self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights)
            if layer:
                last = self._compute(layer, INPUT_GRAD, weights)

    def model(self, syncs: bool = False) -> None:
        last = weights = None
        for layer in self.layers:
            last = self._collective(
                layer, FORWARD, self._compute(layer, FORWARD, last, self.updated.get(layer))
            )
        for layer in reversed(self.layers):
            inputs = self._compute(layer, INPUT_GRAD, last, weights)
            if layer:
                last = self._collective(layer, INPUT_GRAD, inputs)
            weights = self._compute(layer, WEIGHT_GRAD, inputs)
            self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights) if syncs else weights

    def hybrid(self) -> None:
        self.model(syncs=True)

    def dlrm(self) -> None:
        """Layer 0 is the embedding, whose exchanges run beside the bottom layers."""
        lookups: int | None = None
        last = gradients = None
        for layer in self.layers:
            arrived = lookups if layer == self.last_bottom else None
            last = self._compute(layer, FORWARD, last, self.updated.get(layer), arrived)
            if self.rows[layer].parts[FORWARD].collective == "ALLTOALL":
                exchange = self._collective(layer, FORWARD, last)
                lookups = lookups if layer else exchange
        for layer in reversed(self.layers):
            weights = self.updated[layer] = self._compute(
                layer, WEIGHT_GRAD, last, None if layer else gradients
            )
            if self.rows[layer].parts[WEIGHT_GRAD].collective != "NONE":
                self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights)
            if layer:
                last = self._compute(layer, INPUT_GRAD, weights)
            if layer == self.last_bottom + 1:
                gradients = self._collective(0, INPUT_GRAD, last)

    def _compute(self, layer: int, which: int, *after: int | None) -> int:
        row = self.rows[layer]
        work = Compute(row.parts[which].time_us * 1000)
        return self._add(f"COMP_NODE_{row.name}_{_PASS_NAMES[which]}", work, after, None)

    def _collective(self, layer: int, which: int, after: int | None) -> int:
        """Add a collective, and return what to wait for in order to follow it."""
        row = self.rows[layer]
        _, name, size_bytes = row.parts[which]
        if name == "NONE":
            if not self.none_reduces:
                return -1 if after is None else after
            self.none_lines.add(row.line)
        kind = KINDS.get(name, "all_reduce")
        shards = self.everyone.size if kind == "all_gather" else 1
        work = Join(Collective(kind, size_bytes * shards), self.everyone)
        return self._add(f"COMM_COLL_NODE_{row.name}_{name}", work, (after,), Call(name, size_bytes))

    def _add(self, name: str, work: Compute | Join, after: tuple[int | None, ...], call: Call | None) -> int:
        self.nodes.append(Node(name, work, tuple({place for place in after if place is not None}), call))
        return len(self.nodes) - 1


_PASSES: dict[str, Callable[[_Builder], None]] = {
    "MICRO": _Builder.micro,
    "DATA": _Builder.data,
    "MODEL": _Builder.model,
    "HYBRID_DATA_MODEL": _Builder.hybrid,
    "HYBRID_MODEL_DATA": _Builder.hybrid,
    "HYBRID_DLRM": _Builder.dlrm,
    "HYBRID_DLRM_ENHANCED": _Builder.dlrm,
}


def read_trace(path: Path, target: Target) -> Trace:
    """Return the converter's graph, in which every collective spans all ranks."""
    workload = read_workload(path)
    if target.devices is None:
        raise InputError(f"{path} does not say how many devices run it: set devices=")
    check_length(2 * 3 * len(workload.rows), target.passes)
    builder = _Builder(workload, target.devices, none_reduces=target.backend.name == "astra")
    for _ in range(target.passes):
        _PASSES[workload.kind](builder)
    if lines := sorted(builder.none_lines):
        where = f"{path}, line {lines[0]}" + f" and {len(lines) - 1} more" * (len(lines) > 1)
        effect = f"NONE where {workload.kind} has a collective is an ALLREDUCE of that size, as in ASTRA-sim"
        warnings.warn(f"{where}: {effect}; the other backends run nothing there", stacklevel=1)
    note = "Times are read as µs, an ALLGATHER's size as one rank's input, and each group as all ranks."
    return Trace(Graph.uniform(target.devices, builder.nodes), (path,), (note,))


def _recognises(head: bytes) -> bool:
    """A known type, or else any word above a count, so that an unknown type gets its own message."""
    pattern = (
        rb"\s*((MICRO|DATA|MODEL|HYBRID\w*)[ \t]*([\r\n]|$)|HYBRID_|\w+[^\r\n]*[\r\n]\s*\d+[ \t]*[\r\n])"
    )
    return bool(re.match(pattern, head.removeprefix(b"\xef\xbb\xbf"), re.IGNORECASE))


FORMAT = TraceFormat("ASTRA-sim's text workload", _recognises, read_trace)
