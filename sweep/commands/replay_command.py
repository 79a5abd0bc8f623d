"""Time a recorded trace or workload on a cluster. The file's format is told from its content.

docs/replay.md lists the formats, and says what each figure means.

Examples:
    shardsweep replay trace=examples/replay/mlp.txt devices=16 hardware=h100
    shardsweep replay trace=examples/replay/mlp.txt devices=8 passes=3 backend=astra backend.congestion=true
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Le

from simlib.formats.trace import Target
from simlib.formats.traces import format_of
from simlib.graph.runner import run_graph
from simlib.network import backend_for, dimensions_of
from simlib.spec.errors import InputError
from simlib.spec.fields import Count
from simlib.spec.hardware import Hardware
from simlib.spec.job import MAX_DEVICES
from sweep.commands.astra_binary import replayed_by_binary
from sweep.commands.output import note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.backends import BackendKeys
from sweep.config.job_file import sha256_of
from sweep.config.keys import CommandKeys
from sweep.config.layers import load_keys
from sweep.report.replay import FILE_NAMES, ReplayReport
from sweep.tracking import open_run


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "replay"

    trace: Path
    devices: Annotated[int, Ge(1), Le(MAX_DEVICES)] | None
    passes: Count
    groups: Path | None
    hardware: Hardware
    backend: BackendKeys


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("replay has no grid: leave out -m")
    keys = load_keys(Keys, arguments)
    if keys.output_dir and keys.trace.resolve() in [
        (keys.output_dir / name).resolve() for name in FILE_NAMES
    ]:
        raise InputError(f"output_dir={keys.output_dir} would overwrite the trace: choose another")
    folder_of_run = cache(partial(run_folder, keys))  # made only once there is something to put in it
    report = _replay(keys, folder_of_run)
    folder = folder_of_run()
    files = report.write(folder)
    given = {
        key: value for key, value in arguments.values.items() if key.startswith(("hardware.", "backend."))
    }
    with open_run(keys.tracking, report.title, report.settings | given) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(files)
    if keys.format == "json":
        print_json(report.record)
    else:
        report.print()
    note_whereabouts(folder)


def _replay(keys: Keys, folder: Callable[[], Path]) -> ReplayReport:
    spec, trace_format = keys.backend.load(), format_of(keys.trace)
    target = Target(
        devices=keys.devices or (prod(each.size for each in spec.network) if spec.network else None),
        passes=keys.passes,
        groups=keys.groups,
        backend=spec,
        dimensions=partial(dimensions_of, spec, keys.hardware),
    )
    trace = trace_format.read(keys.trace, target)
    if spec.binary:
        times = replayed_by_binary(trace, spec, keys.hardware, folder())
    else:
        times = run_graph(trace.graph, backend_for(spec, keys.hardware, trace.graph.devices))
    settings = {
        "trace": str(keys.trace),
        "trace_format": trace_format.name,
        "devices": trace.graph.devices,
        "passes": keys.passes,
        "hardware": keys.hardware.name,
        "backend": spec.name,
    }
    sha256 = {str(path): sha256_of(path) for path in (*trace.files, *keys.backend.files)}
    return ReplayReport(times, settings, trace.notes, sha256)
