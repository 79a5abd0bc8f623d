"""From arguments to a command's keys. ``PRECEDENCE`` lists the sources of values, in order."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from simlib.formats.measured.training_log import Measured, measured_in
from simlib.formats.models.deepflow import read_hardware
from simlib.spec.errors import InputError
from simlib.spec.switches import SWITCHES
from sweep.config.arguments import Arguments
from sweep.config.job_file import TrainerFile, read_job, sha256_of, trainer_file
from sweep.config.keys import CommandKeys, JobKeys
from sweep.config.old_frameworks import complete_framework, warn_of_retired
from sweep.config.presets import GROUPS, Composed, compose, own_files, preset_files, resolve
from sweep.config.schema import ALIASES, HARDWARE_FILE, key_types, validate
from sweep.config.tree import Tree, assign, flatten
from sweep.config.yaml_file import read_yaml

K = TypeVar("K", bound=CommandKeys)

USUAL_FRAMEWORK = "megatron"
FRAMEWORK_OF_KIND = {"dlrm": "torchrec"}


@dataclass(frozen=True)
class Layered:
    """A command's values before they are checked."""

    tree: Tree
    presets: dict[str, str]
    sha256: dict[str, str]
    """Of each of the user's files that went into the values."""
    baseline: Tree = field(default_factory=dict)
    """The knobs of a trainer's file, where a search is free to change them."""
    preset_values: Tree | None = None
    """By key, what the presets alone give; None if an experiment has changed them."""
    free_switches: frozenset[str] = frozenset()
    """Those that a search may choose, since at most a preset or its baseline gives them."""
    measured: Measured | None = None
    """What a log in ``job=`` measured, unless the command line has changed the job that it ran."""


@dataclass(frozen=True)
class _JobFile:
    """What ``job=`` names: the sections of a job.yaml, or a trainer's file, or nothing."""

    sections: Tree = field(default_factory=dict)
    trainer_file: TrainerFile | None = None
    presets: dict[str, str] = field(default_factory=dict)
    """Those that the file names or implies, and that still exist."""
    sha256: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Merge:
    """What the sources read, and the values that they have set so far."""

    arguments: Arguments
    is_search: bool
    composed: Composed
    job: _JobFile
    tree: Tree = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)
    baseline: Tree = field(default_factory=dict)
    from_trainer: Tree = field(default_factory=dict)
    """By key, the values that a trainer's file gives, but for a search's baseline."""


def _from_presets(merge: _Merge) -> None:
    """Take the command's defaults, its presets and an experiment, which Hydra has merged in that order."""
    composed = merge.composed
    merge.tree.update(composed.tree)
    merge.sha256.update({str(path): sha256_of(path) for path in composed.files})
    for path, is_read in own_files(composed.presets, merge.arguments.config_dirs).items():
        if not is_read:
            warnings.warn(f"{path} is ignored: another preset has its name, so rename it", stacklevel=1)


def _from_job_yaml(merge: _Merge) -> None:
    """Take each section of a job.yaml, unless the command line names a preset for it."""
    for name, section in merge.job.sections.items():
        if name in merge.arguments.presets:
            continue
        # Those are merged, so that a constant which the file's release lacked stays the preset's.
        if name not in ("hardware", "framework", "routing"):
            merge.tree.pop(name, None)
        assign(merge.tree, str(name), section)


def _from_trainer_file(merge: _Merge) -> None:
    """Take a trainer's settings, but for a model or a layout whose preset the command line names.

    A search is free to change the layout, so there the knobs go to the baseline.
    """
    if merge.job.trainer_file is None:
        return
    sections = merge.job.trainer_file.sections(merge.tree["framework"]["name"], merge.arguments.values)
    for name, section in sections.items():
        if name == "parallelism" and merge.is_search:
            merge.baseline.update(section)
            continue
        merge.from_trainer.update(flatten({name: section}))
        if name not in ("model", "parallelism") or name not in merge.arguments.presets:
            if name == "model":
                merge.tree.pop(name, None)
            assign(merge.tree, name, section)


def _from_hardware_file(merge: _Merge) -> None:
    """Take the DeepFlow file that ``hardware.deepflow`` names, in an earlier source or as a key."""
    if named := (flatten(merge.tree) | merge.arguments.values).get(HARDWARE_FILE):
        merge.tree["hardware"].pop(HARDWARE_FILE.partition(".")[2], None)
        path = Path(str(named)).expanduser().absolute()
        for key, value in read_hardware(path).items():
            assign(merge.tree, f"hardware.{key}", value)
        merge.sha256[str(path)] = sha256_of(path)


def _from_command_line(merge: _Merge) -> None:
    """Take the ``key=value`` words."""
    for key, value in merge.arguments.values.items():
        if key not in GROUPS and key != HARDWARE_FILE:
            assign(merge.tree, key, value)


PRECEDENCE = (_from_presets, _from_job_yaml, _from_trainer_file, _from_hardware_file, _from_command_line)
"""The sources of a command's values. Each overrides those before it."""


def load_keys(schema: type[K], arguments: Arguments) -> K:
    """Return the keys of a command that works on no job."""
    layered = layer(schema, arguments)
    keys = validate(schema, layered.tree)
    keys.check()
    return keys


def layer(schema: type[CommandKeys], arguments: Arguments) -> Layered:
    """Merge every source of values, with ``${...}`` resolved and paths made absolute."""
    for key, values in arguments.axes.items():
        raise InputError(
            f"{key} has {len(values)} values: add -m for a grid, or in a search write [a,b]. "
            "A number takes a decimal point, and no comma"
        )
    is_search = issubclass(schema, JobKeys) and schema.takes_choices
    for key in schema.command_line_only:
        if key not in arguments.values:
            raise InputError(f"give {key}=FILE on the command line: no file may choose a program to run")
    job = _job_file(arguments, is_search) if issubclass(schema, JobKeys) else _JobFile()
    presets = job.presets | arguments.presets
    composed = _with_default_framework(schema, presets, arguments)
    complete_framework(composed.tree)
    preset_values = None if "experiment" in presets else flatten(composed.tree)
    merge = _Merge(arguments, is_search, composed, job, sha256=dict(job.sha256))
    for source in PRECEDENCE:
        source(merge)
        _rename_aliases(merge.tree)
    # An experiment or a job file may also hold the section of another command.
    foreign = GROUPS - key_types(schema).keys()
    tree = resolve({name: value for name, value in merge.tree.items() if name not in foreign})
    for key, value in flatten(tree).items():
        if Path in key_types(schema).get(key, ()) and isinstance(value, str):
            assign(tree, key, str(Path(value).expanduser().absolute()))
        elif tuple[Path, ...] in key_types(schema).get(key, ()) and isinstance(value, list):
            assign(tree, key, [str(Path(str(each)).expanduser().absolute()) for each in value])
    warn_of_retired(tree)
    switches, measured = _free_switches(merge), _measured(merge)
    return Layered(tree, composed.presets, merge.sha256, merge.baseline, preset_values, switches, measured)


def _measured(merge: _Merge) -> Measured | None:
    if merge.job.trainer_file is None:
        return None
    values = flatten(merge.tree)
    if any(values.get(ALIASES.get(key, key)) != value for key, value in merge.from_trainer.items()):
        return None
    knobs = (key for key in merge.arguments.values if key.partition(".")[0] == "parallelism")
    if not merge.is_search and any(key not in merge.from_trainer for key in knobs):
        return None
    measured = measured_in(merge.job.trainer_file.text)
    return None if measured == Measured() else measured


def _free_switches(merge: _Merge) -> frozenset[str]:
    """Return the switches that neither the command line, an experiment nor a job file holds."""
    files = [path for path in merge.composed.files if path.parent.name == "experiment"]
    if name := merge.composed.presets.get("experiment"):
        files.append(preset_files("experiment", merge.arguments.config_dirs)[name])
    given = {*merge.arguments.values, *(key for path in files for key in flatten(read_yaml(path)))}
    if "framework" not in merge.arguments.presets:
        given |= flatten(merge.job.sections).keys()
    if merge.job.trainer_file and not merge.is_search:
        return frozenset()
    held = {ALIASES.get(key, key) for key in given}
    return frozenset(name for name in SWITCHES if f"framework.{name}" not in held)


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
    default = (
        str(known["hardware.default_framework"])
        if is_transformer
        else FRAMEWORK_OF_KIND.get(str(known["model.kind"]), "generic")
    )
    return compose(schema.primary, presets | {"framework": default}, arguments.config_dirs)


def _job_file(arguments: Arguments, is_search: bool) -> _JobFile:
    """Open what ``job=`` names. That comes before composing, since the file may choose presets."""
    script_values = flatten({"script": arguments.values.get("script") or {}}) | arguments.values
    script_values = {
        key.removeprefix("script."): each for key, each in script_values.items() if key.startswith("script.")
    }
    if arguments.values.get("job") is None:
        if script_values:
            raise InputError("script. keys give values to a launch script: name one with job=")
        return _JobFile()
    if "experiment" in arguments.values:
        raise InputError("job= and experiment= each set the whole job: give one of them")
    path = Path(arguments.values["job"]).expanduser()
    if not is_search and (path / "best").is_dir():  # a search's own job has no layout
        path /= "best"
    if file := trainer_file(path, script_values):
        if not any(key.partition(".")[0] == "hardware" for key in arguments.values):
            warnings.warn(f"{path} names no hardware, so the default is taken: set hardware=", stacklevel=1)
        return _JobFile(trainer_file=file, presets=file.presets)
    sections, origin = read_job(path)
    presets = {
        group: name
        for group, name in origin.presets.items()
        if name in preset_files(group, arguments.config_dirs)
    }
    if "framework" not in presets:  # the default framework stands in, and its trainer may be another
        complete_framework(sections)
    return _JobFile(sections, presets=presets, sha256=origin.sha256)


def _rename_aliases(tree: Tree) -> None:
    for alias, key in ALIASES.items():
        section, _, name = alias.partition(".")
        if isinstance(tree.get(section), dict) and name in tree[section]:
            assign(tree, key, tree[section].pop(name))
