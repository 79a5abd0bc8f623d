"""Write a file whole or not at all."""

import csv
import io
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from simlib.spec.errors import InputError

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` only if the block ends well."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, which becomes ``path`` only if the block ends well."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_files(files: Mapping[str, str | bytes], folder: Path) -> list[Path]:
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


def write_json(path: Path, obj: object) -> None:
    write_text(path, json.dumps(obj, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write one column for each key that any row has. None and a missing key are empty cells."""
    columns = column_names(rows)
    text = io.StringIO()
    table: list[Sequence[object]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(text).writerows([_inert(cell) for cell in line] for line in table)
    write_text(path, text.getvalue())


def shown_path(path: Path) -> str:
    """Return a path as it is printed: from the working folder, if it lies in that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def column_names(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Return every key of the rows, in order of first appearance."""
    return list(dict.fromkeys(key for row in rows for key in row))


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> _inert("=1+1"), _inert("-2.5")
    ("'=1+1", '-2.5')
    """
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
