"""``job.yaml``: everything that repeats a run."""

import hashlib
import warnings
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from simlib.spec.errors import InputError
from sweep.config.schema import validate
from sweep.config.tree import Tree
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
    return yaml.safe_dump(header | sections, sort_keys=False, allow_unicode=True)


def read_job(path: Path) -> tuple[Tree, Origin]:
    """Return the sections that ``job=`` names. Readers of other tools' job files belong here."""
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
