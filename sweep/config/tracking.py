"""What the ``tracking.`` keys say."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from simlib.spec.errors import InputError

UI_PORT = 5000
BACKLOGS = Path("outputs/unlogged")
MAX_KEY_LENGTH = 250
MAX_NAME_LENGTH = 250
MAX_TAG_LENGTH = 8000
KEY_WORD = r"\w[\w\-. ]*"
"""MLflow's keys are words like this, joined by slashes."""


@dataclass(frozen=True, kw_only=True)
class TrackingSettings:
    """Where runs are recorded, and under what names."""

    name: Literal["mlflow", "none"] = "mlflow"
    uri: str | None = field(default=None, repr=False)
    """The store; by default MLFLOW_TRACKING_URI, or else outputs/mlflow.db."""
    experiment: str = "shardsweep"
    run_name: str | None = None
    """By default a name made from the command and its job."""
    tags: dict[str, str] = field(default_factory=dict)
    """Set on the run and on each of its children."""

    def check(self) -> None:
        """Refuse what MLflow would refuse or cut short, before any work is done."""
        for key, name in (("experiment", self.experiment), ("run_name", self.run_name)):
            if name is not None and not (name.strip() and len(name) <= MAX_NAME_LENGTH):
                raise InputError(f"tracking.{key}: give a name of 1 to {MAX_NAME_LENGTH} characters")
        for key, value in self.tags.items():
            if len(key) > MAX_KEY_LENGTH or not re.fullmatch(f"{KEY_WORD}(/{KEY_WORD})*", key):
                raise InputError(
                    f"tracking.tags: MLflow cannot take the key {key!r}; begin with a letter or digit, "
                    f"and use at most {MAX_KEY_LENGTH} letters, digits, spaces and _ - . /"
                )
            if len(value) > MAX_TAG_LENGTH:
                raise InputError(f"tracking.tags.{key}: shorten the value to {MAX_TAG_LENGTH} characters")
