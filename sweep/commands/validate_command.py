"""``validate``: predictions beside a table of measurements, trainers' logs or a profile."""

import warnings
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets, without_presets
from sweep.accuracy.logged_runs import logged_run
from sweep.accuracy.measurements import Measurements, read_measurements
from sweep.commands.output import given_params, publish
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.validate_keys import Keys
from sweep.config.layers import load_keys
from sweep.report.names import job_title
from sweep.report.profile import ProfileReport
from sweep.report.terminal import progress
from sweep.report.validation import ValidationReport


def run(arguments: Arguments) -> None:
    keys, presets = load_keys(Keys, without_presets(arguments)), Presets(arguments)
    if keys.trace and keys.job:
        profiled = _beside_profile(keys.trace, keys.job, keys.stage, presets)
        publish(profiled, keys, run_folder(keys), f"validate {keys.trace.name}", given_params(arguments))
        return
    if keys.table:
        measurements = read_measurements(keys.table, presets)
    else:
        runs = [logged_run(path, number, presets, keys.job) for number, path in enumerate(keys.logs, 1)]
        measurements = Measurements(keys.logs[0], "runs", [*runs])
    samples, pairs = measurements.samples, []
    with progress() as advance:
        for sample in samples:
            pairs.append((sample, sample.predict()))
            advance("predicting", len(pairs), len(samples))

    report = ValidationReport(measurements, pairs)
    params = given_params(arguments) | {"table": keys.table, "kind": measurements.kind}
    publish(report, keys, run_folder(keys), f"validate {measurements.path.name}", params)
    report.warn()


def _beside_profile(trace: Path, job_file: Path, stage: int | None, presets: Presets) -> ProfileReport:
    from simlib import simulate  # these load numba, which a table of kernels does without
    from simlib.formats.measured.profile import read_profile
    from simlib.step.device_time import device_time_s
    from sweep.accuracy.profiles import profiled_s

    job, profile = presets.job_in(job_file), read_profile(trace)
    job = job.with_layout(simulate(job).parallelism)
    stages = job.parallelism.pp
    if stage is None:
        if profile.rank is None and stages > 1:
            warnings.warn(f"{trace} names no rank, so the first stage is taken: set stage=", stacklevel=1)
        stage = (profile.rank or 0) * stages // job.devices
    if stage >= stages:
        raise InputError(
            f"the job has stages 0 to {stages - 1} on {job.devices} devices: check job=, or set stage="
        )
    if profile.steps is None:
        warnings.warn(f"{trace} marks no steps, so all of it is taken for one", stacklevel=1)
    title = job_title(job) + f", stage {stage}" * (stages > 1)
    return ProfileReport(
        title, profiled_s(profile, job), device_time_s(job, stage), stage, profile.steps or 1
    )
