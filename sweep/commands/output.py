"""How a command ends: its files, its MLflow run and what it prints."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from simlib.spec.job import Train
from simlib.spec.result import FORMAT_VERSION
from sweep.commands.run_folder import existing
from sweep.config.arguments import Arguments
from sweep.config.keys import RESULT_FILE, CommandKeys
from sweep.config.request import Request
from sweep.config.schema import key_types
from sweep.files import shown_path, write_json
from sweep.report.base import Record, Report
from sweep.report.terminal import note
from sweep.tracking import open_run


def write_result(report: Report, folder: Path, draws: bool) -> Record:
    """Write a report's files, and last its record, which lists them."""
    files = [str(path) for path in report.write(folder, draws)]
    record = {"format_version": FORMAT_VERSION, **report.record, "files": files}
    write_json(folder / RESULT_FILE, record)
    return record


def publish(
    report: Report, keys: CommandKeys, folder: Path, title: str, params: Mapping[str, object]
) -> None:
    """Write, print and track an answer."""
    record = write_result(report, folder, keys.draws)
    files = [folder / RESULT_FILE, *map(Path, record["files"])]
    left = existing(folder, keys.outputs())
    if stale := [path.name for path in left if path not in files and path.parent == folder]:
        warnings.warn(f"left in {folder} from an earlier run: {', '.join(stale)}", stacklevel=1)
    if keys.format == "json":
        report.print_json(record)
    else:
        report.print()
    with open_run(keys.tracking, title, params, is_answered=True) as tracked:
        tracked.log(metrics=report.metrics(), files=files)
    note_whereabouts(folder)


def given_params(arguments: Arguments) -> dict[str, object]:
    """Return the keys on the command line that bear on the answer."""
    return {
        key: value
        for key, value in arguments.values.items()
        if key not in key_types(CommandKeys) and not key.startswith("tracking.")
    }


def job_params(request: Request[Any]) -> dict[str, object]:
    """Return what a parent run records of its job."""
    pairs = (word.partition("=") for word in request.job_words)
    knobs = {f"parallelism.{knob}": value for knob, value in request.knobs.items()}
    return {key.lstrip("-"): value for key, _, value in pairs} | knobs


def study_key(name: str, *job: object) -> str:
    """Return what marks the one parent run of all of a study's commands and workers."""
    parts = (_train_text(part) if isinstance(part, Train) else repr(part) for part in (name, *job))
    return hashlib.sha256(f"({', '.join(parts)})".encode()).hexdigest()[:32]


def _train_text(train: Train) -> str:
    """Stored runs carry the key, so a field that is newer than release 0.1.0 counts only where it is set."""
    shown = [
        f"{each.name}={getattr(train, each.name)!r}"
        for each in fields(train)
        if each.name == "dtype" or getattr(train, each.name) != each.default
    ]
    return f"Train({', '.join(shown)})"


def note_whereabouts(folder: Path, link: str | None = None) -> None:
    note(f"Files: {shown_path(folder)}")
    if link:
        note(f"In MLflow, which `shardsweep ui` serves:\n{link}")
