"""Logs of NVIDIA's nccl-tests and Huawei's HCCL test. A result is a size and a time, never a printed rate."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from simlib.formats.limits import LOG_BYTES
from simlib.formats.lines import counted_lines, read_blocks
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY
from simlib.spec.operations import CollectiveKind

MAX_LINES = 2**19
MAX_TESTS = 2**12

_MOST_COLUMNS = 64
_KINDS: dict[str, CollectiveKind] = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "sendrecv": "send_recv",
}
_TIME_UNITS_US = {"us": 1.0, "ms": 1e3, "s": 1e6}
_ELEMENT_BYTES = {"float": 4, "half": 2, "bfloat16": 2, "double": 8, "int8": 1, "int32": 4, "int64": 8}
# Colours, and the labels of Open MPI, MPICH and Slurm, which fall wherever a rank flushed.
_TAG = re.compile(
    r"\[[\w.,:-]{1,80}\]<std(?:out|err)>:|\[\d{1,6}\](?! NCCL )|(?<!\S)\d{1,6}: |\x1b\[[\d;]{0,20}m"
)
# What a paste or a log collector puts before each line: a quote mark, a pod, a time stamp or a host.
_PREFIX = re.compile(
    r"^(?:\s*+(?:[>\\]|\[[^\]]{1,80}\]:?|\d{4}-\d\d-\d\d[T ][\d:.,+-]{8,30}Z?|[\w.-]{1,63}\d: )){1,4}"
)
_DEBUG = re.compile(r"[A-Za-z][\w.-]{0,63}:\d{1,9}:\d{1,9} \[\d{1,4}\] NCCL ")
_PROGRAM = re.compile(r"\b([a-z_]{1,20}?)_(?:perf(?:_mpi)?|test)\b")
_OTHER_PROGRAMS = ("broadcast", "reduce", "gather", "scatter", "hypercube", "alltoallv", "allgatherv")
_RANK = re.compile(
    r"#?\s*rank\s+(\d{1,7})\s+(?:group\s+(\d{1,7})\s+)?pid\s+\d+\s+on\s+(\S+)(?:[^\]]*\](.*))?"
)


class Timing(NamedTuple):
    line: int
    size_bytes: float
    time_us: float


class Curve(NamedTuple):
    """One test's results. What the log does not say is None."""

    line: int
    """Of the header."""
    named_kind: CollectiveKind | None
    """From the program's name."""
    likely_kind: CollectiveKind | None
    """From the file's name, or else from the columns."""
    ranks: int | None
    nodes: int | None
    device: str
    timings: list[Timing]


@dataclass
class _Test:
    program: str = ""
    hosts: dict[int, tuple[str, str]] = field(default_factory=dict)
    """Each rank's group and host."""
    device: str = ""
    line: int = 0
    columns: list[str] = field(default_factory=list)
    unit_us: float = 1.0
    timings: list[Timing] = field(default_factory=list)
    last_row: list[str] = field(default_factory=list)
    bad_lines: list[int] = field(default_factory=list)


def read_log(path: Path) -> list[Curve]:
    """Return each test in a log, with its out-of-place times. A bad row is a warning, and is left out."""
    tests = [_Test()]
    for number, line in _lines(path):
        words = line.replace("|", " ").lstrip("# ").split()
        program, rank = _program(line), _RANK.match(line)
        is_header = bool(words) and words[0].startswith(("size", "data_size")) and "time" in line
        if tests[-1].columns and (program or rank or is_header):
            tests.append(_Test())
        if len(tests) > MAX_TESTS:
            raise InputError(f"{path}, line {number}: a log may hold {MAX_TESTS:,} tests; split it")
        test = tests[-1]
        if program:
            test.program = program
        elif rank:
            test.hosts[int(rank[1])] = rank[2], rank[3]
            test.device = " ".join((rank[4] or "").split())
        elif is_header:
            test.line, test.columns = number, [re.sub(r"^ave?g_|\(.*|:$", "", word) for word in words]
            del test.columns[_MOST_COLUMNS:]
            if "time" not in test.columns:
                raise InputError(f"{path}, line {number}: no column is `time`; run the test without -C 1")
            _read_unit(path, number, test, re.search(r"time\((\w+)\)", line))
        elif test.columns and words[:1] == ["(b)"]:
            _read_unit(path, number, test, re.search(r"\(elements\)\s+\((\w+)\)", line))
        elif test.columns and words and words[0].isdecimal() and not line.startswith("#"):
            _read_row(number, test, words)
    bad = [line for test in tests for line in test.bad_lines]
    if not any(test.timings for test in tests):
        cause = f" (line {bad[0]} holds no size and time, as plain numbers)" if bad else ""
        raise InputError(
            f"{path} has no result lines{cause}: give the whole output of nccl-tests or the HCCL test"
        )
    if bad:
        others = f", as are {len(bad) - 1} later ones" * (len(bad) > 1)
        warnings.warn(f"{path}, line {bad[0]} is left out{others}: it holds no size and time", stacklevel=1)
    curves = [_curve(path, test) for test in tests if test.timings and _is_modelled(path, test)]
    if not curves:
        raise InputError(f"{path} times no collective that training uses: run {', '.join(_KINDS.values())}")
    return curves


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines in lower case, without tags. A row that NCCL's own messages broke is joined again."""
    first = 0
    parts: list[str] = []
    for number, tagged in counted_lines(path, read_blocks(path, LOG_BYTES), MAX_LINES):
        plain = _PREFIX.sub("", _TAG.sub(" ", tagged))
        text, *debug = _DEBUG.split(plain, maxsplit=1) if "] NCCL " in plain else [plain]
        if not (text := text.strip().lower()):
            continue
        first = first if parts else number
        parts.append(text)
        if not (debug and parts[0][0].isdecimal()):
            yield first, " ".join(parts)
            parts = []
    if parts:
        yield first, " ".join(parts)


def _program(line: str) -> str:
    names = (name.replace("_", "") for name in _PROGRAM.findall(line))
    return next(
        (name for name in names if name in (*_KINDS, *_OTHER_PROGRAMS) and "concluded" not in line), ""
    )


def _read_unit(path: Path, number: int, test: _Test, unit: re.Match[str] | None) -> None:
    if unit and unit[1] not in _TIME_UNITS_US:
        raise InputError(f"{path}, line {number}: unknown unit {unit[1][:20]}; times are in us, ms or s")
    if unit:
        test.unit_us = _TIME_UNITS_US[unit[1]]


def _read_row(number: int, test: _Test, words: list[str]) -> None:
    """Old versions leave ``redop`` blank where there is none. The rate after the time shows a whole row."""
    columns = test.columns
    if "redop" in columns[: len(words)] and not words[columns.index("redop")].isalpha():
        words.insert(columns.index("redop"), "none")
    at = columns.index("time")
    try:
        size_bytes, time_us, _ = float(words[0]), float(words[at]) * test.unit_us, words[at + 1]
    except (IndexError, ValueError):
        size_bytes = time_us = 0.0
    if not (1 / MAX_QUANTITY < time_us < MAX_QUANTITY and size_bytes < MAX_QUANTITY):
        test.bad_lines.append(number)
    elif size_bytes:
        test.timings.append(Timing(number, size_bytes, time_us))
        test.last_row = words


def _is_modelled(path: Path, test: _Test) -> bool:
    has_root = dict(zip(test.columns, test.last_row, strict=False)).get("root", "-1") != "-1"
    if test.program in _KINDS or not (test.program or has_root):
        return True
    what = test.program or "a collective with a root"
    warnings.warn(f"{path}, line {test.line} is left out: {what} is not modelled", stacklevel=1)
    return False


def _curve(path: Path, test: _Test) -> Curve:
    """Of groups that ran side by side, the first stands for all."""
    if test.hosts and len(test.hosts) <= max(test.hosts):
        warnings.warn(
            f"{path}: the list of ranks above line {test.line} has gaps, and is ignored", stacklevel=1
        )
        test.hosts = {}
    hosts = [host for group, host in test.hosts.values() if group == test.hosts[0][0]]
    in_name = [kind for name, kind in _KINDS.items() if name in re.sub(r"[_ -]", "", path.name.lower())]
    return Curve(
        test.line,
        _KINDS.get(test.program),
        in_name[0] if len(in_name) == 1 else _kind_by_columns(test),
        len(hosts) or None,
        len(set(hosts)) or None,
        test.device,
        test.timings,
    )


def _kind_by_columns(test: _Test) -> CollectiveKind | None:
    """Tell nccl-tests' programs apart by what they print.

    Gathers, scatters and all-to-alls count one rank's share of the size. Sends and all-to-alls leave their
    in-place result unchecked. Only an all-reduce has a bus rate above its plain one.
    """
    row = dict(zip(reversed(test.columns[: len(test.last_row)]), reversed(test.last_row), strict=False))
    if row.get("type") not in _ELEMENT_BYTES or not row.get("count", "").isdecimal():
        return None
    is_shared = test.timings[-1].size_bytes > 1.5 * float(row["count"]) * _ELEMENT_BYTES[row["type"]]
    is_checked = row.get("#wrong", row.get("error", "n/a")) != "n/a"
    skips_in_place = is_checked and test.last_row[-1] == "n/a"
    if row.get("redop", "none") != "none":
        if is_shared:
            return "reduce_scatter"
        if skips_in_place:
            return "send_recv"
        return "all_reduce" if is_checked or row.get("busbw") != row.get("algbw") else None
    if is_shared and skips_in_place:
        return "all_to_all"
    return "all_gather" if is_shared and (is_checked or "redop" not in row) else None
