"""The keys that commands share. A command's own are the class ``Keys`` in ``NAME_keys``.

That module's docstring opens the command's ``--help``, and each key's docstring follows it there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from simlib.formats.experts.counts import RunLayout
from simlib.spec.fields import CountOrZero, NonNegative, Positive
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import MAX_DEVICES, Train
from simlib.spec.parallelism import Parallelism
from simlib.spec.routing import Balancing, Skew, Spread
from sweep.config.backends import BackendKeys
from sweep.config.models import ModelKeys
from sweep.config.tracking import TrackingSettings

Devices = Annotated[int, Ge(1), Le(MAX_DEVICES)]

RESULT_FILE = "result.json"
LAYOUT_FILES = (RESULT_FILE, "job.yaml", "stages.csv", "gemms.csv", "placement.csv", "expert_map.json")
RANKING_FILES = (
    "report.html",
    "ranking.csv",
    "sizing.csv",
    "multirun.yaml",
    "launch.sh",
    "recommended/*",
    "placement.png",
    "pipeline_recommended.*",
    "time_by_part.png",
    "memory_by_part.png",
    "step_time.png",
    "sizing.png",
    "astra-sim/*",
)


@dataclass(frozen=True, kw_only=True)
class CommandKeys:
    """Every command's keys."""

    primary: ClassVar[str]
    """The command's file in conf/."""
    has_grid: ClassVar[bool] = False
    command_line_only: ClassVar[tuple[str, ...]] = ()
    """Keys that name a program to run, which no file may therefore set."""
    writes: ClassVar[tuple[str, ...]] = ()
    """Patterns for all that the command may write in ``output_dir``, or in the folder of a grid's point."""

    format: Literal["table", "json"]
    """json prints one object a line, and nothing else on stdout."""
    output_dir: Path | None
    """Where the files go; by default a new folder under outputs/."""
    plots: bool | None = None
    """On by default, except under format=json tracking=none with no output_dir. true adds Optuna's plots."""
    tracking: TrackingSettings

    @property
    def draws(self) -> bool:
        """Plots take a second, so by default a script that reads only the JSON goes without them."""
        if self.plots is None:
            return self.format == "table" or self.tracking.name != "none" or self.output_dir is not None
        return self.plots

    def check(self) -> None:
        """Refuse keys that do not go together, before any work is done."""
        self.tracking.check()

    def inputs(self) -> list[Path]:
        """Return the files and folders that the keys name."""
        return list(_paths_in(self, skip="output_dir"))

    def outputs(self) -> tuple[str, ...]:
        """Return the patterns of ``writes`` as they are under these keys."""
        return self.writes


def _paths_in(value: object, skip: str = "") -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, tuple):
        yield from (path for path in value if isinstance(path, Path))
    elif is_dataclass(value):
        for field in fields(value):
            if field.name != skip:
                yield from _paths_in(getattr(value, field.name))


@dataclass(frozen=True, kw_only=True)
class RoutingKeys:
    loads: Path | tuple[Path, ...] | None
    """Recorded expert loads in any form that place reads, or a list of such recordings."""
    skew: Skew | None
    """Without loads, the sigma of the experts' lognormal load; 0 is even."""
    seed: CountOrZero
    balancing: Balancing | None = None
    """By default the model's own; forced is even load."""
    capacity_factor: Positive | None = None
    """An expert drops tokens beyond this multiple of the mean."""
    padded: bool = False
    """Each expert's tokens are padded to its capacity."""
    megatron: RunLayout | None = None
    """The layout of the run that wrote the loads, if they are Megatron's logs."""
    spread: Spread

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.loads,) if isinstance(self.loads, Path) else self.loads or ()


@dataclass(frozen=True, kw_only=True)
class Downtime:
    device_mtbf_hours: Positive
    """One device's mean time between failures that stop the job, with its share of hosts and network."""
    write_gb_per_s: Positive
    """The rate at which the whole job writes a checkpoint, while training stands still."""
    checkpoint_gb: Positive | None = None
    """By default 14 bytes for each trained parameter."""
    restart_s: NonNegative = 600.0
    """From a failure until training runs again."""
    interval_s: Positive | None = None
    """The training between two checkpoints; by default the best."""


@dataclass(frozen=True, kw_only=True)
class JobKeys(CommandKeys):
    """The job's keys."""

    primary = "simulate"
    takes_choices: ClassVar[bool] = False
    """Whether a knob may be a list to choose from."""
    takes_batches: ClassVar[bool] = False
    """Whether the global batch may."""

    model: ModelKeys
    train: Train
    hardware: Hardware
    devices: Devices
    """The cluster's size."""
    framework: Framework
    backend: BackendKeys
    routing: RoutingKeys
    parallelism: Parallelism
    tokens: Positive | None = None
    """The whole run's length, as in 15e12. Adds its days and device-hours."""
    price_per_device_hour: Positive | dict[str, Positive] | None = None
    """Adds the run's cost. One price, or price_per_device_hour.h100=2.5 for each hardware."""
    downtime: Downtime | None = None
    """Adds failures and checkpoints to the days and the cost."""
    experiment: str | None = None
    """One file that sets any keys, and may define a grid."""
    job: Path | None = None
    """A run's job.yaml or its folder, or a trainer's file, such as a Megatron or MindSpeed script or log."""
    script: dict[str, str] | None = None
    """Values for the script in job=: script.TP=4 fixes a variable, and script.1=7B gives an argument."""


@dataclass(frozen=True, kw_only=True)
class PresetKeys(CommandKeys):
    """Keys that replace what the measurements name."""

    hardware: Hardware | None = None
    framework: Framework | None = None
