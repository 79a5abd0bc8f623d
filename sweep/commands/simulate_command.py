"""``simulate``: one layout, or a grid of them."""

from dataclasses import replace
from pathlib import Path

import simlib
from simlib import InputError, Job, Result
from simlib.spec import compiling
from sweep.commands.output import note_whereabouts
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.simulate_keys import Keys
from sweep.config.request import Request, load_request
from sweep.report.artifacts import write_entry, write_step
from sweep.report.base import print_json
from sweep.report.layouts import print_entry
from sweep.report.names import job_title
from sweep.report.records import Entry, entry_of
from sweep.report.routing import note_experts, write_placement
from sweep.tracking import open_run
from sweep.tracking.columns import name_of

SMALL_PASSES = 2048
SMALL_LAYERS = 256


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        from sweep.commands.job_grid import Outcome, run_grid  # one layout does without its imports

        run_grid(Keys, arguments, lambda request, varied, folder: Outcome(_kept(request, varied, folder)))
        return
    request = load_request(Keys, arguments)
    if arguments.is_whole_process and _is_small(request.job):
        compiling.interpret()
    keys, result = request.keys, simlib.simulate(request.job)
    if result.status == "invalid":
        raise InputError(result.reason)

    folder = run_folder(keys, request.inputs())
    entry = _kept(request, {}, folder, result)
    if keys.format == "json":
        print_json(entry.record())
    else:
        print_entry(entry, f"{job_title(request.job)},")
        note_experts(request.job, entry.result)
    if keys.draws:
        write_step(entry, folder)
        if result.detail and (placed := result.detail.experts()):
            write_placement(placed, folder, draw=True)
    with open_run(
        keys.tracking, f"{name_of(entry)} {job_title(request.job)}", {}, is_answered=True
    ) as tracked:
        tracked.log_entry(entry, folder)
    note_whereabouts(folder)


def _is_small(job: Job) -> bool:
    """Say whether plain Python simulates a layout in less time than it takes to load the compiled loops."""
    layout = job.parallelism
    passes = job.train.global_batch * layout.pp * layout.vpp / max(1, job.dp * layout.micro_batch)
    is_plain = job.model.kind == "transformer" and layout.placement == "contiguous"
    return is_plain and job.model.layers <= SMALL_LAYERS and (layout.pp == 1 or passes <= SMALL_PASSES)


def _kept(
    request: Request[Keys], varied: dict[str, str], folder: Path, result: Result | None = None
) -> Entry:
    """Write the files of a request's layout, with the step time of ``backend.binary`` if there is one."""
    entry = entry_of(request, result or simlib.simulate(request.job), varied)
    if request.job.backend.binary:
        from sweep.astra_binary import timed_by_binary  # it imports protobuf

        entry = replace(entry, result=timed_by_binary(request.job, entry.result, folder))
    write_entry(entry, folder)
    return entry
