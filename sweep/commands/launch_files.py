"""A simulated layout as a target's files in a run's folder."""

from collections.abc import Mapping
from pathlib import Path

from simlib.formats.launch.launcher import Export
from simlib.formats.launch.targets import export, target_named
from simlib.spec.job import Job
from simlib.spec.result import Result
from sweep.config.request import load_job
from sweep.files import replacing
from sweep.report.routing import MAP_FILE, write_expert_map


def export_result(job: Job, result: Result, name: str) -> Export:
    """Return the files of a valid result, checked against the rules of the target's own framework."""
    preset = target_named(name).framework
    native = load_job(f"framework={preset}").framework if preset else None
    return export(job.with_layout(result.parallelism), name, native)


def write_files(files: Mapping[str, str | bytes], folder: Path) -> list[Path]:
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


def write_export(exported: Export, result: Result, folder: Path) -> list[Path]:
    """Write the files, and beside them a placement from recorded loads, which no flag can carry."""
    paths = write_files(exported.files, folder)
    placed = result.detail.experts() if result.detail else None
    if placed and placed.recorded and result.parallelism.placement != "contiguous":
        paths.append(folder / MAP_FILE)
        write_expert_map(placed, paths[-1])
    return paths
