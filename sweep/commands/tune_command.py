"""``tune``: the best layout of a job by real runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.rules import check_job
from sweep.commands.output import job_params, note_whereabouts, study_key, write_result
from sweep.commands.run_folder import launch_folder
from sweep.config.arguments import Arguments
from sweep.config.job_file import sha256_of
from sweep.config.keys import RESULT_FILE
from sweep.config.keys.tune_keys import Keys
from sweep.config.request import Request, load_request
from sweep.files import write_text
from sweep.real_runs.chooser import LEAST_GAIN, Chooser
from sweep.real_runs.launcher import LOG_FILE, Ending, launch, recover
from sweep.real_runs.ledger import Ledger, RealRun
from sweep.report.artifacts import write_entry
from sweep.report.launch import write_launch
from sweep.report.names import job_title
from sweep.report.terminal import note
from sweep.report.tuning import RunEntry, TuningReport, run_entry
from sweep.study.storage import DEFAULT_STORAGE
from sweep.tracking import Run, open_run
from sweep.tracking.columns import metrics_of, params_of, tags_of
from sweep.tracking.run import files_in

MOST_FAILURES = 3
"""In a row. The launcher is then more likely at fault than the layouts, and further runs would be wasted."""


def run(arguments: Arguments) -> None:
    request = load_request(Keys, arguments)
    keys, job = request.keys, request.job
    check_job(job)
    # Unless it has a name, a study belongs to this job and to the launcher as it now reads.
    name = keys.search.study or study_key(sha256_of(keys.launcher), job.given, *request.job_words)[:12]
    settings, folder = replace(keys.search, study=name), launch_folder([request])
    params = job_params(request) | {"launcher": keys.launcher, "search.study": name}
    with _alone(name):
        ledger, chooser = Ledger(job, settings), Chooser(job, settings)
        write_text(folder / "job.yaml", request.job_yaml())
        note(f"Repeat this command to resume. After a change to the launcher, add search.study={name}")
        with open_run(keys.tracking, f"tune {job_title(job)}", params, study_key(f"tune {name}")) as tracked:
            why = _tune(request, ledger, chooser, folder, tracked)
            report = TuningReport(request, _answered(request, ledger.runs()), chooser, why, name)
            record = write_result(report, folder, keys.draws)
            tracked.log(metrics=report.metrics(), files=[folder / RESULT_FILE, *map(Path, record["files"])])
    if keys.format == "json":
        report.print_json(record)
    else:
        report.print()
    note_whereabouts(folder)


def _tune(request: Request[Keys], ledger: Ledger, chooser: Chooser, folder: Path, tracked: Run) -> str:
    """Start one run after another, and return why there are no more."""
    keys, failures = request.keys, 0

    def end(real: RealRun, ending: Ending) -> None:
        _report(run_entry(request, replace(real, ending=ending)), tracked)
        ledger.end(real, ending)

    for real in ledger.runs():
        if real.ending is None:
            note(f"Run {real.number} was started by an earlier command. Reading its log.")
            end(real, recover(real.folder, keys.timeout_s))
    while len(runs := ledger.runs()) < keys.runs:
        if failures == MOST_FAILURES:
            return f"the last {MOST_FAILURES} runs failed"
        layout = chooser.next_layout({real.layout: real.ending.measured for real in runs if real.ending})
        if layout is None:
            return f"no other layout is likely to gain {LEAST_GAIN:.0%}"
        real = RealRun(len(runs) + 1, layout, folder / "runs" / f"{len(runs) + 1:02}", None)
        if (real.folder / LOG_FILE).is_file() and (real.folder / LOG_FILE).stat().st_size:
            raise InputError(f"{real.folder} holds another study's run: choose another output_dir")
        entry = run_entry(request, real).entry
        write_entry(entry, real.folder)
        write_launch(request, entry.result, real.folder)
        note(f"Run {real.number} of at most {keys.runs}: {entry.name()}")
        real = ledger.begin(layout, real.folder)
        try:
            ending = launch(keys.launcher, real.folder, keys.timeout_s)
        except InputError:
            ledger.withdraw(real)
            raise
        end(real, ending)
        failures = failures + 1 if ending.failure else 0
    return f"runs={keys.runs} is reached"


def _report(run: RunEntry, tracked: Run) -> None:
    """Say how a run ended, and keep it as a child in MLflow, with its log and both sets of figures."""
    if run.failure:
        warnings.warn(f"run {run.number} failed: {run.failure}; see {run.folder / LOG_FILE}", stacklevel=1)
    else:
        note(f"  {run.verdict()}")
    tags = tags_of(run.entry) | {"outcome": run.outcome, "failure": run.failure or ""}
    name = f"run {run.number}: {run.entry.name()}" + f" ({run.outcome})" * (run.outcome != "ok")
    tracked.log(name, params_of(run.entry), metrics_of(run.entry), tags, files_in(run.folder))


def _answered(request: Request[Keys], runs: list[RealRun]) -> list[RunEntry]:
    """Return the runs' entries, unless none of them has a step time."""
    entries = [run_entry(request, real) for real in runs]
    outcomes = {entry.outcome for entry in entries}
    if outcomes == {"oom"}:
        raise NothingFitsError(f"all {len(runs)} runs ran out of memory: raise runs= to try leaner layouts")
    if "ok" not in outcomes:
        last = next(entry for entry in reversed(entries) if entry.failure)
        raise InputError(f"no run gave a step time: {last.failure}; see {last.folder / LOG_FILE}")
    return entries


@contextmanager
def _alone(study: str) -> Iterator[None]:
    """Keep a second command in this folder from starting the same runs."""
    DEFAULT_STORAGE.parent.mkdir(exist_ok=True)
    try:
        lock = FileLock(DEFAULT_STORAGE.with_name(f".tune-{study_key(study)}.lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another command is tuning search.study={study}: wait for it, or end it") from None
    with lock:
        yield
