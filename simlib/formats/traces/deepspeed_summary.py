"""The table that DeepSpeed's ``log_summary()`` prints, with or without its stragglers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simlib.formats.lines import read_lines
from simlib.formats.traces import deepspeed
from simlib.formats.traces.deepspeed import NUMBER, SIZE
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.log import CommLog, Entry, LoggedCall, Stretch, Timing
from simlib.graph.recorder import MAX_DISTINCT_CALLS
from simlib.spec.errors import InputError

STRAGGLER_HEADING = "Total straggler"
_HEADER = re.compile(r"Comm\.\sOp\s+Message\sSize", re.IGNORECASE)
_NAME = re.compile(r"[\s>`]*([A-Za-z_][\w.]*)(?: \| \[Caller Func: [^\]]*\])?\s*")
_ROW_START = re.compile(rf"[\s>]*({SIZE})\s")
_ROW = re.compile(_ROW_START.pattern + r"\s*([1-9]\d{0,11})" + rf"\s+({NUMBER})" * 4 + r"[\s`]*")


class _Row(NamedTuple):
    call: LoggedCall
    times: int
    figures: tuple[float, ...]
    """The table's last four columns."""


def read_log(path: Path, target: Target) -> CommLog:
    """Return the last table, which covers the whole run."""
    rows, straggler_rows = _last_tables(path)
    if not rows:
        raise InputError(f"{path} has no summary table with a call in it: {deepspeed.HOW_TO_LOG}")
    counts: Counter[LoggedCall] = Counter()
    totals_s: dict[LoggedCall, float] = defaultdict(float)
    typical_s: dict[LoggedCall, float] = defaultdict(float)
    for call, times, (total_ms, mean_ms, *_) in rows:  # callers, and sizes that round alike, share a call
        counts[call] += times
        totals_s[call] += total_ms / 1e3
        typical_s[call] += times * mean_ms / 1e3
    waits_s = _waits_s(straggler_rows)
    timings = {
        call: Timing(totals_s[call], typical_s[call] / count, straggler_s=waits_s.get(call))
        for call, count in counts.items()
    }
    bandwidths = (row.figures[2:] for row in rows if row.call.kind in deepspeed.UNROOTED)
    world_size, notes = deepspeed.inferred_world_size(*max(bandwidths, default=(0.0, 0.0)))
    return CommLog(
        stretches=(Stretch(tuple(Entry(call, count) for call, count in counts.items())),),
        timings=timings,
        world_size=world_size,
        has_steps=False,
        notes=(
            *(() if target.world_size else notes),
            "A summary has no order, computation, steps or groups: every call is taken to span all ranks.",
        ),
    )


def stragglers_s(path: Path) -> dict[LoggedCall, float]:
    """Return how long rank 0 waited for the others in each call, if the last table says."""
    return _waits_s(_last_tables(path)[1])


def _waits_s(rows: list[_Row]) -> dict[LoggedCall, float]:
    waits_s: dict[LoggedCall, float] = defaultdict(float)
    for call, _, (_, straggler_ms, *_) in rows:
        waits_s[call] += straggler_ms / 1e3
    return dict(waits_s)


def _last_tables(path: Path) -> tuple[list[_Row], list[_Row]]:
    rows: list[_Row] = []
    straggler_rows: list[_Row] = []
    table, op, prefix, damaged = None, None, "", None
    for number, line in _filled_lines(path):
        if damaged:  # only the file's last line may be cut off
            wanted = "a size, a count and four numbers under an operation's name"
            raise InputError(f"{path}, line {damaged}: a row of the summary has {wanted}; mend or remove it")
        if header := _HEADER.search(line):
            prefix, op = line[: header.start()].rstrip(), None  # such as a launcher's label of the rank
            table = straggler_rows = []
            if STRAGGLER_HEADING.lower() not in line.lower():
                table = rows = []
        elif table is not None:
            line = line.removeprefix(prefix)
            if name := _NAME.fullmatch(line):
                op = name[1]
            elif op and (row := _ROW.fullmatch(line)):
                figures = tuple(map(float, row.groups()[2:]))
                table.append(_Row(deepspeed.call_of(op, row[1]), int(row[2]), figures))
                if len(table) > MAX_DISTINCT_CALLS:
                    raise InputError(f"{path} has over {MAX_DISTINCT_CALLS:,} rows: log a shorter run")
            elif _ROW_START.match(line):
                damaged = number
    return rows, straggler_rows


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that hold anything, with each run of white space as one space."""
    for number, line in read_lines(path):
        if words := deepspeed.without_colours(line).split():
            yield number, " ".join(words) + " "


def _recognises(head: bytes) -> bool:
    return bool(_HEADER.search(deepspeed.without_colours(head.decode(errors="replace"))))


FORMAT = TraceFormat.of_logs("DeepSpeed's summary table", _recognises, read_log)
