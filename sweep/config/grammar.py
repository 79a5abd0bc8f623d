"""Values in Hydra's override grammar, read and written."""

import json
import re
from itertools import islice
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simlib.spec.errors import InputError

if TYPE_CHECKING:  # Hydra is slow to import, and plain numbers and words do without it
    from hydra.core.override_parser.types import Override

MAX_GRID_POINTS = 10_000
MAX_BRACKETS = 64

_PLAIN_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./+-]*|1f1b", re.ASCII | re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"(0|[1-9]\d{0,17})(\.\d{1,17})?|true|false|null", re.ASCII)
_LIST_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]*[^,\s]))\s*(?:,|$)""")
_QUOTED = re.compile(r"""(['"]).*\1""", re.DOTALL)


def literal(value: Any) -> str:
    """Return a value as Hydra reads it.

    >>> print(literal([1, True, None, "even", "résumé [1].csv"]))
    [1,true,null,even,'résumé [1].csv']
    """
    if isinstance(value, list | tuple):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, str):
        if _PLAIN_WORD.fullmatch(value):
            return value
        from hydra.core.override_parser.types import Quote, QuotedString

        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value).lower()


def read_values(key: str, text: str, names: tuple[str, ...] = ()) -> tuple[Any, ...]:
    """Return the one value of an override, or the values of a sweep. ``glob()`` picks from ``names``.

    >>> read_values("devices", "range(8,32,8)")
    (8, 16, 24)
    """
    if _PLAIN_WORD.fullmatch(text):
        return (text,)
    if _PLAIN_VALUE.fullmatch(text):
        return (json.loads(text),)
    from hydra.core.override_parser.types import Glob, RangeSweep, Transformer

    override = _parse(key, text)
    if not override.is_sweep_override():
        return (override.value(),)
    if isinstance(sweep := override.value(), Glob):
        return tuple(sweep.filter(list(names)))
    if not override.is_discrete_sweep():
        raise InputError(f"{key}={text:.80}: a grid takes a,b,c or range(start,stop,step)")
    if isinstance(sweep, RangeSweep) and not (
        sweep.step and all(abs(each or 0) < inf for each in (sweep.start, sweep.stop, sweep.step))
    ):
        raise InputError(f"{key}={text:.80}: a range takes finite numbers, and its step cannot be 0")
    values = islice(override.sweep_iterator(Transformer.identity), MAX_GRID_POINTS + 1)
    return tuple(map(_unquoted, values))


def _unquoted(value: Any) -> Any:
    """Return a sweep's element with plain strings in place of the parser's quoted ones."""
    from hydra.core.override_parser.types import QuotedString

    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {_unquoted(key): _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def read_texts(key: str, text: str, *, sweep: bool) -> tuple[Any, ...]:
    """Return names or paths as they were typed, where Hydra would trip on brackets, accents or ``=``.

    >>> read_texts("job", "run [2]/job.yaml,é=1.yaml", sweep=True)
    ('run [2]/job.yaml', 'é=1.yaml')
    """
    if text == "null" or _QUOTED.fullmatch(text):
        return read_values(key, text)
    return tuple(text.split(",")) if sweep else (text,)


def read_paths(key: str, text: str) -> list[Path]:
    """Return the files of ``FILE`` or ``[FILE,..]``, where quotes protect a comma."""
    if text == "null":
        return []
    is_list = text.startswith("[") and text.endswith("]")
    names = ["".join(item) for item in _LIST_ITEM.findall(text[1:-1])] if is_list else [text]
    if not names:
        raise InputError(f"{key}=[] names no file: list at least one")
    return list(dict.fromkeys(Path(name).expanduser().absolute() for name in names))


def _parse(key: str, text: str) -> "Override":
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    if sum(map(text.count, "[{(")) > MAX_BRACKETS:
        raise InputError(f"{key}: a value may have at most {MAX_BRACKETS} brackets")
    try:
        return OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except (HydraException, ValueError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{key}={text[:80]}: cannot read the value ({cause}); put text in quotes") from None
