"""What a run sends to MLflow, and the files that keep it while the store cannot be reached."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from simlib.formats.limits import TABLE_BYTES
from simlib.formats.text import read_text
from simlib.spec.errors import InputError
from sweep.files import write_json

HEAD_FILE = "run.json"

Status = Literal["RUNNING", "FINISHED", "KILLED", "FAILED"]
T = TypeVar("T")


@dataclass(kw_only=True)
class Head:
    """What identifies a run."""

    format_version: Literal[1] = 1
    experiment: str
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    study: str | None = None
    run_id: str | None = None
    status: Status = "RUNNING"


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Values and files for the run itself, or for a new child of it. They hold no password."""

    child: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()


def write_head(folder: Path, head: Head) -> None:
    write_json(folder / HEAD_FILE, asdict(head))


def write_batch(folder: Path, number: int, batch: Batch) -> None:
    write_json(folder / f"{number:06}.json", asdict(batch))


def backlogs_in(folder: Path) -> list[Path]:
    """Return the folder if it is one run's backlog, or else the backlogs in it."""
    return sorted(head.parent for pattern in (HEAD_FILE, f"*/{HEAD_FILE}") for head in folder.glob(pattern))


def read_backlog(folder: Path) -> tuple[Head, list[Batch]]:
    return _read(Head, folder / HEAD_FILE), [_read(Batch, path) for path in _batch_files(folder)]


def remove_backlog(folder: Path) -> None:
    for path in (folder / HEAD_FILE, *_batch_files(folder)):
        path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _batch_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 6 + ".json"))


def _read(kind: type[T], path: Path) -> T:
    try:
        return TypeAdapter(kind).validate_json(read_text(path, TABLE_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(
            f"{path} is damaged or of a later version ({cause}): restore it, or upgrade"
        ) from None
