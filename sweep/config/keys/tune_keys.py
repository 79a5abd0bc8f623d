"""Find the fastest layout by a few real runs. Each run corrects the simulator, which then picks the next.

Repeat the command to resume it, or with more runs to go on. No layout is ever run twice.

Examples:
    shardsweep tune model=llama3_70b hardware=h100 devices=64 launcher=examples/tune/slurm.sh  # needs Slurm
    shardsweep tune -cd examples/presets experiment=two_cpus launcher=examples/tune/two_cpus.py  # needs torch
"""

import os
from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, Positive
from sweep.config.keys import RESULT_FILE, JobKeys
from sweep.config.keys.search_keys import SearchSettings

PRESET_NAME = "tuned"


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    primary = "tune"
    takes_choices = True
    command_line_only = ("launcher",)
    writes = (
        *(RESULT_FILE, "job.yaml", "launch.sh", "runs.csv", "runs.png", "best/*", "runs/*"),
        *(f"{group}/{PRESET_NAME}.yaml" for group in ("hardware", "framework")),
    )

    launcher: Path
    """Your program that trains for a few steps. It is given a run's folder, and prints the trainer's log."""
    runs: Count = 8
    """The most real runs, over all commands of the study. One that fails counts too."""
    timeout_s: Positive = 3600.0
    """For one run, with its time in a queue. The launcher's whole process group is then ended."""
    search: SearchSettings

    def check(self) -> None:
        super().check()
        if not (self.launcher.is_file() and os.access(self.launcher, os.X_OK)):
            mend = "run chmod +x on it" if self.launcher.is_file() else "there is no such file"
            raise InputError(f"launcher={self.launcher} cannot be run: {mend}")
