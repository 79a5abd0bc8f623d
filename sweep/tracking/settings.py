"""What the ``tracking.`` keys say."""

import re
from dataclasses import dataclass, field
from typing import Literal

from simlib.spec.errors import InputError

UI_PORT = 5000
MAX_KEY_LENGTH = 250
MAX_NAME_LENGTH = 250
MAX_TAG_LENGTH = 8000
KEY_WORD = r"\w[\w\-. ]*"
"""MLflow's keys are words like this, joined by slashes."""


class StoreError(InputError):
    """The store cannot be reached, read or written."""


@dataclass(frozen=True, kw_only=True)
class TrackingSettings:
    """Where runs are recorded, and under what names."""

    name: Literal["mlflow", "none"] = "mlflow"
    uri: str | None = field(default=None, repr=False)
    """None for ``MLFLOW_TRACKING_URI``, or else outputs/mlflow.db. It may hold a password."""
    experiment: str = "shardsweep"
    run_name: str | None = None
    """None for a name made from the command and its job."""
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


def without_passwords(text: str) -> str:
    """Return text in which each URI's password is hidden.

    >>> without_passwords("cannot reach postgresql://me:p@ss@localhost/runs?password=x&a=1")
    'cannot reach postgresql://me:***@localhost/runs?password=***&a=1'
    """
    text = re.sub(r"(://[^\s:/]*:)(?:\S*|.*?)@", r"\1***@", text)
    return re.sub(r"(?i)([?&;]\w*(?:password|passwd|pwd|token)=)[^\s&;]*", r"\1***", text)
