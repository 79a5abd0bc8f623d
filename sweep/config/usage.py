"""A command's ``--help``, made from the docstrings of its keys and the presets that ship."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from textwrap import fill
from types import ModuleType
from typing import Any, get_origin

from sweep.config.grammar import literal
from sweep.config.keys import CommandKeys
from sweep.config.presets import GROUPS, Composed, compose, preset_files
from sweep.config.schema import ALIASES, key_types, options_of
from sweep.config.tree import flatten

WIDTH, KEY_WIDTH = 110, 28
_KINDS = {tuple[Path, ...]: "[PATH,..]", Path: "PATH", bool: "true|false", str: "NAME"}


def usage(description: str, schema: type[CommandKeys]) -> str:
    """Return the help text. Constants that lie deeper than ``section.key`` are left to the presets' files."""
    defaults, types = compose(schema.primary, {}, ()), key_types(schema)
    lines = [f"usage: shardsweep {schema.primary} {'[-m] ' * schema.has_grid}key=value ...", "", description]
    for owner in schema.__mro__:
        is_own = owner.__module__ == schema.__module__ and owner.__name__ == "Keys"
        if rows := list(_rows(owner, "", types, defaults, is_own)):
            lines += ["Its own keys:" if is_own else f"{(owner.__doc__ or '').rstrip('.')}:", *rows, ""]
    flags = {
        "-m, --multirun": "A grid over each key given as a,b,c or range(start,stop,step)." * schema.has_grid,
        "--config-dir DIR": "Also find presets in DIR/hardware/, DIR/model/ and so on."
        * ("hardware" in types),
    }
    if rows := [_row(flag, text) for flag, text in flags.items() if text]:
        lines += ["Flags:", *rows, ""]
    if schema.writes:
        lines.append(fill(f"It may write: {' '.join(schema.writes)}", WIDTH, break_on_hyphens=False))
    if "examples/" in description:
        lines.append("`shardsweep examples` copies the files in examples/ to this folder.")
    return "\n".join(lines).rstrip()


def _rows(
    owner: type, prefix: str, types: dict[str, tuple[Any, ...]], defaults: Composed, is_own: bool
) -> Iterator[str]:
    """Describe the keys that a class itself declares. A shared section's keys are only named."""
    if not is_dataclass(owner):
        return
    values, meanings = flatten(defaults.tree), docstrings(owner)
    for field in (each for each in fields(owner) if each.name in inspect.get_annotations(owner)):
        key = prefix + field.name
        inner = [other for other in types if other.rpartition(".")[0] == key]
        default = defaults.presets.get(key, values.get(key, field.default))
        is_shown = isinstance(default, str | int | float | Path)
        note = f"Default: {default if isinstance(default, str | Path) else literal(default)}." * is_shown
        if key in GROUPS:
            yield _row(f"{key}=NAME", f"{', '.join(preset_files(key))}. {note}")
        elif not inner:
            yield _row(f"{key}={_kind(types[key])}", f"{meanings.get(field.name, '')} {note}")
        section = types[key][0]
        if inner and is_own and section.__module__ == owner.__module__:
            yield from _rows(section, f"{key}.", types, defaults, is_own)
        elif inner:
            names = " ".join(_inner_name(other, types[other]) for other in inner)
            yield _row(f"{key}.", f"{meanings.get(field.name, '')} {names}")


def docstrings(owner: type | ModuleType) -> dict[str, str]:
    """Return the text under each field of a class or constant of a module, which Python itself drops."""
    tree = ast.parse(inspect.getsource(owner))
    return {
        ast.unparse(next(ast.iter_child_nodes(field))): str(ast.literal_eval(text.value))
        for field, text in pairwise(ast.iter_child_nodes(tree.body[0] if isinstance(owner, type) else tree))
        if isinstance(field, ast.AnnAssign | ast.Assign) and isinstance(text, ast.Expr)
    }


def _kind(types: tuple[Any, ...]) -> str:
    return "|".join(options_of(types)) or next(
        (_KINDS[hint] for hint in _KINDS if hint in types), _other(types)
    )


def _other(types: tuple[Any, ...]) -> str:
    containers: dict[Any, str] = {tuple: "[NAME,..]", dict: "{NAME:NUMBER,..}"}
    return containers.get(get_origin(types[0]), "NUMBER")


def _inner_name(key: str, types: tuple[Any, ...]) -> str:
    names = [key, *(alias for alias, target in ALIASES.items() if target == key)]
    text = "/".join(name.partition(".")[2] for name in names)
    return f"{text}={'|'.join(options)}" if len(options := options_of(types)) > 1 else text


def _row(key: str, text: str) -> str:
    indent, head = " " * KEY_WIDTH, f"  {key}  "
    body = fill(" ".join(text.split()), WIDTH, initial_indent=indent, subsequent_indent=indent)
    return head + body[len(head) :] if len(head) <= KEY_WIDTH else f"{head.rstrip()}\n{body}"
