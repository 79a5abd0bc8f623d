"""Expert loads in a table: a bare matrix, a column for each expert, or a line for each layer and expert."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from simlib.formats.experts.counts import Counts, Loads, check_size, from_rows, numbered
from simlib.formats.table import Record, Row, Table, is_number, read_table
from simlib.formats.text import quantity
from simlib.spec.errors import InputError

LAYER_COLUMNS = ("layer", "layer_id", "layer_idx", "layer_index")
EXPERT_COLUMNS = ("expert", "expert_id", "expert_idx", "expert_index")
COUNT_COLUMNS = ("count", "counts", "tokens", "load")
TOKEN_COLUMNS = ("token", "token_id", "token_idx", "token_index")
_RANK = re.compile(r"rank_?(\d{1,9})", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand )?totals?|sum|average|avg|mean", re.IGNORECASE)
_numbered = lru_cache(maxsize=2**13)(numbered)


def read_counts(path: Path) -> Counts:
    """A file whose name has ``rankN`` is one rank's share."""
    counts, rank = _read(path), _RANK.search(path.name)
    return replace(counts, rank=int(rank[1])) if rank else counts


def _read(path: Path) -> Counts:
    table = read_table(path)
    index = table.first_row(lambda row: bool(_line_columns(row) or _is_counts(row) or _experts_in(row)))
    if index is None:
        raise InputError(
            f"{path} starts with no row of numbers, with cells split at {table.separator!r}: give a row for "
            "each layer and a column for each expert, and with decimal commas, split the cells with ';'"
        )
    first, last = table.rows[index], table.rows[-1]
    if last is not first and any(map(_SUMMARY.fullmatch, last.cells)):
        raise InputError(f"{path}, line {last.line} sums up the others, and is no layer: remove it")
    if columns := _line_columns(first):
        return _by_line(table, table.records_below(index), *columns)
    if (experts := _experts_in(first)) and first is not table.rows[-1]:
        if list(experts) == first.names and first.names[0].isdecimal():
            text = f"{path}, line {first.line} counts up from 0, so it is read as a header"
            warnings.warn(text, stacklevel=1)
        return _by_column(table, table.records_below(index), experts, first.names)
    if not _is_counts(first):
        raise InputError(f"{path} has no rows below its header, line {first.line}")
    return _matrix(table, index)


def _first_of(known: tuple[str, ...], names: list[str]) -> str:
    return next((name for name in known if name in names), "")


def _line_columns(row: Row) -> list[str]:
    """Return the columns of the layer, the expert and the count, if a header has all three."""
    names = row.names
    columns = [_first_of(known, names) for known in (LAYER_COLUMNS, EXPERT_COLUMNS, COUNT_COLUMNS)]
    return columns if all(columns) else []


def _is_counts(row: Row) -> bool:
    return 2 * sum(map(is_number, row.cells)) > sum(map(bool, row.cells))


def _experts_in(row: Row) -> dict[str, int]:
    """Return the expert in each column of a header.

    Bare numbers, as pandas writes them, must run 0, 1, 2 and on; beside a layer column, also 1, 2, 3.
    """
    names = row.names
    labels = [name for name in names if _numbered(name, "expert") is not None]
    start = int(labels[:1] == ["1"] and bool(_first_of(LAYER_COLUMNS, names)))
    counts_up = labels == [str(start + at) for at in range(len(labels))]
    if len(labels) < 2 or (any(map(str.isdecimal, labels)) and not counts_up):
        return {}
    return {name: _numbered(name, "expert") or 0 for name in labels}


def _count(table: Table, text: str, line: int, column: str | int) -> float:
    if text.isdecimal() and len(text) < 15:
        return float(text)
    return quantity(table.number(text, line, column), f"{table.path}, line {line}, column {column}")


def _counts(table: Table, line: int, cells: Iterable[tuple[str | int, str]]) -> Loads:
    return np.array([_count(table, text, line, column) for column, text in cells])


def _index(table: Table, record: Record, column: str, noun: str) -> int:
    number = _numbered(record.cells[column], noun)
    if number is None:
        where = f"{table.path}, line {record.line}, column {column}"
        raise InputError(f"{where} is {record.cells[column]!r:.40}: give the {noun}'s number, from 0")
    return number


def _matrix(table: Table, start: int) -> Counts:
    first, rows = table.rows[start], table.rows[start:]
    check_size(len(rows), len(first.cells), str(table.path))
    if start and len(table.rows[start - 1].cells) == len(first.cells) > 1:
        raise InputError(
            f"{table.path}, line {table.rows[start - 1].line} is neither counts nor a known header: "
            "name the columns expert_0, expert_1 and so on, or layer, expert and count, or remove the line"
        )
    for line, cells in rows:
        if len(cells) != len(first.cells):
            raise InputError(
                f"{table.path}, line {line}, column {min(len(cells), len(first.cells)) + 1}: this row has "
                f"{len(cells)} values and line {first.line} has {len(first.cells)}; give one for each expert"
            )
    loads = np.array([_counts(table, line, enumerate(cells, 1)) for line, cells in rows])
    if len(loads) > 3 and (np.diff(loads[:, 0]) == 1).all():
        warnings.warn(
            f"{table.path}: column 1 counts up, and is read as expert 0; if it numbers the layers, "
            "add a header such as layer,expert_0,expert_1",
            stacklevel=1,
        )
    _refuse_totals(table, loads)
    return Counts(loads)


def _by_column(table: Table, records: list[Record], experts: dict[str, int], names: list[str]) -> Counts:
    """Add up a layer's rows, one for each step. Columns that name no expert, such as statistics, are left."""
    if sorted(experts.values()) not in ([*range(len(experts))], [*range(1, len(experts) + 1)]):
        raise InputError(f"{table.path}: the header skips or repeats an expert; give each one column")
    in_order, layer_column = sorted(experts, key=experts.__getitem__), _first_of(LAYER_COLUMNS, names)
    if "step" in names and not layer_column:
        raise InputError(f"{table.path} has a column step but no column layer: add one")
    if tokens := _first_of(TOKEN_COLUMNS, names):
        warnings.warn(
            f"{table.path} has a column {tokens}, yet its cells are read as counts; if they are the ids of "
            'chosen experts, save each row as {"layer": 0, "topk_ids": [3, 7]} in a .jsonl file',
            stacklevel=1,
        )
    layers = [
        _index(table, record, layer_column, "layer") if layer_column else row
        for row, record in enumerate(records)
    ]
    check_size(max(layers) + 1, len(experts), str(table.path))
    rows: defaultdict[int, Loads] = defaultdict(lambda: np.zeros(len(experts)))
    for layer, (line, cells) in zip(layers, records, strict=True):
        rows[layer] += _counts(table, line, ((name, cells[name]) for name in in_order))
    if typos := [name for name in names if name not in experts and re.fullmatch(r"[a-z]{4,}_?\d+", name)]:
        warnings.warn(f"{table.path}: column {typos[0]:.40} names no expert, and is left out", stacklevel=1)
    counts = from_rows(rows, table.path)
    _refuse_totals(table, counts.loads)
    return counts


def _refuse_totals(table: Table, loads: Loads) -> None:
    """Refuse a last row or column that is exactly the sum of three or more unlike others."""
    for cells, part in ((loads, "row"), (loads.T, "column")):
        is_varied = len(cells) > 3 and np.ptp(cells[:-1], axis=1).any()
        if is_varied and np.allclose(cells[:-1].sum(axis=0), cells[-1], rtol=1e-9, atol=0):
            raise InputError(f"{table.path}: the last {part} is the sum of the others; remove it")


def _by_line(table: Table, records: list[Record], layer: str, expert: str, count: str) -> Counts:
    """Read SGLang's older form, of which each rank writes one file."""
    rows: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for record in records:
        row, at = rows[_index(table, record, layer, "layer")], _index(table, record, expert, "expert")
        row[at] += _count(table, record.cells[count], record.line, count)
    counts = from_rows(rows, table.path)
    return replace(counts, is_sparse=True) if _RANK.search(table.path.name) else counts
