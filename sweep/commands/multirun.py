"""``-m``: run a command at each point of a grid, and rank what the jobs leave in their folders."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.budget_keys import BudgetKeys, budget_of
from sweep.commands.output import note_whereabouts, print_json, run_folder, run_params, study_key
from sweep.config.arguments import Arguments
from sweep.config.grammar import literal
from sweep.config.grid import launch, points_of
from sweep.config.request import Request, load_request
from sweep.files import replacing
from sweep.report.artifacts import write_entry, write_ranking
from sweep.report.page import write_report
from sweep.report.records import Entry, ranked
from sweep.report.sizing import print_sizing, write_sizing
from sweep.report.terminal import note, print_command, print_ranking
from sweep.study.settings import StudyError
from sweep.tracking import compare_link, open_run
from sweep.tracking.settings import StoreError

K = TypeVar("K", bound=BudgetKeys)
T = TypeVar("T")

_OUTCOME_FILE = ".outcome.pickle"


@dataclass(frozen=True)
class Outcome:
    """What one job of a grid hands back."""

    entry: Entry
    record: dict[str, Any] | None = None
    """Its JSON object, if that is not the entry's."""
    run_id: str | None = None
    """Its own parent run, if it has one."""
    runners_up: tuple[Entry, ...] = ()
    """Other layouts of the same job, to be shown in the table."""


Work = Callable[[Request[K], dict[str, str], Path], Outcome]
"""A command's work at one point, given the request, the swept keys' values and a folder."""
PointWork = Callable[[Arguments, dict[str, str], Path], T]
"""The same for any command, given the point's arguments."""


def run_grid(schema: type[K], arguments: Arguments, work: Work[K]) -> list[Outcome]:
    """Run, track and print a grid. A point that has no answer is a row that says why."""
    requests = [load_request(schema, arguments.at(point)) for point in points_of(arguments)]
    keys = requests[0].keys
    budgets = [budget_of(request) for request in requests]
    sweeps_clusters = any(key.partition(".")[0] in ("hardware", "devices") for key in arguments.axes)
    is_sizing = any(budget.tokens for budget in budgets) or (schema.takes_choices and sweeps_clusters)
    folder = run_folder(keys)
    title, params = describe_grid(
        schema.primary, arguments, run_params(requests[0]), run_params(requests[-1])
    )

    study = getattr(getattr(keys, "search", None), "study", None)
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
        run.log_files(folder)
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
        layout = request.job.parallelism
        is_oom = isinstance(error, NothingFitsError)
        result = Result(status="oom" if is_oom else "invalid", reason=str(error), parallelism=layout)
        outcome = Outcome(
            Entry(result, request.overrides(layout), request.job_yaml(), varied, budget_of(request))
        )
        write_entry(outcome.entry, folder)
        return outcome


def describe_grid(
    primary: str, arguments: Arguments, first: Mapping[str, object], last: Mapping[str, object]
) -> tuple[str, dict[str, object]]:
    """Return a grid's title, and as its parameters the axes and what its first and last points share."""
    axes = {key: ",".join(map(literal, values)) for key, values in arguments.axes.items()}
    params = {key: value for key, value in first.items() if last.get(key) == value} | axes
    return f"{primary} over {', '.join(axes) or 'one job'}", params


def run_points(primary: str, arguments: Arguments, folder: Path, work: PointWork[T]) -> list[T]:
    """Have Hydra's launcher do the work at each point, in the folders 0, 1, …, and return the outcomes."""
    launch(primary, arguments, folder, partial(_run_point, arguments, work, folder))
    files = [folder / str(number) / _OUTCOME_FILE for number in range(len(points_of(arguments)))]
    outcomes = [pickle.loads(file.read_bytes()) for file in files]
    for file in files:
        file.unlink()
    return outcomes


def _run_point(arguments: Arguments, work: PointWork[T], grid_folder: Path, number: int) -> None:
    points = points_of(arguments)
    varied = {
        key: value if isinstance(value, str) else literal(value) for key, value in points[number].items()
    }
    note(" ".join([f"[{number + 1}/{len(points)}]", *(f"{key}={value}" for key, value in varied.items())]))
    folder = grid_folder / str(number)
    outcome = work(arguments.at(points[number]), varied, folder)
    with replacing(folder / _OUTCOME_FILE) as draft:
        draft.write_bytes(pickle.dumps(outcome))
