"""Serve the MLflow UI on loopback, for the runs that were tracked from this folder.

Examples:
    shardsweep ui  # needs a browser, and serves until Ctrl-C
    shardsweep ui port=5050 tracking.experiment=llama  # needs a browser
"""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from sweep.config.keys import CommandKeys
from sweep.config.tracking import UI_PORT


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "ui"

    port: Annotated[int, Ge(1), Le(65535)] = UI_PORT
    """The port on 127.0.0.1."""

    def check(self) -> None:
        super().check()
        if self.tracking.name == "none":
            raise InputError("tracking=none leaves nothing to show; leave it out")
