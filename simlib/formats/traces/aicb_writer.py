"""A log as AICB's workload CSV, in the form of its ``Workload.dump`` (log_analyzer/log.py).

Cells are not quoted, a missing value is ``None``, sizes are whole buffers, and computation is in ns.

AICB's visualiser reads the file. Its runner loads only pickles, so build a ``Workload`` from the rows to run
them. Past ``MAX_CALLS``, each distinct step is written once with a ``count``, which that runner ignores.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from simlib.formats.traces.aicb import COMPUTATION, EPOCH_END, GROUPS, KINDS
from simlib.graph.chain import TIMED_AS, group_on, kept_time_s
from simlib.graph.log import CommLog, LoggedCall, Stretch

HEADER = (
    "comm_type,comm_group,comm_group_size,msg_size,stage,dst,src,additional,_elapsed_time,algbw,busbw,count"
)
MAX_CALLS = 2**16
"""Up to here each call has a row. A longer log's repeats go into ``count``."""
_NAMES = {kind: name for name, kind in reversed(KINDS.items())}
_SHAPES = "((1 1) (1 1))"


def write_workload(path: Path, log: CommLog, devices: int) -> None:
    """Write the log as it runs on ``devices``."""
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in _Writer(log, devices).lines())


class _Writer:
    def __init__(self, log: CommLog, devices: int) -> None:
        self.log, self.devices, self.world_size = log, devices, log.world_size or devices
        counts = log.counts()
        self.is_folded = max(counts.total(), log.steps) > MAX_CALLS
        sizes = {call.group.logged_size(self.world_size) for call in counts if call.kind != "barrier"}
        self.group_names = (
            ("ep_group", "ep_dp_group") if self.world_size in sizes else ("tp_group", "dp_group")
        )
        self.rows = {call: self._row(call) for call in counts}

    def lines(self) -> Iterator[str]:
        """AICB's visualiser skips a workload's first row, so that one only states the world size."""
        yield HEADER
        yield f"{self._computation('init', 0)},1"
        for stretch in self.log.stretches:
            if not stretch.steps:
                yield from self._calls(stretch)
        yield f"{_cells(EPOCH_END)},1"
        for stretch in self.log.stretches:
            if stretch.steps:
                count, copies = self._split(stretch.repeats)
                yield from [*self._calls(stretch), f"{_cells(EPOCH_END)},{count}"] * copies

    def _calls(self, stretch: Stretch) -> Iterator[str]:
        for call, times, gap_s in stretch.entries:
            count, copies = self._split(times)
            yield from [*self._gap(gap_s, count), f"{self.rows[call]},{count}"] * copies
        yield from self._gap(stretch.tail_s, 1)

    def _split(self, repeats: int) -> tuple[int, int]:
        """Return a row's count, and how often it is written."""
        return (repeats, 1) if self.is_folded else (1, repeats)

    def _gap(self, time_s: float, count: int) -> list[str]:
        return [f"{self._computation('gap', time_s)},{count}"] if round(time_s * 1e9) > 0 else []

    def _computation(self, stage: str, time_s: float) -> str:
        return _cells(COMPUTATION, "all", self.devices, _SHAPES, stage, round(time_s * 1e9))

    def _row(self, call: LoggedCall) -> str:
        """The stage keeps the log's own name. An operation that AICB lacks is written as what times it."""
        stage = "trace." + re.sub(r"\W", "_", call.op[:60], flags=re.ASCII)
        if call.kind is None:
            return self._computation(stage, kept_time_s(self.log, call))
        name = call.op if KINDS.get(call.op) == call.kind else _NAMES.get(call.kind, TIMED_AS[call.kind])
        return _cells(name, *self._group(call), call.whole_bytes(self.world_size), stage)

    def _group(self, call: LoggedCall) -> tuple[str, int | None]:
        """AICB runs only barriers on ``all``, so other calls on all ranks are data-parallel.

        Smaller groups beside such calls can only be its expert groups, which divide the data-parallel one.
        """
        if call.kind in ("send", "recv") and call.group.size in (None, 1):
            return "pp_group", None
        name, size, stride, _ = group_on(call.group, self.world_size, self.devices)
        if name in GROUPS:
            return name, size
        if call.kind in ("send", "recv"):
            return "pp_group", size
        if call.group.logged_size(self.world_size) == self.world_size:
            return "all" if call.kind == "barrier" else "dp_group", size
        return self.group_names[stride > 1], size


def _cells(
    name: str,
    group: str | None = None,
    group_size: int | None = None,
    size: int | str = 0,
    stage: str = "",
    time_ns: int | None = None,
) -> str:
    """Return a row without its count. AICB needs a reduce's root, and a message's direction."""
    dst, src = (0 if name == rooted else None for rooted in ("reduce", "broadcast"))
    direction = {"isend": "send_next", "irecv": "recv_prev"}.get(name, "")
    names = f"CommType.{name}", group and f"CommGroup.{group}"
    return ",".join(map(str, (*names, group_size, size, stage, dst, src, direction, time_ns, None, None)))
