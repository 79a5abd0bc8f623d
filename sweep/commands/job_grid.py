"""A grid of training jobs, for ``simulate`` and ``search``: run, ranked, tracked and printed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.multirun import describe_grid, run_points
from sweep.commands.output import job_params, note_whereabouts, run_folder, study_key
from sweep.config.arguments import Arguments
from sweep.config.grid import points_of
from sweep.config.keys import JobKeys, search_keys
from sweep.config.request import Request, load_request
from sweep.report.artifacts import write_entry, write_ranking
from sweep.report.base import Record, print_json
from sweep.report.layouts import print_command, print_ranking
from sweep.report.page import write_report
from sweep.report.records import Entry, entry_of, ranked
from sweep.report.sizing import print_sizing, write_sizing
from sweep.report.terminal import note
from sweep.study.outcome import StudyError
from sweep.tracking import compare_link, open_run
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
    """Run, track and print a grid. A point that has no answer is a row that says why."""
    requests = [load_request(schema, arguments.at(point)) for point in points_of(arguments)]
    keys = requests[0].keys
    sweeps_clusters = any(key.partition(".")[0] in ("hardware", "devices") for key in arguments.axes)
    is_sizing = any(each.budget.tokens for each in requests) or (schema.takes_choices and sweeps_clusters)
    folder = run_folder(keys, is_grid=True)
    study = keys.search.study if isinstance(keys, search_keys.Keys) else None
    if not study and any(folder.glob("[0-9]*/trials")):
        raise InputError(f"{folder} holds another search's trials: choose another output_dir")
    title, params = describe_grid(
        schema.primary, arguments, job_params(requests[0]), job_params(requests[-1])
    )

    with open_run(keys.tracking, title, params, study and study_key(study, arguments.axes)) as run:
        outcomes = run_points(schema.primary, arguments, folder, partial(_lay_out, schema, work))
        entries = [outcome.entry for outcome in outcomes]
        for number, entry in enumerate(entries):
            run.log_child(entry, folder / str(number))
        write_ranking(entries, folder, draw=keys.draws)
        overview = write_sizing(entries, folder, keys.draws) if is_sizing else None
        shown = [*entries, *(entry for each in outcomes for entry in each.runners_up)]
        if keys.draws:
            write_report(shown, folder, title, overview=overview)
        run.log(files=files_in(folder))
        link = compare_link(keys.tracking, [outcome.run_id for outcome in outcomes]) or run.compare_link()

    if keys.format == "json":
        for outcome in outcomes:
            print_json((outcome.record or outcome.entry.record()) | {"varied": outcome.entry.varied})
    else:
        print_ranking(shown, title)
        if is_sizing:
            print_sizing(entries)
        if (best := ranked(entries)[0]).result.status == "ok":
            note("To repeat the best:")
            print_command(best)
    note_whereabouts(folder, link)
    return outcomes


def _lay_out(
    schema: type[K], work: Work[K], arguments: Arguments, varied: dict[str, str], folder: Path
) -> Outcome:
    request = load_request(schema, arguments)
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
