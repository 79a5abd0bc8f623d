"""Where a command's files go, what its run is called, and how it prints JSON."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Any

from simlib.formats.launch.launcher import SCRIPT
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from sweep.config.keys import CommandKeys
from sweep.config.request import Request
from sweep.report.terminal import note


def run_folder(keys: CommandKeys) -> Path:
    """Make ``output_dir``, or else a new folder under outputs/."""
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{keys.primary}_{token_hex(2)}"
    folder = keys.output_dir or Path("outputs", name).absolute()
    job_file = getattr(keys, "job", None)
    if job_file and job_file.resolve() in [(folder / name).resolve() for name in ("", "job.yaml", SCRIPT)]:
        raise InputError(f"output_dir={folder} would overwrite the job= file: choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; choose another output_dir") from None
    return folder


def job_title(job: Job) -> str:
    return f"{job.model.name} on {job.devices} × {job.hardware.name}"


def run_params(request: Request[Any]) -> dict[str, object]:
    """Return what a parent run records of its job."""
    pairs = (word.partition("=") for word in request.job_words)
    knobs = {f"parallelism.{knob}": value for knob, value in request.knobs.items()}
    return {key.lstrip("-"): value for key, _, value in pairs} | knobs


def study_key(name: str, *job: object) -> str:
    """Return what marks the one parent run of all of a study's commands and workers."""
    return hashlib.sha256(repr((name, *job)).encode()).hexdigest()[:32]


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(record, allow_nan=False), flush=True)


def note_whereabouts(folder: Path, link: str | None = None) -> None:
    note(f"Files: {folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder}")
    if link:
        note(f"Compare in MLflow (`shardsweep ui` serves a local store):\n{link}")
