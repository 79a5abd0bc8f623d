"""The text that ASTRA-sim and SimAI share: a type, a count, and a row of twelve columns for each layer."""

from collections.abc import Collection
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from simlib.formats.limits import TABLE_BYTES
from simlib.formats.lines import read_lines
from simlib.formats.table import SAMPLE_LINES
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY
from simlib.spec.operations import CollectiveKind

MAX_ROWS = 2**17
COLUMNS = 12
KINDS: dict[str, CollectiveKind] = {
    "ALLREDUCE": "all_reduce",
    "ALLGATHER": "all_gather",
    "REDUCESCATTER": "reduce_scatter",
    "ALLTOALL": "all_to_all",
}
FORWARD, INPUT_GRAD, WEIGHT_GRAD = range(3)
PART_COLUMNS = (2, 5, 8)
"""Where each pass begins, from 0."""


class Row(NamedTuple):
    name: str
    parts: tuple[tuple[float, str, float], ...]
    """Time, collective and bytes, in the file's units, of the forward pass and the two gradients."""
    line: int = 0

    def size_bytes(self, which: int) -> float:
        return self.parts[which][2]


class LayerRows(NamedTuple):
    kind: str
    words: list[str]
    """Of the type's line, which ``where`` names."""
    where: str
    rows: list[Row]


def read_rows(path: Path, kinds: Collection[str]) -> LayerRows:
    """Return a file whose type is one of ``kinds``. Comments, and a title above the type, are skipped."""
    filled = (pair for pair in read_lines(path, TABLE_BYTES) if not pair[1].lstrip().startswith("#"))
    lines = list(islice(filled, MAX_ROWS + SAMPLE_LINES + 3))
    pairs = enumerate(pairwise(text.split()[0] for _, text in lines[:SAMPLE_LINES]))
    del lines[: next((at for at, (kind, count) in pairs if kind.upper() in kinds and count.isdigit()), 0)]
    if not 0 < len(lines) - 2 <= MAX_ROWS:
        wanted = f"the type, the layer count, and a line for each of 1 to {MAX_ROWS:,} layers"
        raise InputError(f"{path} has {'no' if len(lines) < 3 else 'too many'} layers: give {wanted}")
    (line, header), (count_line, count), *body = lines
    words, where = header.split(), f"{path}, line {line}"
    rows = [_row(text.split(maxsplit=COLUMNS), f"{path}, line {number}", number) for number, text in body]
    if words[0].upper() not in kinds:
        raise InputError(f"{where}: the type {words[0]:.40} is not supported; choose from {', '.join(kinds)}")
    if count.split()[0].lstrip("0") != str(len(rows)):
        found = f"the layer count is {count.split()[0]:.40}, but {len(rows)} layers follow"
        raise InputError(f"{path}, line {count_line}: {found}; mend the count, or the layers")
    return LayerRows(words[0].upper(), words, where, rows)


def _row(cells: list[str], where: str, line: int) -> Row:
    if len(cells) < COLUMNS:
        wanted = "name, -1, then time, collective and bytes for each of three passes, and the update delay"
        raise InputError(
            f"{where} has {len(cells)} columns, not {COLUMNS}: give {wanted}, with spaces or tabs between"
        )
    for at in PART_COLUMNS:
        if not cells[at + 1][0].isalpha():
            found = f"{where}, column {at + 2}: {cells[at + 1]:.40} is no collective"
            raise InputError(f"{found}; look for a space in the name or in a number")
    parts = (
        (cell_number(cells, at, where), cells[at + 1].upper(), cell_number(cells, at + 2, where))
        for at in PART_COLUMNS
    )
    return Row(cells[0], tuple(parts), line)


def cell_number(cells: list[str], index: int, where: str) -> float:
    try:
        if 0 <= (value := float(cells[index])) <= MAX_QUANTITY:
            return value
    except ValueError:
        pass
    wanted = f"a number from 0 to {MAX_QUANTITY:g}" + ", without commas" * ("," in cells[index])
    raise InputError(f"{where}, column {index + 1} is {cells[index]:.40}: give {wanted}")
