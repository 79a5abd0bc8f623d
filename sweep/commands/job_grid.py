"""A grid of training jobs, for ``simulate`` and ``search``: run, ranked, tracked and printed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, Literal, TypeVar

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.multirun import describe_grid, run_points
from sweep.commands.output import job_params, note_whereabouts, study_key
from sweep.commands.run_folder import launch_folder
from sweep.config.arguments import Arguments, parse
from sweep.config.grid import points_of
from sweep.config.keys import JobKeys, search_keys
from sweep.config.request import Request, load_request
from sweep.report.answer import Answer, answer_of
from sweep.report.artifacts import RECOMMENDED, next_command, write_entry, write_ranking
from sweep.report.base import Record, print_json
from sweep.report.launch import write_launch
from sweep.report.layouts import print_ranking
from sweep.report.page import write_report
from sweep.report.records import Entry, entry_of
from sweep.report.sizing import draw_sizing, print_sizing, write_sizing
from sweep.report.summary import print_recommendation
from sweep.report.terminal import note, progress, say
from sweep.study.outcome import StudyError
from sweep.tracking import open_run
from sweep.tracking.run import StoreError, files_in

K = TypeVar("K", bound=JobKeys)


@dataclass(frozen=True)
class Outcome:
    """What one job of a grid hands back."""

    entry: Entry
    record: Record | None = None
    """Its JSON object, if that is not the entry's."""
    run_id: str | None = None
    """Its own parent run, if it has one."""
    runners_up: tuple[Entry, ...] = ()
    """Other layouts of the same job, to be shown in the table."""


Work = Callable[[Request[K], dict[str, str], Path], Outcome]
"""A command's work at one point, given the request, the swept keys' values and a folder."""


def run_grid(schema: type[K], arguments: Arguments, work: Work[K]) -> list[Outcome]:
    """Run, print and track a grid. A point that has no answer is a row that says why."""
    points, requests = points_of(arguments), _Requests(schema)
    note(f"Checking the grid's {f'{len(points):,} points' if len(points) > 1 else 'one point'}.")
    loaded = []
    with progress() as advance:
        for number, point in enumerate(points):
            advance("checking", number, len(points))
            loaded.append(requests.at(arguments.at(point)))
    first, last, keys = loaded[0], loaded[-1], loaded[0].keys
    folder = launch_folder(loaded, is_grid=True)
    study = keys.search.study if isinstance(keys, search_keys.Keys) else None
    if not study and any(folder.glob("[0-9]*/trials")):
        raise InputError(f"{folder} holds another search's trials: choose another output_dir")
    title, params = describe_grid(schema.primary, arguments, job_params(first), job_params(last))
    is_quick = not schema.takes_choices and first.job.backend.name == "analytical"
    outcomes = run_points(schema.primary, arguments, folder, partial(_lay_out, requests, work), is_quick)

    entries = [outcome.entry for outcome in outcomes]
    answer = answer_of(title, [entry for each in outcomes for entry in (each.entry, *each.runners_up)])
    launch_files = _write_recommended(answer, folder)
    write_ranking(answer, folder)
    sweeps_clusters = any(key.partition(".")[0] in ("hardware", "devices") for key in arguments.axes)
    is_sizing = any(entry.run_figures() for entry in entries) or (schema.takes_choices and sweeps_clusters)
    if is_sizing:
        write_sizing(answer.jobs if schema.takes_choices else entries, folder)
    compares_jobs = is_sizing and len(answer.jobs) > 1
    if keys.format == "json":
        for outcome in outcomes:
            print_json((outcome.record or outcome.entry.record()) | {"varied": outcome.entry.varied})
    else:
        print_recommendation(answer, next_command(folder, launch_files))
        print_ranking(answer)
        if compares_jobs:
            say("")
            print_sizing(answer.jobs)

    if keys.draws:
        overview = draw_sizing(answer.jobs, answer.recommended, folder) if compares_jobs else None
        write_report(answer, folder, launch_files, overview=overview)
    with open_run(keys.tracking, title, params, study and study_key(study, arguments.axes), True) as run:
        with progress() as advance:
            for number, entry in enumerate(entries):
                advance("tracking", number, len(entries))
                run.log_child(entry, folder / str(number))
        run.log_answer(answer, {}, files_in(folder), [each.run_id for each in outcomes if each.run_id])
    note_whereabouts(folder, run.link)
    return outcomes


class _Requests(Generic[K]):
    """Loads each point once. A launcher's other processes get none of what was loaded, and load their own."""

    def __init__(self, schema: type[K]) -> None:
        self._schema = schema
        self._loaded: dict[str, Request[K]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return _Requests, (self._schema,)

    def at(self, arguments: Arguments) -> Request[K]:
        if (key := repr(arguments.values)) not in self._loaded:
            self._loaded[key] = load_request(self._schema, arguments)
        return self._loaded[key]


def _write_recommended(answer: Answer, folder: Path) -> list[Path]:
    """Write the recommended layout's folder, and return the files that launch it."""
    if (entry := answer.recommended) is None:
        return []
    write_entry(entry, folder / RECOMMENDED)
    request = load_request(JobKeys, parse(JobKeys, entry.overrides))
    return write_launch(request, entry.result, folder)


def _lay_out(
    requests: _Requests[K], work: Work[K], arguments: Arguments, varied: dict[str, str], folder: Path
) -> Outcome:
    request = requests.at(arguments)
    try:
        check_job(request.job)
        return work(request, varied, folder)
    except (StudyError, StoreError):
        raise
    except (InputError, NothingFitsError) as error:
        status: Literal["oom", "invalid"] = "oom" if isinstance(error, NothingFitsError) else "invalid"
        result = Result(status=status, reason=str(error), parallelism=request.job.parallelism)
        write_entry(entry := entry_of(request, result, varied), folder)
        return Outcome(entry)
