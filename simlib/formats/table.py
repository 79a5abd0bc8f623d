"""Delimited tables, as spreadsheets and scripts save them."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from simlib.formats.limits import TABLE_BYTES
from simlib.formats.text import read_text, whole_number
from simlib.spec.errors import InputError

MAX_LINES = 2**21
MAX_CELLS = 2**23
MAX_COLUMNS = 2**13
SAMPLE_LINES = 100

# A comma is also a decimal mark and a part of prose, so a tab or a semicolon says more about a file.
_SEPARATOR_WEIGHTS = {"\t": 4, ";": 4, ",": 1}
_SPREADSHEET_ERROR = r"N/A|DIV/0!|NAME\?|(?:VALUE|REF|NUM|NULL)!"  # after a #
_PLAIN = re.compile(r"[+-]?(\d+(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_GROUPING_SPACE = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(\D|$))")
_WITH_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{group}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the spaces around each, and without the empty ones at the end."""

    @property
    def names(self) -> list[str]:
        """The cells as a header's."""
        return [column_name(cell) for cell in self.cells]


class Record(NamedTuple):
    line: int
    cells: dict[str, str]
    """By ``column_name``. Every column is present, if only as an empty text."""


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    rows: list[Row]
    """Those that hold anything, titles and header included."""

    def first_row(self, passes: Callable[[Row], bool]) -> int | None:
        """Return the index of the row that ends the titles, such as a header."""
        for index, row in enumerate(self.rows[:SAMPLE_LINES]):
            if len(row.cells) > MAX_COLUMNS:
                raise InputError(f"{self.path}, line {row.line} has over {MAX_COLUMNS:,} cells: remove some")
            if passes(row):
                return index
        return None

    def records_below(self, header_index: int) -> list[Record]:
        header, *body = self.rows[header_index:]
        names = header.names
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                where = f"{self.path}, line {header.line}"
                raise InputError(f"{where}: two columns are called {name:.40}; rename one")
        for line, cells in body:
            if len(cells) > len(names):
                raise InputError(
                    f"{self.path}, line {line}: cell {len(cells)} lies beyond the header's {len(names)} "
                    f"columns; remove it, or quote the text that holds a {self.separator!r}"
                )
        _check_size(self.path, cells=len(names) * len(body))
        blank = dict.fromkeys(names, "")
        return [Record(line, blank | dict(zip(names, cells, strict=False))) for line, cells in body]

    def number(self, text: str, line: int, column: str | int) -> float:
        """Return a cell's number, which may be NaN or infinite: its range is for the caller to judge."""
        if _PLAIN.fullmatch(text):
            return float(text)
        readings = _readings(text)
        if len(readings) > 1 and self._decimal_mark:
            return readings[self._decimal_mark]
        if len(readings) > 1 and "." in text and self.separator != ";":
            return readings["."]
        values = sorted(set(readings.values()))
        if len(values) == 1:
            return values[0]
        where = f"{self.path}, line {line}, column {column}"
        if values:
            raise InputError(
                f"{where}: {text} may mean {values[0]:g} or {values[1]:g}; "
                "save the file without thousands separators, and with other than three decimals"
            )
        raise InputError(f"{where} is {repr(text)[:40] if text else 'empty'}: give a number")

    def whole_number(self, text: str, line: int, column: str | int, least: int, most: int) -> int:
        where = f"{self.path}, line {line}, column {column}"
        return whole_number(self.number(text, line, column), where, least, most)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers agree on."""
        cells = {cell for row in self.rows for cell in row.cells if "," in cell or "." in cell}
        marks = {next(iter(readings)) for readings in map(_readings, cells) if len(readings) == 1}
        return marks.pop() if len(marks) == 1 else None


def read_table(
    path: Path, max_bytes: int = TABLE_BYTES, comment: str | None = None, most_columns: int | None = None
) -> Table:
    """Read cells that commas, semicolons, tabs or else spaces separate, or only the first so many columns."""
    lines = read_text(path, max_bytes).split("\n", MAX_LINES + 1)
    _check_size(path, lines=len(lines) - 1)
    if comment:
        is_comment = re.compile(rf"\s*{re.escape(comment)}(?!{_SPREADSHEET_ERROR})").match
        lines = ["" if is_comment(line) else line for line in lines]
    separator = _separator(list(islice(filter(str.strip, lines), SAMPLE_LINES)))
    rows = _rows(path, lines, separator, most_columns)
    if not rows:
        raise InputError(f"{path} is empty: give a table")
    margin = min(next(index for index, cell in enumerate(row.cells) if cell) for row in rows)
    for row in rows:
        del row.cells[:margin]
    return Table(path, separator, rows)


def _separator(sample: list[str]) -> str:
    """Return the mark that every line has equally often, or else the likeliest."""
    lines = re.sub(r'"[^"]*"', "", "\n".join(sample)).split("\n")
    for mark in _SEPARATOR_WEIGHTS:
        if mark in lines[0] and len({line.count(mark) for line in lines}) == 1:
            return mark
    if len(lines) > 2 and re.search(r"[\t;, ]", lines[-1].strip()):
        del lines[0]  # it may be a title, whose punctuation says nothing
    scores = {mark: weight * "".join(lines).count(mark) for mark, weight in _SEPARATOR_WEIGHTS.items()}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else " "


def column_name(cell: str) -> str:
    """Return a heading in the one spelling by which it is looked up.

    >>> column_name(" Step time (s)")
    'step_time_s'
    """
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def is_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or _readings(text))


def _rows(path: Path, lines: Iterable[str], separator: str, most_columns: int | None) -> list[Row]:
    """An empty line is added, which only a quote that is never closed would take in."""
    ended = (f"{line}\n" for line in chain(lines, [""]))
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    rows, line, count = [], 1, 0
    try:
        for raw in reader:
            del raw[most_columns or len(raw) :]
            _check_size(path, cells=(count := count + len(raw)))
            cells = list(map(sys.intern, map(str.strip, raw)))  # most cells of a long table are repeats
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            last_line, line = line, reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; look for a quote that is not closed") from None
    if raw:
        raise InputError(f"{path}, line {last_line}: a quote is not closed; close or remove it")
    return rows


def _check_size(path: Path, lines: int = 0, cells: int = 0) -> None:
    if lines > MAX_LINES or cells > MAX_CELLS:
        limits = f"{MAX_LINES:,} lines and {MAX_CELLS:,} cells"
        raise InputError(f"{path}: a table may hold at most {limits}; give a shorter one")


def _readings(text: str) -> dict[str, float]:
    """Return a number's value under each decimal mark with which it is well formed."""
    text = _GROUPING_SPACE.sub("", text).replace("\u2212", "-")
    return {
        mark: float(text.replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if _WITH_DECIMAL_MARK[mark].fullmatch(text)
    }
