"""What a trainer's module provides, and how the trainer of a user's file is found."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from simlib.formats.launch.launcher import Target
from simlib.spec.job import Job
from simlib.spec.launch import LaunchRule
from simlib.spec.trainers import TRAINERS

"""The limit on any trainer's file, of which logs are the longest."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What one of a trainer's files says about a job."""

    keys: Mapping[str, Any]
    """Values by their key on the command line, such as ``train.seq_len``."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """The keys that the file lacks and the user must then give, each with the trainer's own name for it."""
    wanted: Mapping[str, str] = field(default_factory=dict)
    """The keys that the user had better give, each with what the file says: a warning asks for them."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How ``job=`` takes a trainer's files. Both functions are given a file's path and its text."""

    reads: str
    """The files in a few words, for the message that refuses a file which no trainer recognises."""
    recognise: Callable[[Path, str], bool]
    read: Callable[[Path, str], Reading]
    """Raises ``InputError`` for a file that is malformed."""
    presets: Mapping[str, str] = field(default_factory=dict)
    """The preset of each group that such a file implies, unless the user names another."""
    extends: str | None = None
    """A trainer whose files this one also runs. It reads those too when it is the job's framework."""


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """A training program: how its files are read and written, and which layouts it refuses."""

    reader: Reader | None = None
    target: Target | None = None
    launch_rules: Mapping[str, LaunchRule] = field(default_factory=dict)
    """Its rules that no ``framework.launch`` key expresses, each under its level in ``OBSTACLES``."""
    rules_read: Mapping[str, Callable[[Job], Hashable]] = field(default_factory=dict)
    """By level, what those rules read of earlier levels beyond ``READ_FROM_EARLIER_LEVELS``."""


def trainers() -> dict[str, Trainer]:
    """Return the registered trainers by name."""
    return {name: import_module(module).TRAINER for name, module in TRAINERS.items()}


def readers() -> dict[str, Reader]:
    """Return the reader of each trainer that has one."""
    return {name: trainer.reader for name, trainer in trainers().items() if trainer.reader}


def trainer_of(path: Path, text: str) -> str | None:
    """Return the name of the last registered trainer that recognises a file, or None if none does."""
    return next((name for name, reader in reversed(readers().items()) if reader.recognise(path, text)), None)


def reader_under(framework: str, trainer: str) -> Reader:
    """Return the reader for a file that ``trainer`` recognised, in a job that runs under ``framework``.

    A script with none but Megatron's flags is also a MindSpeed script, and there its absent flags have
    MindSpeed's defaults.
    """
    known = readers()
    return known[framework if framework in known and known[framework].extends == trainer else trainer]
