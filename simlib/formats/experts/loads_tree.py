"""Expert loads in lists and dictionaries, whether JSON or torch saved them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from simlib.formats.experts import ascend_map, sglang
from simlib.formats.experts.counts import (
    Counts,
    Hints,
    Loads,
    check_size,
    checked,
    from_array,
    from_rows,
    numbered,
)
from simlib.formats.text import quantity
from simlib.spec.errors import InputError

MAX_WRAPPERS = 4
DUMPS: dict[str, Callable[[dict[Any, Any], Path], Counts]] = {
    sglang.STAT_KEY: sglang.stat_counts,
    sglang.PER_PASS_KEY: sglang.per_pass_counts,
}
"""The reader of each tool's dump, by a key that only that dump has."""


def counts_of(tree: Any, path: Path, hints: Hints) -> Counts:
    """Read an array, a tool's dump, or layers by number, any of which may lie under a wrapper key."""
    for _ in range(MAX_WRAPPERS + 1):
        if not isinstance(tree, dict):
            return from_array(tree, str(path), hints)
        if ascend_map.MAP_KEY in tree or sglang.MAP_KEY in tree:
            raise InputError(f"{path} is an expert map, not loads: check it with place map=FILE")
        if "placement" in tree:
            raise InputError(f"{path} holds a placement, not loads: give the recorded counts")
        for key, read in DUMPS.items():
            if key in tree:
                return read(tree, path)
        if any(numbered(key, "layer") is not None for key in tree):
            return _by_layer(tree, path)
        inner = [key for key, value in tree.items() if _holds_layers(value)]
        if len(inner) != 1:
            found = f"loads under each of {', '.join(map(str, inner)):.80}" if inner else "no loads"
            raise InputError(f'{path} has {found}: give one set, as in {{"0": [counts], "1": [counts]}}')
        tree = tree[inner[0]]
    raise InputError(f"{path}: the loads may lie under at most {MAX_WRAPPERS} keys")


def _holds_layers(value: Any) -> bool:
    """Tell loads from metadata, which is flat."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(part, list | dict) or hasattr(part, "ndim") for part in parts) or (
        getattr(value, "ndim", 0) > 1
    )


def _by_layer(tree: dict[Any, Any], path: Path) -> Counts:
    rows: dict[int, dict[int, float] | Loads] = {}
    width = None
    check_size(len(tree), 0, str(path))
    for layer, row in _by_number(tree, "layer", str(path)).items():
        where = f"{path}, layer {layer}"
        if isinstance(row, dict):
            check_size(0, len(row), where)
            cells = _by_number(row, "expert", where).items()
            rows[layer] = {expert: quantity(count, f"{where}, expert {expert}") for expert, count in cells}
            continue
        rows[layer] = counts = checked(row, where)
        width = width or counts.size
        if counts.shape != (width,):
            raise InputError(f"{where} has the shape {list(counts.shape)}: give one list of {width} counts")
    return from_rows(rows, path)


def _by_number(tree: dict[Any, Any], noun: str, where: str) -> dict[int, Any]:
    found = {}
    for key, value in tree.items():
        number = numbered(key, noun)
        if number is None or number in found:
            raise InputError(f"{where} has the key {key!r:.40}: each key should be another {noun}'s number")
        found[number] = value
    return found
