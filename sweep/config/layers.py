"""From arguments to a command's keys: presets, then the ``job=`` file, then ``key=value`` words."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from simlib.formats.launch.megatron_args import Flags
from simlib.formats.models.deepflow import read_hardware
from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments
from sweep.config.job_file import flag_sections, read_flags, read_job, sha256_of
from sweep.config.keys import CommandKeys, JobKeys
from sweep.config.presets import GROUPS, Composed, compose, own_files, preset_files, resolve
from sweep.config.schema import ALIASES, HARDWARE_FILE, key_types, validate
from sweep.config.tree import Tree, assign, flatten

K = TypeVar("K", bound=CommandKeys)

USUAL_FRAMEWORK = "megatron"


@dataclass(frozen=True)
class Layered:
    """A command's values before they are checked."""

    tree: Tree
    presets: dict[str, str]
    sha256: dict[str, str]
    """Of each of the user's files that went into the values."""
    baseline: Tree = field(default_factory=dict)
    """The knobs of a trainer's flags, where a search is free to change them."""
    preset_values: Tree | None = None
    """By key, what the presets alone give; None if an experiment has changed them."""


def load_keys(schema: type[K], arguments: Arguments) -> K:
    """Return the keys of a command that works on no job."""
    layered = layer(schema, arguments)
    keys = validate(schema, layered.tree)
    keys.check()
    keys.spare(map(Path, layered.sha256))
    return keys


def layer(schema: type[CommandKeys], arguments: Arguments) -> Layered:
    """Merge every source of values, with ``${...}`` resolved and paths made absolute."""
    for key, values in arguments.axes.items():
        raise InputError(
            f"{key} has {len(values)} values: add -m for a grid, or in a search write [a,b]. "
            "A number takes a decimal point, and no comma"
        )
    is_search = issubclass(schema, JobKeys) and schema.takes_choices
    saved, presets, sha256, flags = _saved_job(arguments, is_search)
    presets |= arguments.presets
    composed = _with_default_framework(schema, presets, arguments)
    sha256 |= {str(path): sha256_of(path) for path in composed.files}
    for path, is_read in own_files(composed.presets, arguments.config_dirs).items():
        if not is_read:
            warnings.warn(f"{path} is ignored: another preset has its name, so rename it", stacklevel=1)

    preset_values = None if "experiment" in presets else flatten(composed.tree)
    tree = composed.tree
    for name in (name for name in saved if name not in arguments.presets):
        # Those two are merged, so that a constant which the file's release lacked stays the preset's.
        if name not in ("hardware", "framework"):
            tree.pop(name, None)
        assign(tree, str(name), saved[name])
    # An experiment or a job file may also hold the section of another command.
    tree = {name: value for name, value in tree.items() if name in key_types(schema) or name not in GROUPS}
    baseline = _merge_flags(tree, flags, arguments, is_search) if flags else {}
    _rename_aliases(tree)
    if named := (flatten(tree) | arguments.values).get(HARDWARE_FILE):
        tree["hardware"].pop(HARDWARE_FILE.partition(".")[2], None)
        path = Path(str(named)).expanduser().absolute()
        for key, value in read_hardware(path).items():
            assign(tree, f"hardware.{key}", value)
        sha256[str(path)] = sha256_of(path)
    for key, value in arguments.values.items():
        if key not in GROUPS and key != HARDWARE_FILE:
            assign(tree, key, value)
    _rename_aliases(tree)
    tree = resolve(tree)
    for key, value in flatten(tree).items():
        if Path in key_types(schema).get(key, ()) and isinstance(value, str):
            assign(tree, key, str(Path(value).expanduser().absolute()))
    return Layered(tree, composed.presets, sha256, baseline, preset_values)


def _with_default_framework(
    schema: type[CommandKeys], presets: dict[str, str], arguments: Arguments
) -> Composed:
    """Compose. A job's framework, unless something chooses one, follows from its hardware and its model."""
    is_open = issubclass(schema, JobKeys) and "framework" not in presets
    # Composing is slow, so the usual answer is tried at once, unless it could hide an experiment's choice.
    guess = {"framework": USUAL_FRAMEWORK} if is_open and "experiment" not in presets else {}
    composed = compose(schema.primary, presets | guess, arguments.config_dirs)
    if not is_open or ("framework" in composed.presets and not guess):
        return composed
    known = flatten(composed.tree) | arguments.values
    is_transformer = known.get("model.kind", "transformer") in ("transformer", "hf")
    default = str(known["hardware.default_framework"]) if is_transformer else "generic"
    return compose(schema.primary, presets | {"framework": default}, arguments.config_dirs)


def _merge_flags(tree: Tree, flags: Flags, arguments: Arguments, is_search: bool) -> Tree:
    """Put a trainer's flags into the tree. For a search, return their knobs instead, as its baseline."""
    sections = flag_sections(flags, tree["framework"]["name"], arguments.values)
    model, knobs = sections.pop("model"), sections.pop("parallelism")
    if "model" not in arguments.presets:
        tree["model"] = model
    if not is_search and "parallelism" not in arguments.presets:
        sections["parallelism"] = knobs
    for name, section in sections.items():
        assign(tree, name, section)
    return dict(knobs) if is_search else {}


def _saved_job(
    arguments: Arguments, is_search: bool
) -> tuple[Tree, dict[str, str], dict[str, str], Flags | None]:
    """Return the ``job=`` file's sections, its presets that still exist, its hashes, and its flags."""
    if arguments.values.get("job") is None:
        return {}, {}, {}, None
    if "experiment" in arguments.values:
        raise InputError("job= and experiment= each set the whole job: give one of them")
    path = Path(arguments.values["job"]).expanduser()
    if not is_search and (path / "best").is_dir():  # a search's own job has no layout
        path /= "best"
    if flags := read_flags(path):
        if not any(key.partition(".")[0] == "hardware" for key in arguments.values):
            warnings.warn(f"{path} names no hardware, so the default is taken: set hardware=", stacklevel=1)
        return (
            {},
            {"model": "transformer"} | ({"framework": "mindspeed"} if flags.is_mindspeed else {}),
            {},
            flags,
        )
    sections, origin = read_job(path)
    presets = {
        group: name
        for group, name in origin.presets.items()
        if name in preset_files(group, arguments.config_dirs)
    }
    return sections, presets, dict(origin.sha256), None


def _rename_aliases(tree: Tree) -> None:
    for alias, key in ALIASES.items():
        section, _, name = alias.partition(".")
        if isinstance(tree.get(section), dict) and name in tree[section]:
            assign(tree, key, tree[section].pop(name))
