"""What the readers of expert loads share: the limits, the checks of each cell, and the result."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simlib.formats.text import quantity
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY, Count

MAX_LAYERS = 1024
MAX_EXPERTS = 4096
MAX_MAP_SLOTS = 2**19
MAX_LISTED_CELLS = 2**25
MAX_LISTED_ROWS = 2**21
MAX_HELD_CELLS = 2**26
"""Layers × experts, summed over the files that are read together."""

Loads = NDArray[np.float64]
Axes = Literal["step_layer_expert", "layer_device_slot"]


@dataclass(frozen=True, kw_only=True)
class RunLayout:
    """The layout of the run that wrote Megatron's logs, which do not state it."""

    ep: Count | None = None
    etp: Count = 1
    pp: Count | None = None
    vpp: Count = 1


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the user or the model says, where a file does not."""

    experts: int | None = None
    axes: Axes | None = None
    megatron: RunLayout | None = None


@dataclass(frozen=True)
class Counts:
    """One file's loads, ``[layer, expert]``."""

    loads: Loads
    is_sparse: bool = False
    """Whether unused experts are left out, so that the model may have more than the file shows."""
    rank: int | None = None
    """Set if this is one rank's share of a recording."""


def read_each(paths: Iterable[Path], read: Callable[[Path], Counts]) -> dict[Path, Counts]:
    """Read several files. A short one may name a high layer and expert, so their sum has a limit too."""
    found, cells = {}, 0
    for path in paths:
        found[path] = read(path)
        if (cells := cells + found[path].loads.size) > MAX_HELD_CELLS:
            raise InputError(
                f"{path} and the files before it have over {MAX_HELD_CELLS:,} layers × experts: give fewer"
            )
    return found


def checked(value: Any, where: str) -> NDArray[Any]:
    """Return an array or nested lists as an array, or name the first cell that is no count."""
    array = value if isinstance(value, np.ndarray) else _from_lists(value, where)
    if array.dtype.kind not in "iuf" or not array.size:
        raise InputError(f"{where} holds no numbers: give counts of the shape [layer, expert]")
    if not (array.min() >= 0 and float(array.max()) <= MAX_QUANTITY):
        cell = np.unravel_index(array.argmax() if array.min() >= 0 else array.argmin(), array.shape)
        quantity(float(array[cell]), f"{where}, cell {list(map(int, cell))}")
    return array


def _from_lists(value: Any, where: str) -> Loads:
    shape: list[int] = []
    inner = value
    while isinstance(inner, list) and inner and len(shape) < 4:
        shape.append(len(inner))
        inner = inner[0]
    shape += inner.shape if isinstance(inner, np.ndarray) else ()
    if prod(shape) > MAX_LISTED_CELLS or prod(shape[:-1]) > MAX_LISTED_ROWS:
        raise InputError(
            f"{where} has the shape {shape}, and lists may hold {MAX_LISTED_CELLS:,} counts in "
            f"{MAX_LISTED_ROWS:,} rows: add up the steps, or save one array"
        )

    def check(part: Any, cell: list[int]) -> None:
        if isinstance(part, np.ndarray) and list(part.shape) == shape[len(cell) :]:
            checked(part, f"{where}, row {cell}")
        elif len(cell) == len(shape):
            quantity(part, f"{where}, cell {cell}" if cell else where)
        elif not isinstance(part, list) or len(part) != shape[len(cell)]:
            found = len(part) if isinstance(part, list) else "another shape of"
            raise InputError(
                f"{where}, row {cell} has {found} values, and the first has {shape[len(cell)]}: "
                "give every row the same length"
            )
        else:
            is_row = len(cell) + 1 == len(shape)
            for index, item in enumerate(part):
                if not (is_row and type(item) in (int, float) and 0 <= item <= MAX_QUANTITY):
                    check(item, [*cell, index])

    check(value, [])
    return np.array(value, dtype=np.float64)


def from_array(value: Any, where: str, hints: Hints) -> Counts:
    """Return ``[layer, expert]`` from an array that may also have steps, or devices and their slots."""
    array = checked(value, where)
    axes = hints.axes or _axes_of(array.shape, hints.experts)
    if axes == "layer_device_slot" and array.ndim in (3, 4):
        array = array.reshape(*array.shape[:-2], -1)
    elif array.ndim not in (1, 2) and (array.ndim, axes) != (3, "step_layer_expert"):
        mend = (
            f"the model has {hints.experts} experts, which should be either the last axis or the last two"
            if hints.experts and not hints.axes
            else "save it as [layer, expert], or set axes=step_layer_expert or axes=layer_device_slot"
        )
        raise InputError(f"{where} has the shape {list(array.shape)}: {mend}")
    array = np.atleast_2d(array)
    check_size(array.shape[-2], array.shape[-1], where)
    return Counts(array.sum(axis=tuple(range(array.ndim - 2)), dtype=np.float64))


def _axes_of(shape: tuple[int, ...], experts: int | None) -> Axes | None:
    """Return the one reading of an array that gives a layer so many experts."""
    by_slot, by_expert = experts == prod(shape[-2:]), experts == prod(shape[-1:])
    return None if by_slot == by_expert else "layer_device_slot" if by_slot else "step_layer_expert"


def from_rows(rows: Mapping[int, Mapping[int, float] | Loads], path: Path) -> Counts:
    """Return the loads of layers by their number: whole rows, or counts by expert. The rest is zero."""
    widths = [max(row, default=-1) + 1 if isinstance(row, Mapping) else len(row) for row in rows.values()]
    if not any(widths):
        raise InputError(f"{path} holds no counts: give at least one layer")
    check_size(max(rows) + 1, max(widths), str(path))
    loads = np.zeros((max(rows) + 1, max(widths)))
    for layer, row in rows.items():
        if isinstance(row, Mapping):
            loads[layer, list(row)] = list(row.values())
        else:
            loads[layer, : len(row)] = row
    return Counts(loads, is_sparse=any(len(row) < loads.shape[1] for row in rows.values()))


def check_size(layers: int, experts: int, where: str) -> None:
    for count, most, noun in ((layers, MAX_LAYERS, "layers"), (experts, MAX_EXPERTS, "experts")):
        if count > most:
            raise InputError(f"{where} has {count} {noun}: the most is {most}")


def check_slots(slots: int, path: Path) -> None:
    if slots > MAX_MAP_SLOTS:
        raise InputError(f"{path} has {slots:,} slots over all layers: the most is {MAX_MAP_SLOTS:,}")


def numbered(label: object, noun: str) -> int | None:
    """Return the number of a layer or an expert from its label.

    >>> numbered("12", "layer"), numbered("Expert_3", "expert"), numbered("top_1", "expert")
    (12, 3, None)
    """
    found = re.fullmatch(
        rf"(?:{noun}|{noun[0]})?[ _.-]?(?<!^-)(\d{{1,9}})(?:\.0+)?", str(label).strip().lower()
    )
    return int(found[1]) if found else None
