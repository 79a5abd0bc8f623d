"""Compare predictions with a table of measured runs, GEMMs, attention kernels or collectives.

The header tells which it is; docs/validate.md lists the columns. hardware= and framework=, and the keys
under them, replace what the rows name.

Examples:
    shardsweep validate table=examples/validate/runs.csv
    shardsweep validate table=my_runs.csv --config-dir my_presets hardware=my_cluster
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import PresetKeys, Presets, without_presets
from sweep.commands.output import note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.layers import load_keys
from sweep.report.terminal import progress
from sweep.tracking import open_run


@dataclass(frozen=True, kw_only=True)
class Keys(PresetKeys):
    primary = "validate"

    table: Path


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("validate has no grid: leave out -m")
    keys = load_keys(Keys, without_presets(arguments))
    from sweep.accuracy.measurements import read_measurements  # only now, so that --help does not wait
    from sweep.report.validation import FILE_NAMES, ValidationReport

    if keys.output_dir and keys.table.resolve() in [
        (keys.output_dir / name).resolve() for name in FILE_NAMES
    ]:
        raise InputError(f"output_dir={keys.output_dir} would overwrite the table: choose another")
    presets = Presets(arguments)
    measurements = read_measurements(keys.table, presets)
    samples, pairs = measurements.samples, []
    with progress() as advance:
        for sample in samples:
            pairs.append((sample, sample.predict()))
            advance("predicting", len(pairs), len(samples))

    report, folder = ValidationReport(measurements, pairs), run_folder(keys)
    files = report.write(folder, keys.draws)
    params = {"table": keys.table, "kind": measurements.kind} | presets.overrides
    with open_run(keys.tracking, f"validate {keys.table.name}", params) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(files)
    if keys.format == "json":
        print_json(report.record)
    else:
        report.print()
    report.warn()
    note_whereabouts(folder)
