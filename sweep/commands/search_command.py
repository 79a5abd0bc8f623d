"""``search``: the best layout of one job, or of each job of a grid."""

import shutil
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.job_grid import Outcome, run_grid
from sweep.commands.output import job_params, note_whereabouts, study_key
from sweep.commands.run_folder import launch_folder
from sweep.config.arguments import Arguments
from sweep.config.keys import RESULT_FILE
from sweep.config.keys.search_keys import Keys, SearchSettings
from sweep.config.request import BATCH, Request, load_request
from sweep.files import write_json, write_text
from sweep.report.artifacts import write_entry
from sweep.report.base import print_json
from sweep.report.names import job_title
from sweep.report.records import chosen_entry, prefixed
from sweep.report.search import Searched, SearchReport
from sweep.report.terminal import note, progress
from sweep.study.driver import search
from sweep.tracking import Run, open_run
from sweep.tracking.run import files_in

SHOWN_IN_A_GRID = 3


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        _require_an_answer(run_grid(Keys, arguments, _grid_point))
        return
    request = load_request(Keys, arguments)
    check_job(request.job)
    folder = launch_folder([request])

    def show(report: SearchReport) -> None:
        if request.keys.format == "json":
            print_json(report.record())
        else:
            report.print(folder)

    _, tracked = _search(request, folder, show)
    note_whereabouts(folder, tracked.link)


def _search(
    request: Request[Keys], folder: Path, show: Callable[[SearchReport], None] = lambda _: None
) -> tuple[SearchReport, Run]:
    """Search under a parent run. Leave each trial and then the ranking in the folder, and draw last."""
    screened = _screen_batches(request)
    request, varied = (screened[0].request, screened[0].varied) if screened else (request, {})
    keys, job = request.keys, request.job
    title, study = job_title(job), keys.search.study
    if study:  # another job is refused before it touches the study's files or its run
        from sweep.study.storage import failed_trials, open_study  # Optuna is slow to import

        open_study(job, keys.search)
        study = study_key(study, job.train, title)
    elif (folder / "trials").exists():
        raise InputError(f"{folder} holds another search's trials: choose another output_dir")
    write_text(folder / "job.yaml", request.job_yaml())
    params = job_params(request) | prefixed("search", asdict(keys.search))
    with open_run(keys.tracking, f"search {title}", params, study) as tracked:

        def keep_trial(number: int, result: Result) -> None:
            entry, trial_folder = (
                replace(chosen_entry(request, result), varied=varied),
                folder / "trials" / f"{number:03}",
            )
            write_entry(entry, trial_folder)
            tracked.log_child(entry, trial_folder)

        with progress() as advance:
            found = search(job, keys.search, on_trial=keep_trial, on_progress=advance)
        for number in (
            failed_trials(job, keys.search) if study else ()
        ):  # another trial has taken its layout up
            shutil.rmtree(folder / "trials" / f"{number:03}", ignore_errors=True)
        report = SearchReport([Searched(request, found, varied), *screened[1:]])
        report.write(folder)
        if job.backend.binary:  # only now, so that its failure loses nothing of the search
            _time_by_binary(report, folder)
        show(report)
        for rank, entry in enumerate(report.answer.entries, 1):
            if entry.result not in found.history:
                write_entry(entry, folder / "top" / f"{rank:02}")
                tracked.log_child(entry, folder / "top" / f"{rank:02}")
        if keys.draws:
            report.draw(folder)
        figures = report.top[0].figures() | {"binary_step_time_s": report.binary_step_time_s}
        tracked.log_answer(
            report.answer, prefixed("best", figures) | {"screened": found.screened}, files_in(folder)
        )
    return report, tracked


def _screen_batches(request: Request[Keys]) -> list[Searched]:
    """Search each batch of a list exactly, with no trials. Return them by their recommendation's speed."""
    settings = SearchSettings(sampler="exhaustive", headroom_gib=request.keys.search.headroom_gib)
    searches, failures = [], []
    for batch in request.batches:
        own = request.with_keys({BATCH: batch})
        try:
            searches.append(Searched(own, search(own.job, settings), {BATCH: str(batch)}))
        except (InputError, NothingFitsError) as error:
            failures.append((batch, error))
    if failures and not searches:
        raise next((error for _, error in failures if isinstance(error, NothingFitsError)), failures[0][1])
    for batch, failure in failures:
        warnings.warn(f"{BATCH}={batch} is left out: {str(failure).splitlines()[0]}", stacklevel=1)
    return sorted(searches, key=lambda each: -(getattr(each.found.recommended, "tokens_per_s", 0) or 0))


def _time_by_binary(report: SearchReport, folder: Path) -> None:
    from sweep.astra_binary import timed_by_binary  # it imports protobuf

    request, found, _ = report.searches[0]
    report.binary_step_time_s = timed_by_binary(request.job, found.best, folder).step_time_s
    write_json(folder / RESULT_FILE, report.record())
    note(f"backend.binary gives the best layout {report.binary_step_time_s:.4g} s a step.")


def _grid_point(request: Request[Keys], varied: dict[str, str], folder: Path) -> Outcome:
    if study := request.keys.search.study:  # each job of a grid has its own
        request = request.with_keys({"search.study": " ".join([study, *varied.values()])})
    report, tracked = _search(request, folder)
    best, *others = (
        replace(entry, varied=varied | entry.varied) for entry in report.entries(SHOWN_IN_A_GRID)
    )
    return Outcome(best, report.record(), tracked.id, tuple(others))


def _require_an_answer(outcomes: list[Outcome]) -> None:
    statuses = {outcome.entry.result.status for outcome in outcomes}
    if "ok" not in statuses:
        failure = NothingFitsError if "oom" in statuses else InputError
        raise failure(f"no job of the grid has a layout; the last: {outcomes[-1].entry.result.reason}")
