"""A command's ``--help``, made from its docstring, its keys and the presets that ship."""

from pathlib import Path
from textwrap import fill
from typing import Any, Literal, get_args, get_origin

from sweep.config.keys import CommandKeys
from sweep.config.presets import GROUPS, compose, preset_files
from sweep.config.schema import ALIASES, key_types
from sweep.config.tree import flatten

_FLAGS = """Flags:
  -m, --multirun     a grid over each key given as a,b,c or range(start,stop,step)
  --config-dir DIR   also look for presets in DIR/model/, DIR/hardware/, DIR/experiment/ and so on"""


def usage(description: str, schema: type[CommandKeys]) -> str:
    """Return the help text. Constants that lie deeper than ``section.key`` are left to docs/keys.md."""
    defaults = compose(schema.primary, {}, ())
    values, types = flatten(defaults.tree), key_types(schema)
    lines = [f"usage: shardsweep {schema.primary} [flags] key=value ...", "", description, "Keys:"]
    for name in (key for key in types if "." not in key):
        inner = [key for key in types if key.rpartition(".")[0] == name]
        default = defaults.presets.get(name, values.get(name, getattr(schema, name, None)))
        if name in GROUPS or not inner:
            options = ", ".join(preset_files(name)) or ", ".join(_options(types[name]))
            note = "" if default is None else f"(default {default})"
            lines.append(_row(f"{name}=", f"{options} {note}".strip() or _kind(types[name])))
        if inner:
            lines.append(_row(f"{name}.", " ".join(_describe(key, types[key]) for key in inner)))
    return "\n".join([*lines, "", _FLAGS] if "experiment" in types else lines)


def _kind(types: tuple[Any, ...]) -> str:
    return (
        "PATH" if Path in types else "true, false" if bool in types else "NAME" if str in types else "NUMBER"
    )


def _options(types: tuple[Any, ...]) -> list[str]:
    return [str(option) for hint in types if get_origin(hint) is Literal for option in get_args(hint)]


def _describe(key: str, types: tuple[Any, ...]) -> str:
    names = [key, *(alias for alias, target in ALIASES.items() if target == key)]
    text = "/".join(name.partition(".")[2] for name in names)
    return f"{text}={'|'.join(options)}" if len(options := _options(types)) > 1 else text


def _row(key: str, text: str) -> str:
    return fill(text, 100, initial_indent=f"  {key:<13} ", subsequent_indent=" " * 16, break_long_words=False)
