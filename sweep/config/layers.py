"""From arguments to a command's keys: presets, then the ``job=`` file, then ``key=value`` words."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments
from sweep.config.job_file import read_job, sha256_of
from sweep.config.keys import CommandKeys
from sweep.config.presets import GROUPS, compose, own_files, preset_files, resolve
from sweep.config.schema import ALIASES, key_types, validate
from sweep.config.tree import Tree, assign, flatten

K = TypeVar("K", bound=CommandKeys)


@dataclass(frozen=True)
class Layered:
    """A command's values before they are checked."""

    tree: Tree
    presets: dict[str, str]
    sha256: dict[str, str]
    """Of each of the user's files that went into the values."""


def load_keys(schema: type[K], arguments: Arguments) -> K:
    """Return the keys of a command that works on no job."""
    return validate(schema, layer(schema, arguments).tree)


def layer(schema: type[CommandKeys], arguments: Arguments) -> Layered:
    """Merge every source of values, with ``${...}`` resolved and paths made absolute."""
    for key, values in arguments.axes.items():
        raise InputError(f"{key} has {len(values)} values: add -m for a grid, or in a search write [a,b]")
    saved, presets, sha256 = _saved_job(arguments)
    presets |= arguments.presets
    composed = compose(schema.primary, presets, arguments.config_dirs)
    if "framework" in composed.tree and "framework" not in composed.presets:
        known = flatten(composed.tree) | arguments.values
        is_transformer = known.get("model.kind", "transformer") in ("transformer", "hf")
        presets["framework"] = str(known["hardware.default_framework"]) if is_transformer else "generic"
        composed = compose(schema.primary, presets, arguments.config_dirs)
    for path, is_read in own_files(composed.presets, arguments.config_dirs).items():
        if is_read:
            sha256[str(path)] = sha256_of(path)
        else:
            warnings.warn(f"{path} is ignored: another preset has its name, so rename it", stacklevel=1)

    tree = composed.tree | {name: value for name, value in saved.items() if name not in arguments.presets}
    # An experiment or a job file may also hold the section of another command.
    tree = {name: value for name, value in tree.items() if name in key_types(schema) or name not in GROUPS}
    _rename_aliases(tree)
    for key, value in arguments.values.items():
        if key not in GROUPS:
            assign(tree, key, value)
    _rename_aliases(tree)
    tree = resolve(tree)
    for key, value in flatten(tree).items():
        if Path in key_types(schema).get(key, ()) and isinstance(value, str):
            assign(tree, key, str(Path(value).expanduser().absolute()))
    return Layered(tree, composed.presets, sha256)


def _saved_job(arguments: Arguments) -> tuple[Tree, dict[str, str], dict[str, str]]:
    """Return the ``job=`` file's sections, those of its presets that still exist, and its hashes."""
    if arguments.values.get("job") is None:
        return {}, {}, {}
    if "experiment" in arguments.values:
        raise InputError("job= and experiment= each set the whole job: give one of them")
    sections, origin = read_job(Path(arguments.values["job"]).expanduser())
    presets = {
        group: name
        for group, name in origin.presets.items()
        if name in preset_files(group, arguments.config_dirs)
    }
    return sections, presets, dict(origin.sha256)


def _rename_aliases(tree: Tree) -> None:
    for alias, key in ALIASES.items():
        section, _, name = alias.partition(".")
        if isinstance(tree.get(section), dict) and name in tree[section]:
            assign(tree, key, tree[section].pop(name))
