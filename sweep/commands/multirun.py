"""``-m``: run a command at each point of a grid, and rank what the jobs leave in their folders."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.output import note_whereabouts, print_json, run_folder, run_params
from sweep.config.arguments import Arguments
from sweep.config.grammar import literal
from sweep.config.grid import launch, points_of
from sweep.config.keys import JobKeys
from sweep.config.request import Request, load_request
from sweep.report.artifacts import write_entry, write_ranking
from sweep.report.files import replacing
from sweep.report.page import write_report
from sweep.report.records import Entry, ranked
from sweep.report.terminal import note, print_command, print_ranking
from sweep.tracking import compare_link, open_run

K = TypeVar("K", bound=JobKeys)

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


def run_grid(schema: type[K], arguments: Arguments, work: Work[K]) -> list[Outcome]:
    """Run, track and print a grid. A point that has no answer is a row that says why."""
    requests = [load_request(schema, arguments.at(point)) for point in points_of(arguments)]
    keys = requests[0].keys
    folder = run_folder(keys)
    axes = {key: ",".join(map(literal, values)) for key, values in arguments.axes.items()}
    shared, last = run_params(requests[0]), run_params(requests[-1])
    params = {key: value for key, value in shared.items() if last.get(key) == value} | axes
    title = f"{schema.primary} over {', '.join(axes) or 'one job'}"

    with open_run(keys.tracking, title, params) as run:
        launch(schema.primary, arguments, folder, partial(_run_point, schema, arguments, work, folder))
        outcomes = [_collect(folder / str(number)) for number in range(len(requests))]
        entries = [outcome.entry for outcome in outcomes]
        for number, entry in enumerate(entries):
            run.log_child(entry, folder / str(number))
        write_ranking(entries, folder, draw=keys.draws)
        shown = [*entries, *(entry for each in outcomes for entry in each.runners_up)]
        if keys.draws:
            write_report(shown, folder, title)
        run.log_files(folder)
        link = compare_link(keys.tracking, [outcome.run_id for outcome in outcomes]) or run.compare_link()

    if keys.format == "json":
        for outcome in outcomes:
            print_json((outcome.record or outcome.entry.record()) | {"varied": outcome.entry.varied})
    else:
        print_ranking(shown, title)
        if (best := ranked(entries)[0]).result.status == "ok":
            note("To repeat the best:")
            print_command(best)
    note_whereabouts(folder, link)
    return outcomes


def _run_point(schema: type[K], arguments: Arguments, work: Work[K], grid_folder: Path, number: int) -> None:
    points = points_of(arguments)
    varied = {
        key: value if isinstance(value, str) else literal(value) for key, value in points[number].items()
    }
    note(" ".join([f"[{number + 1}/{len(points)}]", *(f"{key}={value}" for key, value in varied.items())]))
    request = load_request(schema, arguments.at(points[number]))
    folder = grid_folder / str(number)
    try:
        check_job(request.job)
        outcome = work(request, varied, folder)
    except (InputError, NothingFitsError) as error:
        layout = request.job.parallelism
        is_oom = isinstance(error, NothingFitsError)
        result = Result(status="oom" if is_oom else "invalid", reason=str(error), parallelism=layout)
        outcome = Outcome(Entry(result, request.overrides(layout), request.job_yaml(), varied))
        write_entry(outcome.entry, folder)
    with replacing(folder / _OUTCOME_FILE) as draft:
        draft.write_bytes(pickle.dumps(outcome))


def _collect(folder: Path) -> Outcome:
    """Take the outcome that this grid's job has just left."""
    outcome: Outcome = pickle.loads((folder / _OUTCOME_FILE).read_bytes())
    (folder / _OUTCOME_FILE).unlink()
    return outcome
