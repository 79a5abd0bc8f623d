"""Log the runs that were kept on disk while the tracking store could not be reached.

tracking.uri names the store, which need not be the one that they were meant for.

Examples:
    shardsweep log folder=examples/unlogged
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.config.keys import CommandKeys
from sweep.config.tracking import BACKLOGS


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "log"

    folder: Path = BACKLOGS
    """One kept run, or a folder of them. A run that has ended is removed once it is logged."""

    def check(self) -> None:
        super().check()
        if self.tracking.name == "none":
            raise InputError("tracking=none logs nothing; leave it out")
