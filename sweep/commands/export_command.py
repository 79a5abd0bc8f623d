"""Write a layout as another tool's input. What the target cannot express is refused, with the reason.

Examples:
    shardsweep export to=megatron model=llama3_70b devices=64 parallelism.tp=8 parallelism.pp=4
    shardsweep export to=torchtitan model=llama3_8b devices=16 parallelism=fsdp
    shardsweep export to=astra devices=16 parallelism.tp=8 parallelism.pp=2 train.global_batch=16
    shardsweep export job=outputs/RUN/best
"""

import warnings
from dataclasses import dataclass

import simlib
from simlib.formats.launch.targets import TARGETS, target_named
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.result import Result
from sweep.commands.launch_files import export_result, write_export
from sweep.commands.output import job_title, note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys import JobKeys
from sweep.config.request import load_request
from sweep.report.artifacts import write_entry
from sweep.report.records import FORMAT_VERSION, Entry
from sweep.report.routing import HOW_TO_APPLY, MAP_FILE
from sweep.report.terminal import note
from sweep.tracking import open_run


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    primary = "export"

    to: str | None


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("export takes one layout: drop -m")
    request = load_request(Keys, _with_framework(arguments))
    job, name = request.job, request.keys.to or request.job.framework.name
    if request.keys.to is None and name not in TARGETS:
        raise InputError(f"framework={name} has no launch file: set to= to one of {', '.join(TARGETS)}")
    result = simlib.simulate(job)
    if result.status == "invalid":
        raise InputError(result.reason)
    exported = export_result(job, result, name)
    _warn(job, result, name)

    folder = run_folder(request.keys)
    source = request.keys.job
    if source and source.resolve() in [(folder / file).resolve() for file in exported.files]:
        raise InputError(f"output_dir={folder} would overwrite the job= file: choose another folder")
    if any(path.name not in exported.files for path in folder.glob("workload.*.et")) and name == "astra":
        raise InputError(f"{folder} holds the traces of more devices: choose another output_dir")
    paths = write_export(exported, result, folder)
    entry = Entry(result, request.overrides(result.parallelism), request.job_yaml())
    write_entry(entry, folder)
    with open_run(request.keys.tracking, f"export to {name} {job_title(job)}", {}) as tracked:
        tracked.log_entry(entry, folder)
    if request.keys.format == "json":
        record = {"format_version": FORMAT_VERSION, "to": name, "version": TARGETS[name].version}
        args = {"args": exported.args} if exported.args else {}
        print_json(record | {"files": [str(path) for path in paths]} | args)
    else:
        if TARGETS[name].framework:
            print(*exported.files.values(), sep="\n", end="")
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
    return arguments.at({"framework": preset}) if not arguments.axes else arguments


def _warn(job: Job, result: Result, name: str) -> None:
    preset, placement = TARGETS[name].framework, result.parallelism.placement
    if result.status == "oom":
        warnings.warn(f"this layout is predicted to run out of memory: {result.reason}", stacklevel=1)
    if preset and preset != job.framework.name:
        text = f"the prediction is that of framework={job.framework.name}; framework={preset} gives its own"
        warnings.warn(text, stacklevel=1)
    if preset and placement != "contiguous" and job.routing.loads is None:
        text = f"placement={placement} needs routing.loads=FILE for a map; the experts stay in order"
        warnings.warn(text, stacklevel=1)
