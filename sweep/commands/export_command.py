"""``export``: a layout as another tool's input."""

import glob
import warnings

import simlib
from simlib.formats.launch.targets import target_named, targets
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.result import FORMAT_VERSION, Result
from sweep.commands.output import note_whereabouts
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.export_keys import Keys
from sweep.config.request import load_request
from sweep.report.artifacts import write_entry
from sweep.report.base import print_json
from sweep.report.launch import export_result, write_export
from sweep.report.names import job_title
from sweep.report.records import entry_of
from sweep.report.routing import HOW_TO_APPLY, MAP_FILE
from sweep.report.terminal import note
from sweep.tracking import open_run


def run(arguments: Arguments) -> None:
    request = load_request(Keys, _with_framework(arguments))
    job, name = request.job, request.keys.to or request.job.framework.name
    if request.keys.to is None and name not in targets():
        raise InputError(f"framework={name} has no launch file: set to= to one of {', '.join(targets())}")
    result = simlib.simulate(job)
    if result.status == "invalid":
        raise InputError(result.reason)
    exported = export_result(request, result, name)
    _warn(job, result, name)

    folder = run_folder(request.keys, request.inputs(), map(glob.escape, exported.files))
    if any(path.name not in exported.files for path in folder.glob("workload.*.et")) and name == "astra":
        raise InputError(f"{folder} holds the traces of more devices: choose another output_dir")
    paths = write_export(exported, result, folder)
    entry = entry_of(request, result)
    write_entry(entry, folder)
    with open_run(request.keys.tracking, f"export to {name} {job_title(job)}", {}) as tracked:
        tracked.log_entry(entry, folder)
    if request.keys.format == "json":
        record = {"format_version": FORMAT_VERSION, "to": name, "version": target_named(name).version}
        args = {"args": exported.args} if exported.args else {}
        print_json(record | {"files": [str(path) for path in paths]} | args)
    else:
        if target_named(name).framework:
            print(exported.text, end="")
        names = [path.name for path in paths if path.suffix != ".et"]
        names += [f"{len(paths) - len(names)} Chakra traces"] * (len(names) < len(paths))
        note(f"Wrote {', '.join(names)}. Predicted step: {result.step_time_s:.4g} s.")
    if folder / MAP_FILE in paths:
        note(f"No flag places experts. To apply {MAP_FILE}: {HOW_TO_APPLY}.")
    note_whereabouts(folder)


def _with_framework(arguments: Arguments) -> Arguments:
    """Make the target's framework the job's, unless something else may choose one."""
    values = arguments.values
    preset = target_named(str(values["to"])).framework if values.get("to") else None
    if preset is None or values.keys() & {"framework", "job", "experiment"}:
        return arguments
    return arguments.at({"framework": preset})


def _warn(job: Job, result: Result, name: str) -> None:
    preset, placement = target_named(name).framework, result.parallelism.placement
    if result.status == "oom":
        warnings.warn(f"this layout is predicted to run out of memory: {result.reason}", stacklevel=1)
    if preset and preset != job.framework.name:
        text = f"the prediction is that of framework={job.framework.name}; framework={preset} gives its own"
        warnings.warn(text, stacklevel=1)
    if preset and placement != "contiguous" and job.routing.loads is None:
        text = f"placement={placement} needs routing.loads=FILE for a map; the experts stay in order"
        warnings.warn(text, stacklevel=1)
