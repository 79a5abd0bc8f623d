"""What ``job=`` names: a ``job.yaml``, which holds everything that repeats a run, or a trainer's flags."""

import hashlib
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from simlib.formats.launch.megatron_args import MAX_LOG_BYTES, Flags, parse_flags
from simlib.formats.launch.megatron_flags import COUNTS
from simlib.formats.launch.megatron_job import REQUIRED, job_keys
from simlib.formats.text import read_text
from simlib.spec.errors import InputError
from sweep.config.keys import RESULT_FILE
from sweep.config.schema import validate
from sweep.config.tree import Tree, assign
from sweep.config.yaml_file import read_yaml

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where the values of a job came from."""

    version: str = ""
    """Of the package that wrote the file."""
    seed: int = 0
    presets: dict[str, str] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)
    """Of each input file, by its path."""


@dataclass(frozen=True, kw_only=True)
class _Header:
    origin: Origin


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def job_text(sections: Tree, *, seed: int, presets: dict[str, str], sha256: dict[str, str]) -> str:
    """Return a job file that holds these resolved sections."""
    origin: dict[str, Any] = {"version": version("shardsweep"), "seed": seed}
    header = {"format_version": FORMAT_VERSION, "origin": origin | {"presets": presets, "sha256": sha256}}
    return yaml_text(header | sections)


def yaml_text(sections: Tree) -> str:
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)


def read_flags(path: Path) -> Flags | None:
    """Return the flags in a trainer's log or script; None for a job file of our own."""
    if path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        return None
    if path.name == RESULT_FILE:
        raise InputError(f"job={path} is an answer: name the job.yaml beside it, or its folder")
    text = read_text(path, MAX_LOG_BYTES)
    return None if text.startswith("format_version") else parse_flags(path, text)


def flag_sections(flags: Flags, framework: str, given: Collection[str]) -> Tree:
    """Return the sections that the flags set, and list the flags that set none.

    ``given`` are the keys and presets on the command line.
    """
    keys = job_keys(flags, flags.is_mindspeed or framework == "mindspeed")
    for key in REQUIRED:
        if key not in keys and key not in given and key.partition(".")[0] not in given:
            raise InputError(f"{flags.path} has no {COUNTS[key]}: add it, or set {key}=...")
    if "devices" not in keys and "devices" not in given:
        warnings.warn(f"{flags.path} does not say how many devices it runs on: set devices=", stacklevel=1)
    if unread := flags.unread():
        warnings.warn(f"{flags.path}: not modelled: {' '.join(unread)}", stacklevel=1)
    sections: Tree = {}
    for key, value in keys.items():
        assign(sections, key, value)
    return sections


def read_job(path: Path) -> tuple[Tree, Origin]:
    """Return the sections of a job.yaml."""
    if (path / "multirun.yaml").is_file():
        raise InputError(f"job={path} is a grid's folder: name one of its jobs, such as {path / '0'}")
    path = path / "job.yaml" if path.is_dir() else path
    sections = read_yaml(path)
    found = sections.pop("format_version", None)
    if found is None:
        raise InputError(f"{path} has no format_version: job= takes the job.yaml that a run wrote")
    if found != FORMAT_VERSION:
        raise InputError(f"{path} has format_version {found!r}, not {FORMAT_VERSION}: mend it, or upgrade")
    origin = validate(_Header, {"origin": sections.pop("origin", {})}).origin
    for name, digest in origin.sha256.items():
        if Path(name).is_file() and sha256_of(Path(name)) != digest:
            warnings.warn(f"{name} has changed since {path} was written", stacklevel=1)
    return sections, origin
