"""The header of a table of measurements, which tells what kind of table it is."""

from typing import Literal, NamedTuple

from simlib.formats.measured import kernels, runs
from simlib.formats.table import SAMPLE_LINES, Row, Table
from simlib.spec.errors import InputError, nearest_name

Kind = Literal["runs", "gemms", "attention", "streams", "collectives"]

LABELS = ("id", "source", "sweep", "model")
NOTES = ("software", "year", "reported_as", "assumed", "notes")
_HEADER_NAMES = 3  # a line with fewer known names is a title


class _Columns(NamedTuple):
    required: tuple[str, ...]
    known: tuple[str, ...]


_COLUMNS: dict[Kind, _Columns] = {
    "gemms": _Columns(kernels.GEMM_REQUIRED, (*kernels.GEMM_INPUTS, "time_us")),
    "attention": _Columns(kernels.ATTENTION_REQUIRED, (*kernels.ATTENTION_INPUTS, "time_us")),
    "streams": _Columns(kernels.STREAM_REQUIRED, (*kernels.STREAM_INPUTS, "time_us")),
    "collectives": _Columns(kernels.COLLECTIVE_REQUIRED, (*kernels.COLLECTIVE_INPUTS, "time_us")),
    "runs": _Columns(runs.REQUIRED, (*runs.INPUTS, "step_time_s", "peak_memory_gib", "memory_kind", "oom")),
}


def find_header(table: Table) -> tuple[Kind, int]:
    """Return the kind of table that has most of the header's names, and the header's index."""
    index = table.first_row(lambda row: max(_matches(row).values()) >= _HEADER_NAMES)
    if index is None:
        wanted = "; ".join(f"{', '.join(columns.required)} for {kind}" for kind, columns in _COLUMNS.items())
        raise InputError(
            f"{table.path} has no header in its first {SAMPLE_LINES} rows: add a line that names {wanted}"
        )
    header = table.rows[index]
    matches = _matches(header)
    kind = max(matches, key=matches.__getitem__)
    _check_names(f"{table.path}, line {header.line}", kind, [name[:80] for name in header.names if name])
    return kind, index


def _matches(row: Row) -> dict[Kind, int]:
    names = set(row.names)
    return {kind: len(names.intersection(columns.known)) for kind, columns in _COLUMNS.items()}


def _check_names(where: str, kind: Kind, names: list[str]) -> None:
    """An unknown column may be a misspelt input, whose default would then pass for the truth."""
    required, known = _COLUMNS[kind]
    for name in (name for name in names if name not in (*known, *LABELS, *NOTES)):
        nearest = nearest_name(name, {*known, *LABELS} - set(names))
        hint = f"{nearest} Mind its unit. " * nearest.endswith("?")
        raise InputError(
            f"{where}: unknown column {name} in a table of {kind}; {hint}"
            f"{'If' if hint else 'if'} it is free text, call it notes, or remove it"
        )
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{where}: a table of {kind} also needs the columns {', '.join(missing)}")
