"""``simulate``: one layout, or a grid of them."""

from dataclasses import replace
from pathlib import Path

import simlib
from simlib.spec.errors import InputError
from sweep.commands.job_grid import Outcome, run_grid
from sweep.commands.output import note_whereabouts, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.simulate_keys import Keys
from sweep.config.request import Request, load_request
from sweep.report.artifacts import write_entry, write_step
from sweep.report.base import print_json
from sweep.report.layouts import print_entry
from sweep.report.names import job_title
from sweep.report.records import Entry, entry_of
from sweep.report.routing import note_experts
from sweep.tracking import open_run
from sweep.tracking.columns import name_of


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        run_grid(Keys, arguments, _grid_point)
        return
    request = load_request(Keys, arguments)
    keys, entry = request.keys, entry_of(request, simlib.simulate(request.job))
    if entry.result.status == "invalid":
        raise InputError(entry.result.reason)

    folder = run_folder(keys)
    entry = _kept(request, entry, folder)
    if keys.draws:
        write_step(entry, folder)
    with open_run(keys.tracking, f"{name_of(entry)} {job_title(request.job)}", {}) as tracked:
        tracked.log_entry(entry, folder)
    if keys.format == "json":
        print_json(entry.record())
    else:
        print_entry(entry, f"{job_title(request.job)},")
        note_experts(request.job, entry.result)
    note_whereabouts(folder)


def _grid_point(request: Request[Keys], varied: dict[str, str], folder: Path) -> Outcome:
    return Outcome(_kept(request, entry_of(request, simlib.simulate(request.job), varied), folder))


def _kept(request: Request[Keys], entry: Entry, folder: Path) -> Entry:
    """Write the entry's files, with the step time of ``backend.binary`` if there is one."""
    if request.job.backend.binary:
        from sweep.astra_binary import timed_by_binary  # it imports protobuf

        entry = replace(entry, result=timed_by_binary(request.job, entry.result, folder))
    write_entry(entry, folder, request.keys.draws)
    return entry
