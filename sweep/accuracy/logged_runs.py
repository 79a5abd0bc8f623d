"""Trainers' logs as measured runs, each with the job that it ran."""

from pathlib import Path

from simlib.formats.files import read_bytes
from simlib.formats.launch.trainer import trainer_of
from simlib.formats.limits import LOG_BYTES
from simlib.formats.measured.training_log import WARM_UP_STEPS, Measured, measured_in
from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.measurements import Sample


def logged_run(path: Path, number: int, presets: Presets, job_file: Path | None = None) -> Sample:
    """Return a log's run. Its job is in ``job_file``, or else in the log, or in a job.yaml beside it."""
    text = _text(path)
    if not _has_outcome(measured := measured_in(text)):
        raise InputError(
            f"{path} has no step time after the first {WARM_UP_STEPS} steps, and no out-of-memory error: "
            "give a longer log of Megatron, MindSpeed, torchtitan, DeepSpeed or the Hugging Face Trainer"
        )
    job_file = job_file or (path if trainer_of(path, text) else path.with_name("job.yaml"))
    if not job_file.exists():
        raise InputError(f"{path} does not say which job it ran: put that job's job.yaml beside it")
    job = presets.job_in(job_file)
    return Sample(
        line=number,
        work=job,
        hardware=job.hardware,
        framework=job.framework,
        id=str(path),
        model=job.model.name,
        step_time_s=None if measured.out_of_memory else measured.step_time_s,
        peak_memory_gib=None if measured.out_of_memory else measured.peak_memory_gib,
        memory_kind=measured.memory_kind,
        oom=measured.out_of_memory,
    )


def is_logged_run(path: Path) -> bool:
    """Say whether a file is a log with step times or an out-of-memory error."""
    return path.is_file() and path.stat().st_size <= LOG_BYTES and _has_outcome(measured_in(_text(path)))


def _text(path: Path) -> str:
    return read_bytes(path, LOG_BYTES).decode(errors="replace")


def _has_outcome(measured: Measured) -> bool:
    return bool(measured.step_time_s or measured.out_of_memory)
