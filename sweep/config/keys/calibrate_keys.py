"""Fit a hardware or framework file to your own cluster, and show the error before and after.

table=, logs= and on_device=true may be combined. The last line of the output says how to use the file.

Examples:
    shardsweep calibrate logs=examples/calibrate/all_reduce.log name=our_cluster
    shardsweep calibrate table=examples/calibrate/runs.csv name=our_stack output_dir=my_presets
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from simlib.spec.errors import InputError
from simlib.spec.hardware import Rate
from simlib.spec.operations import CollectiveKind
from sweep.config.keys import RESULT_FILE, Devices, PresetKeys
from sweep.config.presets import preset_files


@dataclass(frozen=True, kw_only=True)
class RefitKeys:
    data: Path | None = None
    """A folder of published measurements: refit the shipped presets to it, in place of your own."""
    skip: tuple[str, ...]
    """Sources that are not fitted, as SOURCE or SOURCE@HARDWARE."""
    large_only: tuple[str, ...]
    """Sources whose collectives inside a node count only from 64 MiB."""
    networks_gbit: dict[str, Rate]
    """The NIC rate of each source whose collectives between nodes count."""


@dataclass(frozen=True, kw_only=True)
class Keys(PresetKeys):
    primary = "calibrate"
    writes = (RESULT_FILE, "hardware/NAME.yaml", "framework/NAME.yaml")

    table: Path | None = None
    """Measured runs, kernels or collectives, as for validate."""
    logs: tuple[Path, ...] = ()
    """The output of nccl-tests or the HCCL test, a trainer's log of steps, or a log of collectives."""
    op: CollectiveKind | None = None
    """What a benchmark timed, if its log does not say."""
    world_size: Devices | None = None
    """The ranks that ran, if a log does not say."""
    nodes: Devices | None = None
    """Their nodes; by default as few as hold them."""
    running_totals: bool = False
    """Take the differences of a verbose DeepSpeed log's times."""
    on_device: bool = False
    """Time kernels here, with torch, and keep them as NAME.gemms.csv and the like."""
    device: Literal["cuda", "npu", "cpu"] | None = None
    """By default the first that torch finds."""
    name: str = "calibrated"
    """The name of the new presets."""
    refit: RefitKeys

    def check(self) -> None:
        if not (self.table or self.logs or self.on_device or self.refit.data):
            raise InputError("there is nothing to fit: give table=FILE, logs=[FILE,..] or on_device=true")
        name = self.name
        if not re.fullmatch(r"(?!(null|true|false)$)[a-z][\w-]{0,63}", name, re.ASCII | re.IGNORECASE):
            raise InputError(
                f"name={name:.80}: begin with a letter, and use at most 64 letters, digits, _ and -"
            )
        for group in ("hardware", "framework"):
            if name.lower() in preset_files(group):
                raise InputError(
                    f"name={name}: the shipped {group}={name} would hide that file; try my_{name}"
                )
        super().check()

    def outputs(self) -> tuple[str, ...]:
        patterns = (*self.writes, *["NAME.*.csv"] * self.on_device)
        return tuple(pattern.replace("NAME", self.name) for pattern in patterns)
