"""Training examples as a stream of batches, from a file or a folder of parts."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from simlib.embedding.batches import EMPTY_INDEX, MAX_LOOKUPS, MAX_TABLES, Batch
from simlib.formats.embedding.example_lines import Tables, delimited_examples, json_examples
from simlib.formats.limits import CONFIG_BYTES, EXAMPLES_BYTES
from simlib.formats.lines import read_lines
from simlib.formats.table import SAMPLE_LINES, read_table
from simlib.spec.errors import InputError

_PART = re.compile(r"part_(\d+)\.txt(\.gz)?", re.IGNORECASE)


class ExampleReader:
    """Yields whole batches in the files' order. ``dropped`` then counts the examples left over."""

    def __init__(self, path: Path, batch_size: int, table_sizes: Sequence[int] | None = None) -> None:
        self.path, self.batch_size, self.table_sizes = path, batch_size, table_sizes
        self.files = _parts(path) if path.is_dir() else [path]
        self.dropped = 0

    def __iter__(self) -> Iterator[Batch]:
        tables, is_short = Tables(self.table_sizes), True
        offsets, rows = [0], array("q")
        for example in chain.from_iterable(_examples(file, tables) for file in self.files):
            rows.extend(example)
            offsets.append(len(rows))
            if len(rows) > MAX_LOOKUPS:
                raise InputError(f"{self.path}: a batch may have {MAX_LOOKUPS:,} lookups; lower batch_size")
            if len(offsets) > self.batch_size:
                yield Batch(np.array(offsets), np.array(rows))
                offsets, rows, is_short = [0], array("q"), False
        self.dropped = len(offsets) - 1
        if is_short:
            mend = "lower batch_size" if self.dropped else "give a file with one example on each line"
            raise InputError(
                f"{self.path} holds {self.dropped} examples, "
                f"fewer than one batch of batch_size={self.batch_size}: {mend}"
            )


def read_table_sizes(path: Path) -> list[int]:
    """Read one size from each line, as Bagpipe's ``--emb-info-file`` has them, below any heading."""
    table = read_table(path, CONFIG_BYTES, comment="#")
    first = table.first_row(lambda row: not row.cells[0][:1].isalpha())
    rows = [] if first is None else table.rows[first:]
    if not 1 <= len(rows) <= MAX_TABLES:
        raise InputError(f"{path} has {len(rows)} sizes: give from 1 to {MAX_TABLES}, one on each line")
    for line, cells in rows:
        if len(cells) > 1:
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells: give one table's size on each line, "
                "with no other column and no thousands separator"
            )
    return [table.whole_number(size, line, 1, 1, EMPTY_INDEX) for line, (size,) in rows]


def _parts(folder: Path) -> list[Path]:
    parts: dict[int, Path] = {}
    for path in sorted(folder.iterdir()):
        if (match := _PART.fullmatch(path.name)) and parts.setdefault(int(match[1]), path) != path:
            raise InputError(f"{parts[int(match[1])]} and {path.name} have the same number: remove one")
    if not parts:
        raise InputError(f"{folder} has no part_0.txt, part_1.txt, ...: give such a folder, or one file")
    return [parts[number] for number in sorted(parts)]


def _examples(path: Path, tables: Tables) -> Iterator[list[int]]:
    lines = ((number, text) for number, text in read_lines(path, EXAMPLES_BYTES) if text.strip(' \t,;"'))
    sample = list(islice(lines, SAMPLE_LINES))
    if any(text.lstrip().startswith("{") for _, text in sample):
        yield from json_examples(path, chain(sample, lines), tables)
    elif sample:
        yield from delimited_examples(path, sample, lines, tables)
