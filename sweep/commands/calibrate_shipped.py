"""``calibrate refit.data=FOLDER``: the kernels and links of each chip, then the software on top of them.

The folder holds gemms.csv, attention.csv, collectives.csv, runs.csv and any NAME_runs.csv. Kernels and links
are fitted first, and then the frameworks, each with a pull towards a shared value. conf/calibrate.yaml says
which sources count, and why. To ship the result, copy its files over those in conf/.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

from simlib.formats.measured.columns import Kind
from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.cluster import error_percent, rescaled
from sweep.accuracy.fit import Factors
from sweep.accuracy.measurements import Sample, read_measurements, time_observations
from sweep.accuracy.preset_text import Constants, rounded, shipped_values, updated_preset
from sweep.accuracy.shipped import SECTIONS, chosen, fit_kernels, merged
from sweep.accuracy.software import refit
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.calibrate_keys import Keys
from sweep.report.calibration import CalibrationReport, Change, Move
from sweep.report.terminal import progress


def refit_shipped(keys: Keys, arguments: Arguments) -> CalibrationReport:
    """Refit from each of the folder's tables. The constants of a table that is absent stay as they are."""
    tables = _read_tables(keys, Presets(arguments))
    factors: Factors = {}
    parts: list[Constants] = []
    changes, held_out = [], []
    with progress() as show:
        for kind in filter(tables.__contains__, SECTIONS):
            samples = chosen(tables[kind], keys.refit)
            fit = fit_kernels(kind, rescaled(samples, factors), partial(show, kind))
            factors |= fit.factors
            parts.append(fit.constants)
            for chip in dict.fromkeys(sample.hardware.name for sample in samples):
                own = [sample for sample in samples if sample.hardware.name == chip]
                errors = (error_percent(time_observations(each)) for each in (own, rescaled(own, factors)))
                changes.append(Change(f"{kind}, {chip}", len(own), *errors))
        if "runs" in tables:
            runs = [run for run in tables["runs"] if run.source not in keys.refit.skip]
            software = refit(rescaled(runs, factors), partial(show, "runs"))
            parts.append(software.constants)
            held_out = list(software.errors)
            changes += _run_changes(runs, held_out)
    if not changes:
        raise InputError(
            f"refit.data={keys.refit.data}: no row is left to fit; see refit.skip and refit.networks_gbit"
        )
    constants = merged(parts)
    moves = [
        Move(str(Path(group, name)), key, before, rounded(value))
        for (group, name), values in constants.items()
        for shipped in [shipped_values(group, name)]
        for key, value in values.items()
        if value is not None and (before := shipped[key][1]) != rounded(value)
    ]
    texts = {
        str(Path(group, f"{name}.yaml")): updated_preset(group, name, values)
        for (group, name), values in constants.items()
    }
    return CalibrationReport(run_folder(keys), texts, changes, moves, held_out=held_out)


def _read_tables(keys: Keys, presets: Presets) -> dict[Kind, list[Sample]]:
    if keys.table or keys.logs or keys.on_device or presets.overrides:
        others = "table, logs, on_device, hardware and framework"
        raise InputError(f"refit.data= refits the shipped presets from its own tables: leave out {others}")
    kinds: list[Kind] = [*SECTIONS, "runs"]
    paths = {kind: keys.refit.data / f"{kind}.csv" for kind in kinds if keys.refit.data}
    if not any(path.is_file() for path in paths.values()):
        raise InputError(
            f"refit.data={keys.refit.data}: name a folder with {', '.join(f'{kind}.csv' for kind in kinds)}"
        )
    tables: dict[Kind, list[Sample]] = {}
    more_runs = sorted(paths["runs"].parent.glob("?*_runs.csv"))
    for kind, path in [*paths.items(), *((kinds[-1], path) for path in more_runs)]:
        if not path.is_file():
            warnings.warn(f"{path} is absent, so its constants stay as they are", stacklevel=1)
            continue
        table = read_measurements(path, presets)
        if table.kind != kind:
            raise InputError(f"{path} holds {table.kind}: rename it")
        for row in table.bad_rows:
            warnings.warn(f"left out: {row.message}", stacklevel=1)
        tables[kind] = tables.get(kind, []) + table.samples
    return tables


def _run_changes(runs: list[Sample], errors: list[dict[str, Any]]) -> list[Change]:
    """Set each source's complete runs under the shipped constants beside their error after the refit."""
    after = {row["figure"]: row["in sample"] for row in errors}
    scored = [run for run in runs if run.complete and run.step_time_s]
    changes = []
    for source in dict.fromkeys(run.group for run in scored):
        own = time_observations(run for run in scored if run.group == source)
        changes.append(Change(f"runs, {source}", len(own), error_percent(own), after[f"step time: {source}"]))
    return changes
