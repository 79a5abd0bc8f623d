"""A user's file as text, JSON or YAML, within limits, and the numbers in it."""

import json
from collections.abc import Callable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

import yaml

from simlib.formats.files import read_bytes
from simlib.formats.limits import CONFIG_BYTES, MAX_DEPTH
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY

MAX_YAML_VALUES = 2**16
MAX_WHOLE = 2**31 - 1
_NOT_UTF_8 = (
    "is not UTF-8 text (it may be UTF-16, a Windows code page or a workbook): save it as UTF-8 text or CSV"
)


def read_text(path: Path, max_bytes: int = CONFIG_BYTES) -> str:
    """Return a file's text, in which every kind of line end is a newline."""
    try:
        text = TextIOWrapper(BytesIO(read_bytes(path, max_bytes)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} {_NOT_UTF_8}") from None
    check_text(path, text)
    return text


def check_text(path: Path, start: str) -> None:
    if "\0" in start[:8]:
        raise InputError(f"{path} {_NOT_UTF_8}")


def read_json(path: Path, max_bytes: int = CONFIG_BYTES) -> Any:
    text = read_text(path, max_bytes)
    if not text or text.isspace():
        raise InputError(f"{path} is empty: give a JSON file")
    return parse_json(path, text)


def parse_json(path: Path, text: str, line: int = 1) -> Any:
    """Return the value in a part of a file, which starts at ``line``."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"{path}, line {line + error.lineno - 1}"
        raise InputError(f"{where}: {error.msg}; mend the JSON there") from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path}: the JSON is nested too deeply (past some 1,000 levels), or holds too long a number"
        ) from None


def read_yaml(path: Path, load: Callable[[str], Any] = yaml.safe_load) -> dict[Any, Any]:
    """Return a file's keys and values, or name the line that is at fault."""
    text = read_text(path)
    try:
        _check_shape(path, text)
        return load(text) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem!s:.200}; mend the YAML there") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line} has a control character: remove it") from None
    except InputError:
        raise
    except (ValueError, ArithmeticError, LookupError, AttributeError) as error:  # PyYAML's, on `!!int x`
        raise InputError(f"{path}: a number, date or tagged value is malformed ({error!s:.80})") from None


def _check_shape(path: Path, text: str) -> None:
    """Refuse what is no mapping, or would take very long to expand, before anything is built."""
    values = 0
    within: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text):
        if not within and isinstance(event, yaml.NodeEvent) and not _is_plain_mapping(event):
            raise InputError(f"{path} should hold lines of `key: value`")
        if isinstance(event, yaml.CollectionStartEvent):
            within.append((event.anchor, values))
            anchored[event.anchor] = MAX_YAML_VALUES  # an alias inside it would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = within.pop()
            anchored[anchor] = values - before
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(within) > MAX_DEPTH or values > MAX_YAML_VALUES:
            raise InputError(
                f"{path}: YAML may have {MAX_DEPTH} levels, and {MAX_YAML_VALUES:,} values "
                "with its aliases written out; give a simpler file"
            )


def _is_plain_mapping(event: yaml.Event) -> bool:
    return isinstance(event, yaml.MappingStartEvent) and event.tag is None


def fields_of(tree: Any) -> dict[str, Any]:
    """Return a mapping under keys in lower case, without spaces around them. Anything else has no fields."""
    return {str(key).strip().lower(): value for key, value in tree.items()} if isinstance(tree, dict) else {}


def quantity(value: Any, where: str) -> float:
    """Return a finite number that is not negative. ``where`` names the file and the field."""
    if type(value) not in (int, float) or not 0 <= value <= MAX_QUANTITY:
        raise InputError(f"{where} {_shown(value)}: give a number from 0 to {MAX_QUANTITY:g}")
    return float(value)


def whole_number(value: Any, where: str, least: int = 0, most: int = MAX_WHOLE) -> int:
    if type(value) not in (int, float) or not least <= value <= most or value % 1:
        is_large = type(value) in (int, float) and value > most
        span = f"from {least} to {most}" if is_large or most != MAX_WHOLE else f"of at least {least}"
        raise InputError(f"{where} {_shown(value)}: give a whole number {span}")
    return int(value)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "holds several values"
    if isinstance(value, str) and value.replace(".", "", 1).isdigit():
        return f"is {value!r:.40}, in quotes"
    return "is missing" if value is None else f"is {value!r:.40}".removesuffix(".0")
