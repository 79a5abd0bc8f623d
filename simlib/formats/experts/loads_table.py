"""Expert loads in a table: a bare matrix, a column for each expert, or a line for each layer and expert."""

import re
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from simlib.formats.experts.counts import Counts, check_size, from_cells, numbered
from simlib.formats.table import Record, Row, Table, column_name, is_number, read_table
from simlib.formats.text import quantity
from simlib.spec.errors import InputError

LAYER_COLUMNS = ("layer", "layer_id", "layer_idx", "layer_index")
EXPERT_COLUMNS = ("expert", "expert_id", "expert_idx", "expert_index")
COUNT_COLUMNS = ("count", "counts", "tokens", "load")


def read_counts(path: Path) -> Counts:
    table = read_table(path)
    for index, row in enumerate(table.rows):
        names = [column_name(cell) for cell in row.cells]
        if all(_first_of(known, names) for known in (LAYER_COLUMNS, EXPERT_COLUMNS, COUNT_COLUMNS)):
            return _by_line(table, names, table.records_below(index))
        if _names_experts(table, index, names):
            return _by_column(table, names, table.records_below(index))
        if 2 * sum(map(is_number, row.cells)) > sum(map(bool, row.cells)):
            return _matrix(table, index)
    raise InputError(
        f"{path} holds no row of numbers: give one row for each layer, one column for each expert"
    )


def _first_of(known: tuple[str, ...], names: list[str]) -> str | None:
    return next((name for name in known if name in names), None)


def _names_experts(table: Table, index: int, names: list[str]) -> bool:
    """Tell a header from counts. One of bare numbers, as pandas writes it, must run 0, 1, 2 and on."""
    experts = [name for name in names if numbered(name, "expert") is not None]
    if len(experts) < 2 or not any(map(str.isdecimal, experts)):
        return len(experts) >= 2
    if experts != [str(expert) for expert in range(len(experts))] or index + 1 == len(table.rows):
        return False
    if experts == names:
        line = table.rows[index].line
        warnings.warn(f"{table.path}, line {line} counts up from 0, so it is read as a header", stacklevel=1)
    return True


def _count(table: Table, text: str, line: int, column: str | int) -> float:
    return quantity(table.number(text, line, column), f"{table.path}, line {line}, column {column}")


def _index(table: Table, record: Record, column: str, noun: str) -> int:
    number = numbered(record.cells[column], noun)
    if number is None:
        where = f"{table.path}, line {record.line}, column {column}"
        raise InputError(f"{where} is {record.cells[column]!r:.40}: give the {noun}'s number, from 0")
    return number


def _matrix(table: Table, start: int) -> Counts:
    first, rows = table.rows[start], table.rows[start:]
    check_size(len(rows), len(first.cells), str(table.path))
    if start and _is_as_wide(table.rows[start - 1], first):
        raise InputError(
            f"{table.path}, line {table.rows[start - 1].line} is neither counts nor a known header: "
            "name the columns expert_0, expert_1 and so on, or remove the line"
        )
    for line, cells in rows:
        if len(cells) != len(first.cells):
            raise InputError(
                f"{table.path}, line {line}, column {min(len(cells), len(first.cells)) + 1}: this row has "
                f"{len(cells)} values and line {first.line} has {len(first.cells)}; give one for each expert"
            )
    loads = [[_count(table, text, line, at) for at, text in enumerate(cells, 1)] for line, cells in rows]
    return Counts(np.array(loads))


def _is_as_wide(above: Row, first: Row) -> bool:
    return len(above.cells) == len(first.cells) > 1


def _by_column(table: Table, names: list[str], records: list[Record]) -> Counts:
    """Add up a layer's rows, one for each step. Columns that name no expert, such as statistics, are left."""
    experts = {name: expert for name in names if (expert := numbered(name, "expert")) is not None}
    if sorted(experts.values()) not in ([*range(len(experts))], [*range(1, len(experts) + 1)]):
        raise InputError(f"{table.path}: the header skips or repeats an expert; give each one column")
    lowest, layer_column = min(experts.values()), _first_of(LAYER_COLUMNS, names)
    if "step" in names and not layer_column:
        raise InputError(f"{table.path} has a column step but no column layer: add one")
    cells: defaultdict[tuple[int, int], float] = defaultdict(float)
    for row, record in enumerate(records):
        layer = _index(table, record, layer_column, "layer") if layer_column else row
        for name, expert in experts.items():
            cells[layer, expert - lowest] += _count(table, record.cells[name], record.line, name)
    return from_cells(cells, table.path)


def _by_line(table: Table, names: list[str], records: list[Record]) -> Counts:
    """Read SGLang's older form, of which each rank writes one file."""
    layer, expert, count = (str(_first_of(k, names)) for k in (LAYER_COLUMNS, EXPERT_COLUMNS, COUNT_COLUMNS))
    cells: defaultdict[tuple[int, int], float] = defaultdict(float)
    for record in records:
        cell = _index(table, record, layer, "layer"), _index(table, record, expert, "expert")
        cells[cell] += _count(table, record.cells[count], record.line, count)
    counts = from_cells(cells, table.path)
    rank = re.search(r"rank(\d+)", table.path.name)
    return replace(counts, is_sparse=True, rank=int(rank[1])) if rank else counts
