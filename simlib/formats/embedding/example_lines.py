"""The rows that each line looks up, in Bagpipe's JSON Lines and in delimited forms such as Criteo's.

- JSON Lines: ``{"sparse": [3, 58, [7, 9]]}``, with an index or a list of them for each table.
- Raw Criteo: a label (none in the test set), 13 numbers and 26 hexadecimal hashes, with no header.
- A CSV with hashes or zero-based indices in the columns C1, C2 and so on.
- Avazu's CSV, whose tables are ``banner_pos`` and the ``C``, ``site_``, ``app_`` and ``device_`` columns.

Cells count as hashes if, in any column, most of those in the first 100 lines have a letter. An empty cell or
-1 is one more value of its table.
"""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import add, lt
from pathlib import Path
from typing import NamedTuple

from simlib.embedding.batches import EMPTY_INDEX, MAX_TABLES, first_rows
from simlib.formats.table import MAX_COLUMNS, column_name, is_number
from simlib.formats.text import parse_json
from simlib.spec.errors import InputError

Line = tuple[int, str]

CRITEO_COLUMNS = ["label", *(f"i{n}" for n in range(1, 14)), *(f"c{n}" for n in range(1, 27))]
_CATEGORY = re.compile(r"c_?(\d{1,9})")
_NUMERIC = re.compile(r"label|i_?\d+")
_NO_FEATURE = re.compile(r"|id|click|hour|index|unnamed_\d+")
_AVAZU_CATEGORY = re.compile(r"banner_pos|(site|app|device)_\w+")
_MISSING = ("", "-1", "-1.0")
_HASH = re.compile(r"\d*[a-f][\da-f]*", re.IGNORECASE)
_WHOLE = re.compile(r"\d{1,18}([.,]0{1,2})?")


class _LineError(Exception):
    """A fault whose file and line the caller knows."""


class Tables:
    """What all lines of all parts must agree on. Without sizes, the first line sets the count of tables."""

    def __init__(self, sizes: Sequence[int] | None) -> None:
        self.sizes = list(sizes or ())
        self.firsts = list(first_rows(len(self.sizes)))
        self._origin = "table_sizes has" if sizes else "earlier lines have"
        self._is_hashed: bool | None = None

    def expect(self, count: int, is_hashed: bool = False) -> None:
        if not 1 <= count <= MAX_TABLES:
            raise _LineError(f"there are {count} tables; give from 1 to {MAX_TABLES}")
        if not self.sizes:
            self.sizes, self.firsts = [EMPTY_INDEX] * count, list(first_rows(count))
        if count != len(self.sizes):
            raise _LineError(f"there are {count} tables, but {self._origin} {len(self.sizes)}; mend either")
        if self._is_hashed is (not is_hashed):
            raise _LineError("some parts hold hashes and others indices; give parts of one form")
        self._is_hashed = is_hashed

    def row(self, table: int, index: object, name: str) -> int:
        if type(index) is float and index.is_integer():
            index = int(index)
        if type(index) is not int or index < 0:
            raise _LineError(f"{name} is {index!r:.40}; give an index, a whole number from 0")
        if index >= (size := self.sizes[table]):
            mend = "indices must be below 2^40" if size == EMPTY_INDEX else "mend it or table_sizes"
            raise _LineError(f"{name} is {index!s:.40}, past its table's last index, {size - 1}; {mend}")
        return self.firsts[table] + index


def json_examples(path: Path, lines: Iterable[Line], tables: Tables) -> Iterator[list[int]]:
    """Read ``{"sparse": [...]}``, with an index or a list of indices for each table."""
    for number, text in lines:
        try:
            yield _json_rows(parse_json(path, text, number), tables)
        except _LineError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def _json_rows(example: object, tables: Tables) -> list[int]:
    if not isinstance(example, dict) or not isinstance(sparse := example.get("sparse"), list):
        raise _LineError('there is no "sparse" list; give one, with an index or a list for each table')
    tables.expect(len(sparse))
    if set(map(type, sparse)) == {int} and min(sparse) >= 0 and all(map(lt, sparse, tables.sizes)):
        return list(map(add, tables.firsts, sparse))
    return [
        tables.firsts[table] + EMPTY_INDEX if index is None else tables.row(table, index, f"sparse[{table}]")
        for table, entry in enumerate(sparse)
        for index in (entry if isinstance(entry, list) else [entry])
    ]


class _Columns(NamedTuple):
    names: list[str]
    categories: list[int]
    numbers: list[int]


def delimited_examples(
    path: Path, sample: list[Line], rest: Iterable[Line], tables: Tables
) -> Iterator[list[int]]:
    """Read columns C1, C2, ... below a header, or Criteo's 40 without one. ``sample`` is the first lines."""
    separator = max("\t;,", key="".join(text for _, text in sample).count)
    try:
        top = []
        for number, text in sample:  # noqa: B007 (the handler names the line)
            top.append(_cells(text, separator))
        number = sample[0][0]
        names, start = _header(top)
        number = sample[max(start - 1, 0)][0]
        columns = _columns(names)
        _warn_of_unread(path, columns)
        is_hashed = any(_holds_hashes(top[start:], at) for at in columns.categories)
        if top[start:]:
            tables.expect(len(columns.categories), is_hashed)
        for number, text in chain(sample[start:], rest):  # noqa: B007
            yield _delimited_rows(_cells(text, separator), columns, is_hashed, tables)
    except _LineError as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def _holds_hashes(rows: list[list[str]], column: int) -> bool:
    """All but 2% of 8-digit hashes have a letter, so neither they nor a mistyped index sway the vote."""
    values = [cells[column] for cells in rows if column < len(cells) and cells[column] not in _MISSING]
    return 2 * sum(bool(_HASH.fullmatch(value)) for value in values) > len(values)


def _warn_of_unread(path: Path, columns: _Columns) -> None:
    read = {*columns.categories, *columns.numbers}
    names = [name.lower() for at, name in enumerate(columns.names) if at not in read]
    if unread := [name for name in names if not _NO_FEATURE.fullmatch(name)]:
        warnings.warn(
            f"{path}: these columns are left out: {', '.join(unread):.300}; "
            "to count one as a table, name it like C1, C2, ...",
            stacklevel=1,
        )


def _cells(text: str, separator: str) -> list[str]:
    if text.count(separator) > MAX_COLUMNS:
        raise _LineError(f"there are over {MAX_COLUMNS:,} cells; give one example on each line")
    if '"' not in text and " " not in text:
        return text.split(separator)
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise _LineError(f"{error}; look for a quote that is not closed") from None


def _header(top: list[list[str]]) -> tuple[list[str], int]:
    """Return the columns' names, and the first of these lines that is an example."""
    for at, cells in enumerate(top):
        names = [column_name(cell) for cell in cells]
        if any(map(_CATEGORY.fullmatch, names)) and not any(map(is_number, cells)):
            return names, at + 1
    start = next((at for at, cells in enumerate(top) if sum(map(is_number, cells)) > 1), 0)
    full, widths = len(CRITEO_COLUMNS), {len(cells) for cells in top[start:]}
    if full in widths or (min(widths) > full and not any(any(cells[full:]) for cells in top)):
        return CRITEO_COLUMNS, start
    if widths == {full - 1}:  # Kaggle's test set has no label
        return CRITEO_COLUMNS[1:], start
    raise _LineError(
        f"there are {len(top[0])} cells and no header with C1, C2, ...; give that, "
        f"raw Criteo's {len(CRITEO_COLUMNS)} cells, or JSON Lines"
    )


def _columns(names: list[str]) -> _Columns:
    names = names[: max(at for at, name in enumerate(names) if name) + 1]
    places: dict[int, int] = {}
    for at, name in enumerate(names):
        if (match := _CATEGORY.fullmatch(name)) and places.setdefault(int(match[1]), at) != at:
            raise _LineError(f"two columns are called {name.upper()}; rename one")
    numbers = [at for at, name in enumerate(names) if _NUMERIC.fullmatch(name)]
    categories = [places[n] for n in sorted(places)]
    if {"click", "hour", "banner_pos"} <= set(names):  # Avazu, which names most of its categories
        categories = sorted(
            categories + [at for at, name in enumerate(names) if _AVAZU_CATEGORY.fullmatch(name)]
        )
    return _Columns([name.capitalize() for name in names], categories, numbers)


def _delimited_rows(cells: list[str], columns: _Columns, is_hashed: bool, tables: Tables) -> list[int]:
    width = len(columns.names)
    if len(cells) < width or any(cells[width:]):
        raise _LineError(f"there are {len(cells)} cells, not {width}; mend the row or remove it")
    if cells[0].lower() in ("total", "totals", "sum"):
        raise _LineError("a row of totals is no example; remove it")
    for at in columns.numbers:
        if (cell := cells[at]) and not cell.isdigit() and not is_number(cell):
            raise _LineError(f"{columns.names[at]} is {cell!r:.40}; give a number, or leave it empty")
    texts = [cells[at] for at in columns.categories]
    if not is_hashed and all(map(str.isdecimal, texts)) and max(map(len, texts)) < 19:
        indices = list(map(int, texts))
        if all(map(lt, indices, tables.sizes)):
            return list(map(add, tables.firsts, indices))
    rows = []
    for table, (at, text) in enumerate(zip(columns.categories, texts, strict=True)):
        if text in _MISSING:
            rows.append(tables.firsts[table] + EMPTY_INDEX)
        elif not is_hashed:
            index = int(re.split("[.,]", text)[0]) if _WHOLE.fullmatch(text) else text
            rows.append(tables.row(table, index, columns.names[at]))
        elif 0 < len(digits := text.removesuffix(".0")) <= 8 and not digits.strip("0123456789abcdefABCDEF"):
            rows.append(tables.firsts[table] + int(digits, 16))
        else:
            raise _LineError(
                f"{columns.names[at]} is {text!r:.40}; give a hash of up to 8 hexadecimal digits"
            )
    return rows
