"""``calibrate`` for one cluster: from its samples to presets of its own."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from math import exp, log
from pathlib import Path
from statistics import median

from simlib.formats.measured.kernels import CollectiveCall
from simlib.spec.errors import InputError
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.cluster import FEWEST_RUNS, Cluster, calibrate, error_percent
from sweep.accuracy.fit import Spec, residuals_of
from sweep.accuracy.measurements import Sample, time_observations
from sweep.accuracy.preset_text import moved, own_preset
from sweep.commands.calibrate_samples import read_files, time_device
from sweep.commands.run_folder import refuse_to_overwrite, run_folder
from sweep.config.arguments import Arguments
from sweep.config.grammar import literal
from sweep.config.keys import JobKeys
from sweep.config.keys.calibrate_keys import Keys
from sweep.config.presets import compose
from sweep.files import write_files
from sweep.report.calibration import CalibrationReport, Change, Move

LIKELY_SLOWDOWN, LIKELY_MISS = 10, 1.5
NAMED_ROWS = 10


def calibrate_cluster(keys: Keys, arguments: Arguments) -> CalibrationReport:
    samples, origins, files = read_files(keys, arguments)
    folder = None
    tables: list[Path] = []
    held: set[str] = set()
    if keys.on_device:
        folder = run_folder(keys)
        timed, tables, device, held = time_device(keys, arguments, samples, folder)
        samples, origins = timed, [*origins, f"kernels timed on {device}"]
        files += [sample.source for sample in samples[len(files) :]]
    starts = _starts(samples, keys, arguments)
    runs = [sample for sample in samples if sample.is_run]
    hardware = _agreed(starts[0], [sample.hardware for sample in runs or samples])
    before = Cluster(hardware, _agreed(starts[1], [sample.framework for sample in runs or samples]), samples)
    if not (observed := before.observations()):
        raise InputError(f"{files[0]} holds no measurement: a fit needs step_time_s or time_us")
    if 0 < len(observed.get("step time", ())) < FEWEST_RUNS:
        warnings.warn(f"fewer than {FEWEST_RUNS} runs say little about other models", stacklevel=1)
    stated = {f"hardware.{key}" for key in held} | arguments.values.keys()
    if any(s.hardware.inter_node_gbit_per_device != starts[0].inter_node_gbit_per_device for s in samples):
        stated.add("hardware.inter_node_gbit_per_device")
    after = calibrate(before, stated)
    _doubt(keys, before, after)
    _name_unexplained(after.samples, files)
    changes = [
        Change(what, len(observations), error_percent(observed[what]), error_percent(observations))
        for what, observations in after.observations().items()
    ]

    specs: dict[str, tuple[Hardware | Framework, Hardware | Framework]] = {}
    has_framework = bool(after.runs) or after.framework != starts[1]
    if len(after.runs) < len(samples) or after.hardware != starts[0] or _sets_keys(arguments, "hardware"):
        framework = (
            keys.name
            if has_framework
            else arguments.values.get("framework", after.hardware.default_framework)
        )
        specs["hardware"] = replace(after.hardware, name=keys.name, default_framework=framework), starts[0]
    if has_framework:
        specs["framework"] = replace(after.framework, name=keys.name), starts[1]
    errors = "; ".join(f"{c.measured} {c.before_percent:.1f}% to {c.after_percent:.1f}%" for c in changes)
    origin = f"{', '.join(origins)}. Mean error: {errors}"
    texts = {f"{group}/{keys.name}.yaml": own_preset(*pair, origin) for group, pair in specs.items()}
    moves = [Move(group, *move) for group, pair in specs.items() for move in moved(*pair)]
    folder = folder or run_folder(keys)
    _keep_previous(folder, texts)
    overrides = [f"--config-dir={folder}", *(f"{group}={literal(keys.name)}" for group in specs)]
    return CalibrationReport(folder, texts, changes, moves, overrides, tables)


def _doubt(keys: Keys, before: Cluster, after: Cluster) -> None:
    """Warn of runs that are more likely mistyped than slow, and of peaks that cannot be used."""
    runs = [run for run in after.runs if run.step_time_s]
    if runs and abs(median(residuals_of(time_observations(before.runs)))) > log(LIKELY_SLOWDOWN):
        text = f"the runs are off by over {LIKELY_SLOWDOWN} times: is step_time_s in seconds?"
        warnings.warn(f"{keys.table or keys.logs[0]}: {text}", stacklevel=1)
    if any(run.peak_memory_gib and not run.memory_kind for run in after.runs):
        warnings.warn("peak_memory_gib is fitted only in rows whose memory_kind is allocated", stacklevel=1)


def _name_unexplained(samples: Sequence[Sample], files: Sequence[str]) -> None:
    """Warn of the rows that the fit still misses by far. ``files`` has the file of each sample."""
    timed = [(sample, file) for sample, file in zip(samples, files, strict=True) if sample.measured_time]
    missed: dict[str, list[tuple[Sample, float]]] = defaultdict(list)
    for (sample, file), residual in zip(timed, residuals_of(time_observations(samples)), strict=True):
        if abs(residual) > log(LIKELY_MISS):
            missed[file].append((sample, exp(-residual)))
    for file, rows in missed.items():
        names = ", ".join(_row_name(sample) for sample, _ in rows[:NAMED_ROWS])
        more = f" and {len(rows) - NAMED_ROWS} more" * (len(rows) > NAMED_ROWS)
        ratios = " to ".join(dict.fromkeys(f"{end(ratio for _, ratio in rows):.2f}" for end in (min, max)))
        warnings.warn(
            f"{file}: the fit cannot explain {names}{more}, measured at {ratios} times the prediction; "
            "check these rows, or leave them out",
            stacklevel=1,
        )


def _row_name(sample: Sample) -> str:
    """A training log's sample is the median of many lines, so it is named by its call."""
    if isinstance(sample.work, CollectiveCall) and not sample.line:
        return f"{sample.work.collective.kind} of {sample.work.collective.size_bytes:.0f} bytes"
    return f"line {sample.line}" if sample.line else "its run"


def _keep_previous(folder: Path, texts: dict[str, str]) -> None:
    """The folder may be the user's library of presets, and a fit can take a cluster's time to make."""
    for name, text in texts.items():
        if (folder / name).is_file() and (previous := (folder / name).read_bytes()) != text.encode():
            write_files({f"{name}.previous": previous}, folder)
            warnings.warn(f"an earlier fit is replaced, and kept as {folder / name}.previous", stacklevel=1)


def _starts(samples: Sequence[Sample], keys: Keys, arguments: Arguments) -> tuple[Hardware, Framework]:
    """Return the presets as their files have them, without the command line's keys or the rows' cells."""
    runs = [sample for sample in samples if sample.is_run]
    names = {}
    for group, rows in (("hardware", samples), ("framework", runs or samples[:1])):
        found = list(dict.fromkeys(getattr(sample, group).name for sample in rows))
        if len(found) > 1:
            mend = f"calibrate one at a time, or give {group}=NAME to read all rows as that"
            raise InputError(f"the measurements are of {group} {', '.join(found)}: {mend}")
        names[group] = arguments.values.get(group, found[0])
    refuse_to_overwrite(keys, compose(JobKeys.primary, names, arguments.config_dirs).files)
    job = Presets(Arguments(config_dirs=arguments.config_dirs))(names["hardware"], names["framework"])
    return job.hardware, job.framework


def _agreed(preset: Spec, specs: Sequence[Spec]) -> Spec:
    """Return a preset with each value that all rows share, such as a switch or the network's rate."""
    values = {field.name: {getattr(spec, field.name) for spec in set(specs)} for field in fields(preset)}
    return replace(preset, **{name: found.pop() for name, found in values.items() if len(found) == 1})


def _sets_keys(arguments: Arguments, group: str) -> bool:
    return any(key.startswith(f"{group}.") for key in arguments.values)
