"""ASTRA-sim's text workload, read and written.

Times are in microseconds, and an all-gather's size is one rank's input.

The file starts with its type and its count of layers. Each layer has a name, a reserved column, then a time,
a collective and bytes for its forward, input-gradient and weight-gradient passes, and an ignored update
delay. As in Chakra's converter, every collective spans all ranks, and the type says which of them run:

- DATA and MICRO: the weight-gradient ones. MICRO has no compute.
- MODEL: the forward ones, and the input-gradient ones of all layers but the first.
- HYBRID_DATA_MODEL and HYBRID_MODEL_DATA: those of both.
- HYBRID_DLRM and HYBRID_DLRM_ENHANCED, with the last bottom layer: forward all-to-alls, the first layer's
  input-gradient one, and the weight-gradient ones.

NONE runs nothing, except under ``backend=astra``, where it is an all-reduce as in ASTRA-sim.
"""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simlib.formats.traces.astra_passes import PASSES, Builder
from simlib.formats.traces.layer_rows import KINDS, PART_COLUMNS, Row, read_rows
from simlib.formats.traces.trace import Target, Trace, TraceFormat
from simlib.graph.nodes import Graph, check_length
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.operations import Collective

_COUNT_ABOVE_A_ROW = re.compile(
    rb"(?m)^[ \t]*+\d++[ \t,;]*+\n\s*+(?:[^\s,;]++[ \t,;]++){3}[A-Za-z]\w*+[ \t,;]++\d"
)
_TYPE_FIRST = re.compile(rb"(?i)\s*+((MICRO|DATA|MODEL)\b.*+\n\s*+\d++\s|(MICRO|DATA|MODEL)\s*+$|HYBRID_)")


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
    kind, words, where, rows = read_rows(path, PASSES)
    for row in rows:
        _check(row, f"{path}, line {row.line}")
    if "DLRM" not in kind:
        return TextWorkload(kind, rows)
    if not re.fullmatch("[0-9]{1,9}", "".join(words[1:2])) or int(words[1]) >= len(rows) - 1:
        raise InputError(
            f"{where}: follow {kind} with the index of the last bottom layer, from 0 to {len(rows) - 2}"
        )
    return TextWorkload(kind, rows, int(words[1]))


def _check(row: Row, where: str) -> None:
    for at, (_, name, size_bytes) in zip(PART_COLUMNS, row.parts, strict=True):
        if name not in KINDS and name != "NONE":
            hint = nearest_name(name[:40], [*KINDS, "NONE"])
            raise InputError(f"{where}, column {at + 2}: {name:.40} is no collective; {hint}")
        if size_bytes % 1:
            raise InputError(f"{where}, column {at + 3} is {size_bytes}: give whole bytes")


def read_trace(path: Path, target: Target) -> Trace:
    """Return the converter's graph, in which every collective spans all ranks."""
    workload, devices = read_workload(path), target.devices_for(path)
    check_length(2 * 3 * len(workload.rows), target.passes)
    builder = Builder(workload.rows, workload.last_bottom, devices, target.backend.name == "astra")
    for _ in range(target.passes):
        PASSES[workload.kind](builder)
    if lines := sorted(builder.none_lines):
        where = f"{path}, line {lines[0]}" + f" and {len(lines) - 1} more" * (len(lines) > 1)
        effect = f"NONE where {workload.kind} has a collective is an ALLREDUCE of that size, as in ASTRA-sim"
        warnings.warn(f"{where}: {effect}; the other backends run nothing there", stacklevel=1)
    note = "Times are read as µs, an ALLGATHER's size as one rank's input, and each group as all ranks."
    return Trace(Graph.uniform(devices, builder.nodes), (path,), (note,))


def _recognises(head: bytes) -> bool:
    """Either sign will do, so that an unknown type and a faulty row each get their own message."""
    lines = head.replace(b"\r", b"\n")
    return bool(_TYPE_FIRST.match(lines) or _COUNT_ABOVE_A_ROW.search(lines))


FORMAT = TraceFormat("ASTRA-sim's text workload", _recognises, read_graph=read_trace)
