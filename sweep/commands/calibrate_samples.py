"""What ``calibrate`` fits to: the rows of a table, the calls in logs, and kernels timed on the spot."""

import re
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from simlib.formats.measured.nccl import read_log
from simlib.formats.traces import nccl_debug
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph.log import CommLog
from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.calls import log_samples, run_log_samples
from sweep.accuracy.logged_runs import is_logged_run, logged_run
from sweep.accuracy.measurements import COMPLETE, Sample, read_measurements
from sweep.config.arguments import Arguments
from sweep.config.keys.calibrate_keys import Keys
from sweep.config.presets import preset_files
from sweep.files import write_csv
from sweep.report.terminal import note

ANY_DEVICE = "a100"
"""Where a device that no preset describes starts from."""


def read_files(keys: Keys, arguments: Arguments) -> tuple[list[Sample], list[str], list[str]]:
    """Return the samples of the table and the logs, a few words on each file, and each sample's file."""
    presets, samples, origins, files = Presets(arguments), [], [], []
    if keys.table:
        table = read_measurements(keys.table, presets)
        for row in table.bad_rows:
            warnings.warn(f"left out: {row.message}", stacklevel=1)
        if guessed := [str(s.line) for s in table.samples if not s.complete]:
            lacks = f"an empty one of {', '.join(COMPLETE)} is guessed, and a wrong guess bends the fit"
            warnings.warn(f"{keys.table}, line {', '.join(guessed[:10])}: {lacks}", stacklevel=1)
        samples += table.samples
        files += [str(keys.table)] * len(table.samples)
        origins.append(f"{len(table.samples)} rows of {table.kind} in {keys.table.name}")
    for path in keys.logs:
        run_log = _run_log(path, keys)
        if not run_log and is_logged_run(path):
            samples.append(logged_run(path, 0, presets))
            files.append(str(path))
            origins.append(f"the run in {path.name}")
            continue
        curves = [] if run_log else read_log(path)
        name = preset_for(curves[0].device if curves else "") or (
            samples[0].hardware.name if samples else None
        )
        if not (name or "hardware" in presets.overrides):
            raise InputError(f"{path} names no device that has a preset: give hardware=NAME, the nearest one")
        base = presets(name or "", samples[0].framework.name if keys.table else "")
        if run_log:
            found = run_log_samples(path, run_log, base, keys.world_size, keys.nodes)
        else:
            found = log_samples(path, curves, base, keys.op, keys.world_size, keys.nodes)
        samples += found
        files += [str(path)] * len(found)
        origins.append(f"{len(found)} collectives in {path.name}")
    return samples, origins, files


def _run_log(path: Path, keys: Keys) -> CommLog | None:
    """Return a training run's log, or None for any other file, which is then a benchmark's output."""
    try:
        found = format_of(path)
    except InputError:
        return None
    if not found.read_log or found is nccl_debug.FORMAT:  # a benchmark prints NCCL's debug lines too
        return None
    return found.read_log(path, Target(world_size=keys.world_size, running_totals=keys.running_totals))


def time_device(
    keys: Keys, arguments: Arguments, others: list[Sample], folder: Path
) -> tuple[list[Sample], list[Path], str, set[str]]:
    """Return all samples, the tables of timings, the device's name, and the rates that its preset knows."""
    if not find_spec("torch"):
        raise InputError("on_device=true needs torch: pip install 'shardsweep[torch]'")
    from sweep.accuracy.device import Device

    device = Device(keys.device)
    own = preset_for(device.name)
    name = arguments.values.get("hardware") or (others[0].hardware.name if others else own or ANY_DEVICE)
    presets = Presets(arguments.at({"hardware": name}))
    timers = {"streams": device.time_streams, "gemms": device.time_gemms, "attention": device.time_attention}
    tables, samples = [folder / f"{keys.name}.{kind}.csv" for kind in timers], list(others)
    for path, (kind, timer) in zip(tables, timers.items(), strict=True):
        note(f"Timing {kind} on {device.name}")
        write_csv(
            path, [{"hardware": keys.name, **row, "source": f"{device.name} {kind}"} for row in timer()]
        )
        samples += read_measurements(path, presets).samples
    is_known = own is not None and samples[-1].hardware.chip == Presets()(own).hardware.chip
    known: dict[str, Any] = device.facts() | ({} if is_known else {"chip": "unknown"})
    facts = {key: value for key, value in known.items() if f"hardware.{key}" not in arguments.values}
    samples = [replace(sample, hardware=replace(sample.hardware, **facts)) for sample in samples]
    return samples, tables, device.name, {"peak_tflops", "hbm_gb_per_s"} if name == own else set()


def preset_for(device: str) -> str | None:
    """Return the shipped preset that a device's own name points to.

    >>> preset_for("NVIDIA A100-SXM4-40GB"), preset_for("Ascend910B3"), preset_for("NVIDIA GB300")
    ('a100_40gb', 'ascend_910b3', None)
    """
    matches = [
        name
        for name in preset_files("hardware")
        if re.search(r"\b" + ".*".join(name.split("_")) + r"(?!\d\d|0)", device, re.IGNORECASE)
    ]
    return None if "pcie" in device.lower() else max(matches, key=len, default=None)
