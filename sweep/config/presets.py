"""Hydra's config groups: which presets exist, and what a choice of them composes to."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from simlib.spec.cache_folder import cache_root
from simlib.spec.errors import InputError, nearest_name
from sweep.config.tree import Tree
from sweep.files import write_json

EXAMPLES = Path(str(files("sweep.examples")))
SHIPPED = Path(str(files("sweep.conf")))
GROUPS = frozenset(path.parent.name for path in SHIPPED.glob("*/*.yaml"))
FORMAT_VERSION = 1
"""Of a preset's file, which may state it as ``format_version``."""
MAX_INTERPOLATIONS = 24
"""A chain of them grows exponentially."""
CALIBRATED_HEADER = "Calibrated from the preset"
"""How the first comment of a calibrated preset starts."""


@dataclass(frozen=True)
class Composed:
    """A primary file with its presets merged in, and ``${...}`` not yet resolved."""

    tree: Tree
    presets: dict[str, str]
    """The preset of each group that has one."""
    grid: dict[str, str]
    """What an experiment sweeps, from ``hydra.sweeper.params``."""
    files: list[Path]
    """The user's own that went into it."""
    launcher: str = "basic"
    """Hydra's, which runs a grid."""


def preset_files(group: str, config_dirs: tuple[Path, ...] = ()) -> dict[str, Path]:
    """Return a group's presets by name. As in Hydra, the earlier folder wins, and ours is first."""
    folders = [folder / group for folder in reversed((SHIPPED, *config_dirs))]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!_]*.yaml"))}


def own_files(presets: dict[str, str], config_dirs: tuple[Path, ...]) -> dict[Path, bool]:
    """Return the user's files that have a chosen preset's name, and whether Hydra reads each."""
    paths = {
        folder / group / f"{name}.yaml": preset_files(group, config_dirs).get(name)
        for group, name in presets.items()
        for folder in config_dirs
    }
    return {path: path == winner for path, winner in paths.items() if path.is_file()}


def compose(primary: str, presets: dict[str, str], config_dirs: tuple[Path, ...]) -> Composed:
    """Return a command's primary file under the given presets."""
    for group, name in presets.items():
        if name not in (known := preset_files(group, config_dirs)):
            raise InputError(
                f"{group}={name:.200}: no such preset; {_preset_hint(group, name, known, config_dirs)}"
            )
    edits = [(path, path.stat()) for folder in config_dirs for path in folder.glob("*/*.yaml")]
    stamps = tuple((path, status.st_mtime_ns, status.st_size) for path, status in edits)
    return deepcopy(_compose(primary, tuple(sorted(presets.items())), config_dirs, stamps))


def _preset_hint(group: str, name: str, known: Iterable[str], config_dirs: tuple[Path, ...]) -> str:
    if group == "model" and name.endswith(".json"):
        return "for a Hugging Face config, write model=hf model.path=FILE"
    if name.endswith((".yaml", ".yml")) or any(
        name in [path.stem for path in folder.glob(f"{group}/*.yml")] for folder in config_dirs
    ):
        return f"save your own as DIR/{group}/NAME.yaml, and write --config-dir DIR {group}=NAME"
    return nearest_name(name, known)


@lru_cache(maxsize=256)
def _compose(
    primary: str, chosen: tuple[tuple[str, str], ...], config_dirs: tuple[Path, ...], _stamps: object
) -> Composed:
    """Compose only once for as long as the stamps of the user's files stay the same.

    Importing Hydra and composing take half a second, so results for the shipped presets are cached on disk.
    """
    name = hashlib.sha256(repr((primary, chosen, _shipped_digest())).encode()).hexdigest()[:32]
    kept = None if config_dirs else cache_root() / "presets" / f"{name}.json"
    if kept:
        with suppress(OSError, ValueError, TypeError):
            return Composed(**json.loads(kept.read_bytes()))
    from sweep.config.composing import composed_by_hydra

    composed = composed_by_hydra(primary, chosen, config_dirs)
    if kept:
        with suppress(InputError):  # the cache cannot be written
            write_json(kept, asdict(composed))
    return composed


@cache
def _shipped_digest() -> str:
    sources = [*sorted(SHIPPED.rglob("*.yaml")), Path(__file__), Path(__file__).with_name("composing.py")]
    return hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in sources)).hexdigest()


def resolve(tree: Tree) -> Tree:
    """Return a tree with each ``${key}`` replaced by that key's value, and ``${example:FILE}`` by a path."""
    if not (count := repr(tree).count("${")):
        return tree
    if count > MAX_INTERPOLATIONS:
        raise InputError(
            f"a job's values may hold {MAX_INTERPOLATIONS} ${{...}}, not {count}: write some out"
        )
    from sweep.config.composing import interpolated

    return interpolated(tree)
