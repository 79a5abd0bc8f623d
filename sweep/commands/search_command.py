"""``search``: the best layout of one job, or of each job of a grid."""

from dataclasses import asdict, replace
from pathlib import Path

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.astra_binary import timed_by_binary
from sweep.commands.job_grid import Outcome, run_grid
from sweep.commands.output import job_params, note_whereabouts, run_folder, study_key
from sweep.config.arguments import Arguments
from sweep.config.keys import RESULT_FILE
from sweep.config.keys.search_keys import Keys
from sweep.config.request import Request, load_request
from sweep.files import write_json, write_text
from sweep.report.artifacts import write_entry
from sweep.report.base import print_json
from sweep.report.records import chosen_entry, job_title, prefixed
from sweep.report.search import SearchReport
from sweep.report.terminal import progress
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
    folder = run_folder(request.keys)
    report, tracked = _search(request, folder)
    if request.keys.format == "json":
        print_json(report.record)
    else:
        report.print()
    note_whereabouts(folder, tracked.compare_link())


def _search(request: Request[Keys], folder: Path) -> tuple[SearchReport, Run]:
    """Search under a parent run, leaving each trial and then the ranking in the folder."""
    keys, job = request.keys, request.job
    title, study = job_title(job), keys.search.study
    if study:  # another job is refused before it touches the study's files or its run
        from sweep.study.storage import open_study  # Optuna is slow to import

        open_study(job, keys.search)
        study = study_key(study, job.train, title)
    elif (folder / "trials").exists():
        raise InputError(f"{folder} holds another search's trials: choose another output_dir")
    write_text(folder / "job.yaml", request.job_yaml())
    params = job_params(request) | prefixed("search", asdict(keys.search))
    with open_run(keys.tracking, f"search {title}", params, study) as tracked:

        def keep_trial(number: int, result: Result) -> None:
            entry, trial_folder = chosen_entry(request, result), folder / "trials" / f"{number:03}"
            write_entry(entry, trial_folder, keys.draws)
            tracked.log_child(entry, trial_folder)

        with progress() as show:
            found = search(job, keys.search, on_trial=keep_trial, on_progress=show)
        report = SearchReport(request, found)
        report.write(folder)
        figures = chosen_entry(request, found.best).figures()
        if job.backend.binary:  # last, so that its failure loses nothing of the search
            timed = {"binary_step_time_s": timed_by_binary(job, found.best, folder).step_time_s}
            report.record.update(timed)
            figures |= timed
            write_json(folder / RESULT_FILE, report.record)
        tracked.log(metrics=prefixed("best", figures) | {"screened": found.screened}, files=files_in(folder))
    return report, tracked


def _grid_point(request: Request[Keys], varied: dict[str, str], folder: Path) -> Outcome:
    if study := request.keys.search.study:  # each job of a grid has its own
        settings = replace(request.keys.search, study=" ".join([study, *varied.values()]))
        request = replace(request, keys=replace(request.keys, search=settings))
    report, tracked = _search(request, folder)
    best, *others = (replace(entry, varied=varied) for entry in report.entries(SHOWN_IN_A_GRID))
    return Outcome(best, report.record, tracked.id, tuple(others))


def _require_an_answer(outcomes: list[Outcome]) -> None:
    statuses = {outcome.entry.result.status for outcome in outcomes}
    if "ok" not in statuses:
        failure = NothingFitsError if "oom" in statuses else InputError
        raise failure(f"no job of the grid has a layout; the last: {outcomes[-1].entry.result.reason}")
