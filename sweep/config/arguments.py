"""The words after a command's name."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simlib.spec.errors import InputError, nearest_name
from sweep.config.grammar import read_paths, read_texts, read_values
from sweep.config.keys import CommandKeys
from sweep.config.presets import GROUPS, preset_files
from sweep.config.schema import ALIASES, key_types, types_of

FLAGS = ("-m", "--multirun", "-cd", "--config-dir", "--help")


@dataclass(frozen=True)
class Arguments:
    """A command line whose keys are known to exist."""

    values: dict[str, Any] = field(default_factory=dict)
    """The keys that have one value. A group's value is the name of a preset."""
    axes: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """The keys that have several."""
    multirun: bool = False
    config_dirs: tuple[Path, ...] = ()
    hydra_words: tuple[str, ...] = ()
    """Hydra's own settings, such as the launcher of a grid."""
    is_whole_process: bool = False
    """Whether the process ends with this command."""

    @property
    def presets(self) -> dict[str, str]:
        return {key: value for key, value in self.values.items() if key in GROUPS}

    def at(self, point: dict[str, Any]) -> "Arguments":
        """Return the arguments of one point of a grid."""
        return replace(self, values=self.values | point, axes={})


def parse(schema: type[CommandKeys], words: Iterable[str]) -> Arguments:
    """Read flags and ``key=value`` words, in any order. Of a key given twice, the last counts."""
    multirun, config_dirs, pairs, hydra_words = False, [], [], []
    rest = iter(words)
    for word in rest:
        name, equals, text = word.partition("=")
        if name in ("-m", "--multirun"):
            multirun = True
        elif name in ("-cd", "--config-dir"):
            config_dirs.append(_config_dir(text if equals else next(rest, "")))
        elif name.startswith("-") and name.lstrip("-") in key_types(schema):
            raise InputError(f"{name} is a key, and takes no dashes: write {name.lstrip('-')}=VALUE")
        elif name.startswith("-"):
            raise InputError(f"unknown flag {name:.80} (keys take no dashes): {nearest_name(name, FLAGS)}")
        elif not equals:
            raise InputError(f"{word[:80]!r} is not key=value: put no spaces around the =")
        elif name.lstrip("+").startswith(("hydra.", "hydra/")):
            hydra_words.append(word)
        else:
            pairs.append((name, text))
    flags = Arguments(multirun=multirun, config_dirs=tuple(config_dirs), hydra_words=tuple(hydra_words))
    return with_keys(schema, flags, pairs)


def with_keys(schema: type[CommandKeys], flags: Arguments, pairs: Iterable[tuple[str, str]]) -> Arguments:
    """Return arguments that have these flags and these keys. A ``+`` before a key changes nothing."""
    read = {}
    for name, text in pairs:
        key = ALIASES.get(name.lstrip("+"), name.lstrip("+"))
        read[key] = _read(key, text, types_of(schema, key), flags)
        if not text or not read[key]:
            raise InputError(f"{key}={text} gives no value")
    values = {key: found[0] for key, found in read.items() if len(found) == 1}
    return replace(flags, values=values, axes={key: found for key, found in read.items() if len(found) > 1})


def _read(key: str, text: str, types: tuple[Any, ...], flags: Arguments) -> tuple[Any, ...]:
    if key in GROUPS:
        if "(" in text:
            return tuple(map(str, read_values(key, text, tuple(preset_files(key, flags.config_dirs)))))
        return tuple(map(str, read_texts(key, text, sweep=True)))
    if tuple[Path, ...] in types and (Path not in types or (text.startswith("[") and text.endswith("]"))):
        return ([str(path) for path in read_paths(key, text)],)
    lists_choices = key.startswith("parallelism.") and text.startswith("[")
    if Path in types or (str in types and not lists_choices):
        return read_texts(key, text, sweep=flags.multirun and not key.startswith(("tracking.", "output_dir")))
    if dict[str, str] in types:
        tables = read_values(key, text)
        return tuple({k: str(v) for k, v in one.items()} if isinstance(one, dict) else one for one in tables)
    return read_values(key, text)


def _config_dir(text: str) -> Path:
    folder = Path(text).expanduser().resolve()
    if not text or not folder.is_dir():
        raise InputError(f"--config-dir {text}: no such folder; name the one that holds model/ or hardware/")
    return folder
