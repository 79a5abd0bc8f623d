"""What ``job=`` names: a ``job.yaml``, which holds everything that repeats a run, or a trainer's file."""

import hashlib
import json
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from simlib.formats.launch.shell.launch import with_values
from simlib.formats.launch.trainer import reader_under, readers, trainer_of
from simlib.formats.limits import CONFIG_BYTES, LOG_BYTES
from simlib.formats.text import read_text
from simlib.spec.errors import InputError
from sweep.config.keys import RESULT_FILE
from sweep.config.schema import validate
from sweep.config.tree import Tree, assign
from sweep.config.yaml_file import read_yaml
from sweep.version import VERSION

FORMAT_VERSION = 1
_VERSION_LINE = re.compile(r"^format_version\b", re.MULTILINE)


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
    origin: dict[str, Any] = {"version": VERSION, "seed": seed}
    header = {"format_version": FORMAT_VERSION, "origin": origin | {"presets": presets, "sha256": sha256}}
    return yaml_text(header | sections)


def yaml_text(sections: Tree) -> str:
    return "".join(_section_text(name, json.dumps(section)) for name, section in sections.items())


@lru_cache(maxsize=1024)
def _section_text(name: str, as_json: str) -> str:
    """Writing YAML is slow, and most sections are the same for all the jobs of a grid or a search."""
    return yaml.safe_dump({name: json.loads(as_json)}, sort_keys=False, allow_unicode=True)


@dataclass(frozen=True)
class TrainerFile:
    """A file that a trainer has recognised. It is read later, once the job's framework is known."""

    path: Path
    text: str
    trainer: str

    @property
    def presets(self) -> dict[str, str]:
        return dict(readers()[self.trainer].presets)

    def sections(self, framework: str, given: Collection[str]) -> Tree:
        """Return the sections that the file sets, and warn of what it leaves open or we do not model.

        ``given`` are the keys and presets on the command line, which may supply what the file lacks.
        """
        path = self.path
        reading = reader_under(framework, self.trainer).read(path, self.text)
        for key, setting in reading.missing.items():
            if key not in given and key.partition(".")[0] not in given:
                raise InputError(f"{path} has no {setting}: add it, or set {key}=...")
        if "devices" not in reading.keys and "devices" not in given:
            warnings.warn(f"{path} does not say how many devices it runs on: set devices=", stacklevel=1)
        for key, reason in reading.wanted.items():
            if key not in given:
                warnings.warn(f"{path} {reason}: set {key}=", stacklevel=1)
        for warning in reading.warnings:
            warnings.warn(warning, stacklevel=1)
        sections: Tree = {}
        for key, value in reading.keys.items():
            assign(sections, key, value)
        return sections


def trainer_file(path: Path, script_values: Mapping[str, object]) -> TrainerFile | None:
    """Return the file with the trainer that recognises it, or None if it is to be read as a job.yaml.

    Trainers have YAML files too, so ours is told by its ``format_version``. YAML that no trainer recognises
    is also taken for ours, since ``read_job`` can then name what is wrong with it.
    """
    if path.is_dir():
        return None
    if path.name == RESULT_FILE:
        raise InputError(f"job={path} is an answer: name the job.yaml beside it, or its folder")
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    text = read_text(path, CONFIG_BYTES if is_yaml else LOG_BYTES)
    if _VERSION_LINE.search(text) if is_yaml else _VERSION_LINE.match(text):
        return None
    text = with_values(path, text, script_values)
    if trainer := trainer_of(path, text):
        return TrainerFile(path, text, trainer)
    if is_yaml:
        return None
    known = "; or ".join(reader.reads for reader in readers().values())
    raise InputError(f"{path} is no job.yaml, and no trainer's file: give {known}")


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
