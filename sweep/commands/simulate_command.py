"""Predict the step time and memory of one layout. With -m, rank a grid of them.

Examples:
    shardsweep simulate model=llama3_8b devices=16 parallelism.tp=4 parallelism.pp=2 parallelism.zero=1
    shardsweep simulate -m devices=16 parallelism.tp=4,8 parallelism.pp=1,2 hardware=a100,h100
"""

from dataclasses import replace
from pathlib import Path

import simlib
from simlib.spec.errors import InputError
from simlib.spec.rules import check_job
from sweep.commands.budget_keys import BudgetKeys, budget_of
from sweep.commands.multirun import Outcome, run_grid
from sweep.commands.output import job_title, note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.request import Request, load_request
from sweep.report.artifacts import write_entry, write_step
from sweep.report.records import Entry
from sweep.report.routing import note_experts
from sweep.report.sizing import print_run
from sweep.report.terminal import print_entry
from sweep.tracking import open_run

Keys = BudgetKeys


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        run_grid(Keys, arguments, _grid_point)
        return
    request = load_request(Keys, arguments)
    check_job(request.job)
    entry = _simulate(request, {})
    if entry.result.status == "invalid":
        raise InputError(entry.result.reason)

    folder = run_folder(request.keys)
    entry = _by_binary(request, entry, folder)
    write_entry(entry, folder, request.keys.draws)
    if request.keys.draws:
        write_step(entry, folder)
    with open_run(request.keys.tracking, f"{entry.name()} {job_title(request.job)}", {}) as tracked:
        tracked.log_entry(entry, folder)
    if request.keys.format == "json":
        print_json(entry.record())
    else:
        print_entry(entry)
        print_run(entry)
        note_experts(entry, request.job)
    note_whereabouts(folder)


def _grid_point(request: Request[Keys], varied: dict[str, str], folder: Path) -> Outcome:
    entry = _by_binary(request, _simulate(request, varied), folder)
    write_entry(entry, folder, request.keys.draws)
    return Outcome(entry)


def _by_binary(request: Request[Keys], entry: Entry, folder: Path) -> Entry:
    if not request.job.backend.binary:
        return entry
    from sweep.commands.astra_binary import timed_by_binary  # it imports the simulator and protobuf

    return replace(entry, result=timed_by_binary(request.job, entry.result, folder))


def _simulate(request: Request[Keys], varied: dict[str, str]) -> Entry:
    result = simlib.simulate(request.job)
    return Entry(
        result, request.overrides(result.parallelism), request.job_yaml(), varied, budget_of(request)
    )
