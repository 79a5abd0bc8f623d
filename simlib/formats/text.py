"""A user's file as text, JSON or YAML, within limits, and the numbers in it."""

import gzip
import json
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import yaml

from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY

MAX_BYTES = 2**20
MAX_DEPTH = 16
MAX_ALIASES = 16


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return a file's text, unzipped if it is gzipped."""
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if content.startswith(b"\x1f\x8b") and len(content) <= max_bytes:
        try:
            content = gzip.GzipFile(fileobj=BytesIO(content)).read(max_bytes + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file ({error}): copy it again") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: this file may hold at most {max_bytes} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_json(path: Path, max_bytes: int = MAX_BYTES, object_hook: Callable[[Any], Any] | None = None) -> Any:
    text = read_text(path, max_bytes)
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}; mend the JSON there") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: the JSON is nested too deeply, or holds too long a number") from None


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> dict[Any, Any]:
    """Return a file's keys and values, or name the line that is at fault."""
    text = read_text(path)
    try:
        _check_shape(path, text)
        return yaml.load(text, loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}; mend the YAML there") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None


def _check_shape(path: Path, text: str) -> None:
    """Refuse what is no mapping, or would take very long to expand, before anything is built."""
    depth = aliases = 0
    for event in yaml.parse(text):
        if depth == 0 and isinstance(event, yaml.ScalarEvent | yaml.SequenceStartEvent):
            raise InputError(f"{path} should hold lines of `key: value`")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise InputError(f"{path}: a config file may have {MAX_DEPTH} levels and {MAX_ALIASES} aliases")


def quantity(value: Any, where: str) -> float:
    """Return a finite number that is not negative. ``where`` names the file and the field."""
    if type(value) not in (int, float) or not 0 <= value <= MAX_QUANTITY:
        raise InputError(f"{where} {_shown(value)}: give a number from 0 to {MAX_QUANTITY:g}")
    return float(value)


def whole_number(value: Any, where: str, least: int = 0) -> int:
    if type(value) is not int or not least <= value < 2**31:
        raise InputError(f"{where} {_shown(value)}: give a whole number of at least {least}")
    return value


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "holds several values"
    return "is missing" if value is None else f"is {value!r:.40}"
