"""AICB's workload and result CSV, and the output of its converter of DeepSpeed logs.

A size is the whole buffer in bytes, except in the converter's output, which copies DeepSpeed's printed size.
A result's times are in ms. A workload has times only on its computation rows, in ns.

Rows before the first ``epoch_end`` are start-up, each later one ends a step, and ``count`` repeats a row or a
step. The world size comes from a line such as ``[rank0 ~ rank127]`` above the header, or else from the
groups. Ranks vary by tensor, expert, data and pipeline index, fastest first.
"""

import re
from collections.abc import Iterator, Sequence
from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simlib.formats.limits import LOG_BYTES
from simlib.formats.table import SAMPLE_LINES, Record, Table, read_table
from simlib.formats.text import quantity
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.log import CallKind, CommLog, LoggedCall, LoggedGroup
from simlib.graph.recorder import Recorder
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.job import MAX_DEVICES

MAX_CALLS = 2**24
MAX_STEPS = 2**19
_BATCH = 2**16
KINDS: dict[str, CallKind] = {
    "all_reduce": "all_reduce",
    "all_gather": "all_gather",
    "all_gather_into_tensor": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "reduce_scatter_tensor": "reduce_scatter",
    "all_to_all": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "barrier": "barrier",
    "isend": "send",
    "irecv": "recv",
}
GROUPS = ("all", *(f"{name}_group" for name in ("dp", "tp", "pp", "ep", "ep_dp", "ep_tp", "embedding")))
COMPUTATION, EPOCH_END = "computation", "epoch_end"
_PRINTED_SIZE = re.compile(r"(.*?)\s?([KMGT]?)B", re.IGNORECASE)
_RANKS = re.compile(r"\[ ?rank ?0 ?~ ?rank ?(\d{1,7}) ?\]", re.IGNORECASE)


class _Row(NamedTuple):
    op: str
    group: str
    group_size: int | None
    size_bytes: int
    is_printed: bool
    """The size is DeepSpeed's, in which an all-gather's is one rank's shard."""
    elapsed: float | None
    times: int

    @property
    def is_call(self) -> bool:
        return self.op not in (COMPUTATION, EPOCH_END)


def read_log(path: Path, target: Target) -> CommLog:
    table, notes = read_table(path, LOG_BYTES), []
    records = _records(table)
    if len(records) > 1 and [*records[-2].cells.values()][-1] and not [*records[-1].cells.values()][-1]:
        notes.append(f"Line {records.pop().line} is cut off, and is left out.")
    rows = [_row(table, record) for record in records]
    title = _RANKS.search(" ".join(cell for row in table.rows[:SAMPLE_LINES] for cell in row.cells))
    layout = _Layout(rows, target.world_size or (int(title[1]) + 1 if title else None))
    if layout.world_size and not (title or target.world_size):
        notes.append(f"A world size of {layout.world_size} is inferred from the groups; world_size= sets it.")
    if unsized := sorted({row.group for row in rows if row.is_call} - {"all", "pp_group", *layout.sizes}):
        notes.append(f"No row gives the size of {', '.join(unsized)}: it takes in all the ranks that it can.")
    if untimed := sum(row.op == COMPUTATION and row.elapsed is None for row in rows):
        notes.append(f"{untimed} computation rows have no time, and take none.")
    return _recorded(path, rows, layout).finish(layout.world_size, tuple(notes))


def _records(table: Table) -> list[Record]:
    """Older versions write a computation's shapes with commas, and do not quote them."""
    index = table.first_row(lambda row: {"comm_type", "msg_size"} <= set(row.names))
    if index is None:
        raise InputError(f"{table.path} needs a header that names comm_type, comm_group and msg_size")
    names = table.rows[index].names
    at = names.index("msg_size")
    for _, cells in table.rows[index:]:
        if len(cells) > len(names) and cells[at].startswith("("):
            del cells[at : at + len(cells) - len(names)]
    return table.records_below(index)


def _row(table: Table, record: Record) -> _Row:
    cells = {name: text for name, text in record.cells.items() if text and text.lower() != "none"}
    where = f"{table.path}, line {record.line}"

    def number(column: str, text: str | None = None) -> float:
        return quantity(
            table.number(text or cells.get(column, ""), record.line, column), f"{where}: {column}"
        )

    def whole(column: str, most: int) -> int | None:
        if column not in cells:
            return None
        return table.whole_number(cells[column], record.line, column, 1, most)

    op, group = (cells.get(name, "").lower().rpartition(".")[2] for name in ("comm_type", "comm_group"))
    if not op:
        raise InputError(f"{where} has no comm_type: name the operation")
    if not group and op not in (*KINDS, COMPUTATION, EPOCH_END):
        raise InputError(f"{where}: {op:.40} is no operation of AICB's, and has no group: remove the row")
    group = "all" if group in ("", "all_nodes") else group
    if group not in GROUPS:
        raise InputError(f"{where}: {group:.40} is no group of AICB's; {nearest_name(group[:40], GROUPS)}")
    size_bytes, printed = 0.0, _PRINTED_SIZE.fullmatch(cells.get("msg_size", ""))
    if printed:
        size_bytes = number("msg_size", printed[1]) * 1024 ** " KMGT".index(printed[2].upper() or " ")
    elif op not in (COMPUTATION, EPOCH_END, "barrier") or (op == "barrier" and "msg_size" in cells):
        size_bytes = number("msg_size")
    is_timed = "elapsed_time" in cells and cells.get("additional", "").lower() != "overlap"
    return _Row(
        op,
        group,
        whole("comm_group_size", MAX_DEVICES),
        round(size_bytes),
        bool(printed),
        number("elapsed_time") if is_timed else None,
        whole("count", MAX_CALLS) or 1,
    )


class _Layout:
    """Where the groups lie. AICB's ranks vary by tensor, expert, data and pipeline index, fastest first."""

    def __init__(self, rows: Sequence[_Row], world_size: int | None) -> None:
        self.sizes: dict[str, int] = {}
        for row in rows:
            if row.group_size and (row.is_call or row.group == "all"):
                self.sizes[row.group] = max(row.group_size, self.sizes.get(row.group, 1))
        self.has_stages = any(row.group == "pp_group" for row in rows)
        tp, dp, pp, ep = (self.sizes.get(f"{name}_group", 1) for name in ("tp", "dp", "pp", "ep"))
        stage = tp * max(dp, ep * self.sizes.get("ep_dp_group", 1))
        implied = max(stage * pp, *self.sizes.values()) if "dp_group" in self.sizes else None
        self.world_size = world_size or self.sizes.get("all") or implied

    def group(self, name: str, stated_size: int | None) -> LoggedGroup:
        size, world_size = stated_size or self.sizes.get(name), self.world_size or 1
        tp, ep = self.sizes.get("tp_group", 1), self.sizes.get("ep_group", 1)
        outermost = max(world_size // size, 1) if size else 1
        if name == "all":
            return LoggedGroup(name, size)
        if name == "dp_group":
            return LoggedGroup(name, size, tp if self.has_stages or not size else outermost)
        if name == "ep_dp_group":
            return LoggedGroup(name, size, tp * ep)
        stride = {"ep_group": tp, "pp_group": outermost, "embedding_group": outermost}.get(name, 1)
        return LoggedGroup(name, size, stride, grows=False, keeps_stride=name == "ep_group")


def _iterations(rows: Sequence[_Row]) -> Iterator[tuple[Sequence[_Row], _Row | None]]:
    """Yield each iteration's rows with its ``epoch_end``, then the rows that none follows."""
    start = 0
    for index, row in enumerate(rows):
        if row.op == EPOCH_END:
            yield rows[start:index], row
            start = index + 1
    yield rows[start:], None


def _recorded(path: Path, rows: Sequence[_Row], layout: _Layout) -> Recorder:
    """Rows before the first ``epoch_end`` are start-up. One with a ``count`` repeats its iteration."""
    is_result = any(row.is_call and row.elapsed is not None for row in rows)
    recorder, calls, steps, is_startup = Recorder(path), 0, 0, True
    for body, end in _iterations(rows):
        epoch: list[tuple[int, float, float, int]] = []
        gap_s = spent_s = 0.0
        for row in body:
            time_s = (row.elapsed or 0.0) * (1e-3 if is_result else 1e-9)
            spent_s += time_s * row.times
            if row.op == COMPUTATION:
                gap_s += time_s * row.times
                continue
            kind, group = KINDS.get(row.op), layout.group(row.group, row.group_size)
            call = LoggedCall(row.op, row.size_bytes, kind, group, row.is_printed and kind == "all_gather")
            logged_s = nan if row.elapsed is None else time_s
            epoch.append((recorder.number(call), logged_s, gap_s / row.times, row.times))
            gap_s = 0.0
        repeats, length = end.times if end else 1, sum(each[3] for each in epoch)
        calls, steps = calls + repeats * length, steps + repeats
        if calls > MAX_CALLS or steps > MAX_STEPS:
            raise InputError(f"{path} may count {MAX_CALLS:,} calls in {MAX_STEPS:,} steps: keep fewer steps")
        if end and end.elapsed and is_result:  # what the rows leave of the iteration's length
            gap_s += max(end.elapsed / 1e3 - spent_s, 0.0)
        columns = np.array(epoch).reshape(-1, 4).T
        numbers, ends = columns[0].astype(np.int64), np.cumsum(columns[3])
        for _ in range(repeats):
            for start in range(0, length, _BATCH):
                at = ends.searchsorted(np.arange(start, min(start + _BATCH, length)), "right")
                recorder.extend(numbers[at], columns[1][at], columns[2][at])
            if end and is_startup:
                recorder.end_startup(gap_s)
            elif end or gap_s:
                recorder.end_step(gap_s)
            is_startup = False
    return recorder


def _recognises(head: bytes) -> bool:
    lines = head.lower().replace(b" ", b"_").replace(b"-", b"_").splitlines()[: 2 * SAMPLE_LINES]
    return any(b"comm_type" in line and (b"msg_size" in line or b"comm_group" in line) for line in lines)


FORMAT = TraceFormat("AICB's CSV", _recognises, read_log=read_log)
