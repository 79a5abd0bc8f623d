"""Fit a hardware or framework file to your own cluster, and show the error before and after.

logs= are the output of nccl-tests or the HCCL test, or a training run's log, as for replay.
op=, ranks= and nodes= say what a log does not.
table= holds runs, GEMMs, attention or collectives, as for validate. on_device=true times kernels here,
with torch. They may be combined. data=FOLDER instead refits the shipped presets.

Examples:
    shardsweep calibrate 'logs=[examples/calibrate/all_reduce.log]' name=our_cluster
    shardsweep calibrate table=examples/calibrate/runs.csv name=our_stack output_dir=my_conf
    shardsweep calibrate on_device=true name=this_device
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.hardware import Rate
from simlib.spec.job import MAX_DEVICES
from simlib.spec.operations import CollectiveKind
from sweep.accuracy.base_jobs import PresetKeys, without_presets
from sweep.commands.output import note_whereabouts, print_json
from sweep.config.arguments import Arguments
from sweep.config.layers import load_keys
from sweep.tracking import open_run

DeviceCount = Annotated[int, Ge(1), Le(MAX_DEVICES)]


@dataclass(frozen=True, kw_only=True)
class RefitKeys:
    """Which rows the shipped constants are fitted to. conf/calibrate.yaml explains each."""

    skip: tuple[str, ...]
    large_only: tuple[str, ...]
    networks_gbit: dict[str, Rate]


@dataclass(frozen=True, kw_only=True)
class Keys(PresetKeys):
    primary = "calibrate"

    table: Path | None = None
    logs: str | None = None
    op: CollectiveKind | None = None
    ranks: DeviceCount | None = None
    nodes: DeviceCount | None = None
    running_totals: bool = False
    on_device: bool = False
    device: Literal["cuda", "npu", "cpu"] | None = None
    name: str = "calibrated"
    data: Path | None = None
    refit: RefitKeys


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("calibrate has no grid: leave out -m")
    keys = load_keys(Keys, without_presets(arguments))
    if not (keys.table or keys.logs or keys.on_device or keys.data):
        raise InputError("there is nothing to fit: give table=FILE, logs=[FILE,..] or on_device=true")
    if keys.data:
        from sweep.commands.calibrate_shipped import refit_shipped
    else:
        from sweep.commands.calibrate_cluster import calibrate_cluster

    report = refit_shipped(keys, arguments) if keys.data else calibrate_cluster(keys, arguments)
    report.write()
    settings = {key: value for key, value in arguments.values.items() if not key.startswith("tracking")}
    with open_run(keys.tracking, f"calibrate {keys.name}", settings) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(report.files)
    if keys.format == "json":
        print_json(report.record())
    else:
        report.print()
    note_whereabouts(report.folder)
