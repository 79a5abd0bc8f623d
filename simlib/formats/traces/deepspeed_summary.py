"""The table that DeepSpeed's ``log_summary()`` prints, with or without its stragglers."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from simlib.formats.lines import filled_lines
from simlib.formats.traces import deepspeed
from simlib.formats.traces.deepspeed import NUMBER, SIZE
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.log import CommLog, Entry, LoggedCall, Stretch, Timing
from simlib.graph.recorder import MAX_DISTINCT_CALLS
from simlib.spec.errors import InputError

STRAGGLER_HEADING = "Total straggler"
MAX_LINES = 2**19
MAX_BLOCKS = 2**8
"""So much is read from the last table's header on."""
_HEADER = re.compile(r"Comm\.[^\S\n]++Op[^\S\n]++Message[^\S\n]++Size", re.IGNORECASE)
_MAIN_HEADER = re.compile(rf"{_HEADER.pattern}(?!.{{0,200}}straggler)", re.IGNORECASE)
_NAME = re.compile(r"[\s>`]*([A-Za-z_][\w.]*)(?: \| \[Caller Func: [^\]]*\])?\s*")
_ROW = re.compile(rf"[\s>]*({SIZE})\s+([1-9]\d{{0,11}})" + rf"\s+({NUMBER})" * 4 + r"[\s`]*")
_ROW_START = re.compile(r"[\s>]*\d[\d.,]* ?[KMGTP]?i?B\b", re.IGNORECASE)
_ROW_END = re.compile(r"(?: -?\d[\d,]*+\.\d\d| -?\d++,\d\d){4}[\s`]*$")
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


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
    """Return the last table and its stragglers. Other output may lie between their rows, and after them."""
    rows: list[_Row] = []
    straggler_rows: list[_Row] = []
    table, op, prefix, damaged, foreign = rows, None, "", None, None
    for number, spaced in islice(_from_last_header(path), MAX_LINES):
        if damaged:  # only the file's last line may be cut off
            wanted = "a size, a count and four numbers with decimal points, under an operation's name"
            raise InputError(f"{path}, line {damaged}: a row of the summary has {wanted}; mend or remove it")
        line = " ".join(spaced.split()) + " "
        if header := _HEADER.search(line):
            table, op, foreign = rows if _MAIN_HEADER.search(line) else straggler_rows, None, None
            prefix = line[: header.start()].rstrip().translate(_DIGITS_ALIKE)  # a rank's label, or a time
            table.clear()
            continue
        if line[: len(prefix)].translate(_DIGITS_ALIKE) == prefix:
            line = line[len(prefix) :]
        if name := _NAME.fullmatch(line):
            op, foreign = name[1], None
        elif op and (row := _ROW.fullmatch(line)):
            if foreign:
                doubt = f"is no operation's name, so the rows below it count as {op:.40}"
                warnings.warn(f"{path}, line {foreign} {doubt}", stacklevel=1)
            table.append(
                _Row(deepspeed.call_of(op, row[1]), int(row[2]), tuple(map(float, row.groups()[2:])))
            )
            foreign = None
            if len(table) > MAX_DISTINCT_CALLS:
                raise InputError(f"{path} has over {MAX_DISTINCT_CALLS:,} rows: log a shorter run")
        elif (_ROW_START.match(line) and not foreign) or (_ROW_END.search(line) and "B " in line.upper()):
            damaged = number
        else:
            foreign = foreign or number
    if damaged:
        warnings.warn(f"{path}, line {damaged}: a row is cut off or garbled, and is left out", stacklevel=1)
    return rows, straggler_rows


def _from_last_header(path: Path) -> Iterator[tuple[int, str]]:
    kept: list[str] = []
    first = line = 1
    for block in deepspeed.plain_blocks(path):
        if headers := list(_MAIN_HEADER.finditer(block)):
            start = block.rfind("\n", 0, headers[-1].start()) + 1
            kept, first = [block[start:]], line + block.count("\n", 0, start)
        elif 0 < len(kept) < MAX_BLOCKS:
            kept.append(block)
        line += block.count("\n")
    return filled_lines(kept, first)


def _recognises(head: bytes) -> bool:
    return bool(_HEADER.search(deepspeed.without_colours(head.decode(errors="replace"))))


FORMAT = TraceFormat("DeepSpeed's summary table", _recognises, read_log=read_log, amid_output=True)
