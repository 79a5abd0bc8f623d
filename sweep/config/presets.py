"""Hydra's config groups: which presets exist, and what a choice of them composes to."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simlib.spec.errors import InputError, nearest_name
from sweep.config.grammar import literal
from sweep.config.tree import Tree, flatten
from sweep.config.yaml_file import read_yaml

EXAMPLES = Path(str(files("sweep.examples")))
SHIPPED = Path(str(files("sweep.conf")))
GROUPS = frozenset(path.parent.name for path in SHIPPED.glob("*/*.yaml"))
FORMAT_VERSION = 1
"""Of a preset's file, which may state it as ``format_version``."""
MAX_INTERPOLATIONS = 24
"""A chain of them grows exponentially."""
_SWEPT = "sweeper.params."

OmegaConf.register_new_resolver("half", lambda count: max(1, int(count) // 2), replace=True)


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


@contextmanager
def hydra_session() -> Iterator[None]:
    """Give Hydra our presets, unless a multirun has already done so, and put its errors in one line."""
    try:
        if GlobalHydra.instance().is_initialized():
            yield
        else:
            with hydra.initialize_config_module("sweep.conf", version_base="1.3"):
                yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = str(error).split("Config search path")[0] or str(error.__cause__)
        raise InputError(" ".join(cause.split())) from None


def search_path(config_dirs: tuple[Path, ...]) -> str:
    """Return the override that adds the user's folders to Hydra's."""
    return f"hydra.searchpath={literal([f'file://{folder}' for folder in config_dirs])}"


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
    """Compose, which is slow, only once for as long as the stamps of the user's files stay the same."""
    own = _checked_files(
        [path for path, is_read in own_files(dict(chosen), config_dirs).items() if is_read], config_dirs
    )
    overrides = [f"{group}={literal(name)}" for group, name in chosen]
    if config_dirs:
        overrides.append(search_path(config_dirs))
    with hydra_session():
        try:
            config = hydra.compose(primary, overrides, return_hydra_config=True)
        except (ValueError, AssertionError, AttributeError) as error:  # Hydra's, for a malformed section
            cause = str(error).partition("\n")[0] if isinstance(error, ValueError) else ""
            mend = cause or "the file's `defaults` list or `hydra` section is empty or malformed"
            raise InputError(f"{' '.join(overrides)}: {mend}") from None
        except RecursionError:
            raise InputError(f"{' '.join(overrides)}: a `defaults` list leads back to itself") from None
    tree = cast(Tree, OmegaConf.to_container(config))
    if "experiment" in tree:
        header = "`# @package _global_` as its first line, with no byte-order mark"
        raise InputError(f"experiment={dict(chosen).get('experiment')}: the file needs {header}")
    for group in GROUPS & tree.keys():
        if not isinstance(tree[group], dict):
            mend = f"to choose a preset, write `defaults: [override /{group}: {tree[group]}]`"
            raise InputError(f"{group} should hold keys; {mend}")
    settings = tree.pop("hydra")
    choices = settings["runtime"]["choices"]
    for group in GROUPS & tree.keys():
        if (version := tree[group].pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            file = preset_files(group, config_dirs).get(choices.get(group)) or group
            mend = "upgrade shardsweep, or calibrate again"
            raise InputError(f"{file}: format_version is {version!r:.20}, not {FORMAT_VERSION}; {mend}")
    swept = {key: value for key, value in flatten(settings).items() if key.startswith(_SWEPT)}
    return Composed(
        tree,
        {group: name for group, name in choices.items() if group in GROUPS and name},
        {key.removeprefix(_SWEPT): str(values) for key, values in swept.items()},
        own,
    )


def _checked_files(paths: list[Path], config_dirs: tuple[Path, ...]) -> list[Path]:
    """Read and return these files, and the user's others that they name. Hydra sets no limits on them."""
    others = [path for folder in config_dirs for path in folder.glob("*/*.yaml") if path not in paths]
    for path in paths:
        named = re.findall(r"[\w.-]+", repr(read_yaml(path).get("defaults")))
        paths += [other for other in others if other not in paths and {other.stem, other.name} & {*named}]
    return paths


OmegaConf.register_new_resolver("example", lambda name: str(EXAMPLES / name), replace=True)


def resolve(tree: Tree) -> Tree:
    """Return a tree with each ``${key}`` replaced by that key's value, and ``${example:FILE}`` by a path."""
    if not (count := repr(tree).count("${")):
        return tree
    if count > MAX_INTERPOLATIONS:
        raise InputError(
            f"a job's values may hold {MAX_INTERPOLATIONS} ${{...}}, not {count}: write some out"
        )
    try:
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
