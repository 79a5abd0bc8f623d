"""Write a file whole or not at all."""

import csv
import io
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from simlib.spec.errors import InputError
from sweep.processes import has_ended, process_mark

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_DRAFT = re.compile(r"\.([\w-]+)\.[0-9a-f]{32}\.tmp(-journal)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{process_mark()}.{uuid4().hex}.tmp")


def remove_dead_drafts(paths: Iterable[Path]) -> None:
    """Remove those of some paths that are the temporary files or folders of a process that was killed."""
    for path in list(paths):
        if (draft := _DRAFT.fullmatch(path.name)) and has_ended(draft[1]):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` only if the block ends well."""
    draft = _draft_of(path)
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
    draft = _draft_of(path)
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
