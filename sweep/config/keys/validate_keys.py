"""Compare predictions with measurements: a table, trainers' logs, or a profile of one job.

Examples:
    shardsweep validate table=examples/validate/runs.csv
    shardsweep validate table=examples/validate/gemms.csv hardware=h100
    shardsweep validate logs=examples/validate/megatron.log hardware=ascend_910b
    shardsweep validate job=examples/validate/megatron.log trace=examples/validate/kernel_details.csv \\
        hardware=ascend_910b
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from simlib.spec.fields import CountOrZero
from sweep.config.keys import RESULT_FILE, PresetKeys


@dataclass(frozen=True, kw_only=True)
class Keys(PresetKeys):
    primary = "validate"
    writes = (RESULT_FILE, "predictions.csv", "accuracy.png", "profile.csv", "profile.png")

    table: Path | None = None
    """Runs, GEMMs, attention kernels or collectives. The header tells which."""
    logs: tuple[Path, ...] = ()
    """Trainers' logs. Each one's job is in the log itself, in a job.yaml beside it, or in job=."""
    trace: Path | None = None
    """One device's profile of job=: the JSON of PyTorch's profiler, or Ascend's kernel_details.csv."""
    job: Path | None = None
    """A run's job.yaml or its folder, or a trainer's script or log."""
    stage: CountOrZero | None = None
    """The profiled device's pipeline stage; by default that of the profile's rank, or else the first."""

    def check(self) -> None:
        if sum(map(bool, (self.table, self.logs, self.trace))) != 1:
            raise InputError("give one of table=FILE, logs=[FILE,..] and trace=FILE")
        if self.trace and not self.job:
            raise InputError("trace= needs the job that was profiled: add job=FILE")
        if self.table and self.job:
            raise InputError("a table's rows describe their own jobs: leave out job=")
        super().check()
