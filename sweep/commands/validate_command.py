"""``validate``: predictions beside a table of measurements."""

from sweep.accuracy.base_jobs import Presets, without_presets
from sweep.accuracy.measurements import read_measurements
from sweep.commands.output import publish, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.validate_keys import Keys
from sweep.config.layers import load_keys
from sweep.report.terminal import progress
from sweep.report.validation import ValidationReport


def run(arguments: Arguments) -> None:
    keys, presets = load_keys(Keys, without_presets(arguments)), Presets(arguments)
    measurements = read_measurements(keys.table, presets)
    samples, pairs = measurements.samples, []
    with progress() as advance:
        for sample in samples:
            pairs.append((sample, sample.predict()))
            advance("predicting", len(pairs), len(samples))

    report = ValidationReport(measurements, pairs)
    params = {"table": keys.table, "kind": measurements.kind} | presets.overrides
    publish(report, keys, run_folder(keys), f"validate {keys.table.name}", params)
    report.warn()
