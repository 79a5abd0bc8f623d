"""Dataclasses as the schema: which keys exist, and whether their values are in range."""

import json
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from simlib.spec.errors import InputError, nearest_name
from simlib.spec.parallelism import OTHER_NAMES
from simlib.spec.switches import SWITCHES
from sweep.config.tree import Tree, flatten

T = TypeVar("T")

ALIASES = {f"parallelism.{alias}": f"parallelism.{knob}" for alias, knob in OTHER_NAMES.items()}
ALIASES |= {f"parallelism.{name}": f"framework.{name}" for name in SWITCHES}
HARDWARE_FILE = "hardware.deepflow"
"""A key that is no field: the file that it names sets others."""
_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


@cache
def _walk(schema: type, prefix: str) -> dict[str, tuple[Any, ...]]:
    hints, found = get_type_hints(schema), {}
    for field in fields(schema):
        found[prefix + field.name] = types = _alternatives(hints[field.name])
        for section in filter(is_dataclass, types):
            found |= _walk(section, f"{prefix}{field.name}.")  # type: ignore[arg-type]
    if not prefix and "hardware.name" in found:
        found[HARDWARE_FILE] = (Path,)
    return found


def key_types(schema: type) -> dict[str, tuple[Any, ...]]:
    """Return every dotted key of a schema, sections included, with the types that it may hold."""
    return _walk(schema, "")


def options_of(types: tuple[Any, ...]) -> list[str]:
    """Return the values that a key's types list."""
    return [str(option) for hint in types if get_origin(hint) is Literal for option in get_args(hint)]


def types_of(schema: type, key: str) -> tuple[Any, ...]:
    """Return the types that a key may hold, or refuse the key."""
    known = key_types(schema)
    if key in known:
        return known[key]
    for hint in known.get(key.rpartition(".")[0], ()):
        if get_origin(hint) is dict:
            return _alternatives(get_args(hint)[1])
    raise _unknown_key(schema, key)


def _unknown_key(schema: type, key: str) -> InputError:
    if key == "parallelism.dp":
        return InputError("parallelism.dp is derived, as devices / (kp1·kp2·pp): set those instead")
    known = [*key_types(schema), *(alias for alias in ALIASES if ALIASES[alias] in key_types(schema))]
    section, _, name = key.rpartition(".")
    misplaced = [other for other in known if other.rpartition(".")[2] == name]
    siblings = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == section]
    hint = nearest_name(name, siblings)
    if misplaced and not (section and hint.endswith("?")):
        hint = f"did you mean {' or '.join(misplaced)}?"
    elif section and siblings:
        hint = hint.replace("did you mean ", f"did you mean {section}.")
    elif section:
        hint = nearest_name(key, known)
        hint = hint if hint.endswith("?") else nearest_name(key, (top for top in known if "." not in top))
    return InputError(f"unknown key {key:.80}: {hint}")


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    # pydantic takes no config for a plain dataclass, but hands it down from a container.
    return TypeAdapter(list[schema], config=_STRICT)


def validate(schema: type[T], tree: Tree) -> T:
    """Return a tree as its dataclass, or refuse its first fault.

    The tree goes through JSON, where strict pydantic takes a list for a tuple and a dictionary for a
    dataclass, but still no boolean or fraction for a count.
    """
    try:
        keys: T = _adapter(cast(type, schema)).validate_json(json.dumps([tree], default=str))[0]
    except ValidationError as error:
        faults = error.errors()
        unknown = [fault for fault in faults if fault["type"] == "unexpected_keyword_argument"]
        raise _explain(schema, unknown or faults) from None
    for key, value in flatten(tree).items():  # a Literal of numbers takes true for 1, even when strict
        if isinstance(value, bool) and bool not in key_types(schema).get(key, (bool,)):
            raise InputError(f"{key}={str(value).lower()}: should be a number")
    return keys


def _explain(schema: type, faults: list[ErrorDetails]) -> InputError:
    fault = faults[0]
    if isinstance(own := fault.get("ctx", {}).get("error"), InputError):  # a dataclass's own check
        return own
    key, value = _key_of(schema, fault), fault["input"]
    if fault["type"] == "unexpected_keyword_argument":
        key = f"{key}.{fault['loc'][-1]}".lstrip(".")
        return _unknown_key(schema, next(iter(flatten({key: value})), key))
    if fault["type"] == "missing" or value is None:
        return InputError(f"{key} has no value: set {key}=...")
    wanted = [each["msg"].removeprefix("Input ") for each in faults if _key_of(schema, each) == key]
    message = f"{key}={str(value)[:80]}: {', or '.join(dict.fromkeys(wanted))}"
    if fault["type"] == "literal_error" and isinstance(value, str):
        options = {option.lower(): option for option in options_of(key_types(schema)[key])}
        for close in get_close_matches(value.lower(), options, n=1, cutoff=0.8):  # fp32 is no typo for fp8
            message += f"; did you mean {options[close]}?"
    if fault["type"] in ("float_type", "int_type") and isinstance(value, str):
        message += ", with no quotes or unit, as in 80 or 2e12"
    return InputError(message)


def _key_of(schema: type, fault: ErrorDetails) -> str:
    """Return the dotted key of a fault, without the list indices and union members in its location."""
    key = ""
    for part in fault["loc"]:
        longer = f"{key}.{part}".lstrip(".")
        key = longer if longer in key_types(schema) else key
    return key


def dump(keys: Any, *, defaults: bool = True) -> Tree:
    """Return a dataclass as plain values, with or without the fields that are at their default."""
    tree: Tree = _adapter(keys.__class__).dump_python([keys], mode="json", exclude_defaults=not defaults)[0]
    return tree
