"""A simulated layout as a target's files in a run's folder."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from simlib.formats.launch.launcher import SCRIPT, Export
from simlib.formats.launch.targets import export, target_named, targets
from simlib.spec.errors import InputError
from simlib.spec.result import Result
from sweep.config.request import Request, load_job
from sweep.files import write_files
from sweep.report.routing import MAP_FILE, placement_advice, write_expert_map


def export_result(request: Request[Any], result: Result, name: str) -> Export:
    """Return the files of a valid result, checked against the rules of the target's own framework."""
    preset = target_named(name).framework
    folders = [f"--config-dir={folder}" for folder in request.arguments.config_dirs]
    native = load_job(*folders, f"framework={preset}").framework if preset else None
    exported = export(request.job.with_layout(result.parallelism), name, native)
    if SCRIPT not in exported.files or result.parallelism.placement == "contiguous":
        return exported
    first, _, rest = str(exported.files[SCRIPT]).partition("\n")
    advice = [f"# {sentence}" for sentence in placement_advice(request.job, result)]
    return replace(exported, files={**exported.files, SCRIPT: "\n".join([first, *advice, rest])})


def write_launch(request: Request[Any], result: Result, folder: Path) -> list[Path]:
    """Write the files that start a layout under the job's own trainer, or warn of why there are none."""
    if (trainer := request.job.framework.launch.trainer) not in targets():
        return []
    try:
        return write_export(export_result(request, result, str(trainer)), result, folder)
    except InputError as error:
        warnings.warn(f"no launch file: {error}", stacklevel=1)
        return []


def write_export(exported: Export, result: Result, folder: Path) -> list[Path]:
    """Write the files, and beside them a placement from recorded loads, which no flag can carry."""
    paths = write_files(exported.files, folder)
    placed = result.detail.experts() if result.detail else None
    if placed and placed.recorded and result.parallelism.placement != "contiguous":
        paths.append(folder / MAP_FILE)
        write_expert_map(placed, paths[-1])
    return paths
