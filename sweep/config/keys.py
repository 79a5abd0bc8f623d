"""The keys that commands share. A command's own keys are a subclass of one of these."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from simlib.spec.fields import CountOrZero
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import MAX_DEVICES, Skew, Train
from simlib.spec.parallelism import Parallelism
from sweep.config.backends import BackendKeys
from sweep.config.models import ModelKeys
from sweep.tracking.settings import TrackingSettings


@dataclass(frozen=True, kw_only=True)
class CommandKeys:
    """What every command takes."""

    primary: ClassVar[str]
    """The command's file in conf/."""

    format: Literal["table", "json"]
    output_dir: Path | None
    tracking: TrackingSettings
    plots: bool | None = None

    @property
    def draws(self) -> bool:
        """Plots take a second, so by default a script that reads only the JSON goes without them."""
        if self.plots is None:
            return self.format == "table" or self.tracking.name != "none" or self.output_dir is not None
        return self.plots


@dataclass(frozen=True, kw_only=True)
class RoutingKeys:
    loads: Path | None
    skew: Skew
    seed: CountOrZero


@dataclass(frozen=True, kw_only=True)
class JobKeys(CommandKeys):
    """What every command that works on a training job takes."""

    primary = "simulate"
    takes_choices: ClassVar[bool] = False
    """Whether a knob may be a list to choose from."""

    model: ModelKeys
    train: Train
    hardware: Hardware
    devices: Annotated[int, Ge(1), Le(MAX_DEVICES)]
    framework: Framework
    backend: BackendKeys
    routing: RoutingKeys
    parallelism: Parallelism
    experiment: str | None = None
    job: Path | None = None
