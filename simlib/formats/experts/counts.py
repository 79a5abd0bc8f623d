"""What the readers of expert loads share: the limits, the checks of each cell, and the result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simlib.formats.text import quantity
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY

MAX_LAYERS = 1024
MAX_EXPERTS = 4096
MAX_JSON_BYTES = 2**26

Loads = NDArray[np.float64]
Axes = Literal["step_layer_expert", "layer_device_slot"]


@dataclass(frozen=True)
class Counts:
    """One file's loads, ``[layer, expert]``."""

    loads: Loads
    is_sparse: bool = False
    """Whether unused experts are left out, so that the model may have more than the file shows."""
    rank: int | None = None
    """Set if this is one rank's share of a recording."""


def checked(value: Any, where: str) -> NDArray[Any]:
    """Return an array or nested lists as an array, or name the first cell that is no count."""
    if not isinstance(value, np.ndarray):
        value = _from_lists(value, where)
    array: NDArray[Any] = value
    if array.dtype.kind not in "iuf" or not array.size:
        raise InputError(f"{where} holds no numbers: give counts of the shape [layer, expert]")
    if not (array.min() >= 0 and float(array.max()) <= MAX_QUANTITY):
        cell = np.argwhere(~((array >= 0) & (array <= np.float64(MAX_QUANTITY))))[0]
        quantity(array[tuple(cell)].item(), f"{where}, cell {cell.tolist()}")
    return array


def _from_lists(value: Any, where: str) -> Loads:
    shape: list[int] = []
    inner = value
    while isinstance(inner, list) and inner and len(shape) < 4:
        shape.append(len(inner))
        inner = inner[0]

    def check(part: Any, cell: list[int]) -> None:
        if len(cell) == len(shape):
            quantity(part, f"{where}, cell {cell}" if cell else where)
        elif not isinstance(part, list) or len(part) != shape[len(cell)]:
            found = len(part) if isinstance(part, list) else "no list of"
            raise InputError(
                f"{where}, row {cell} has {found} values, and the first has {shape[len(cell)]}: "
                "give every row the same length"
            )
        else:
            for index, item in enumerate(part):
                if (
                    len(cell) + 1 < len(shape)
                    or type(item) not in (int, float)
                    or not 0 <= item <= MAX_QUANTITY
                ):
                    check(item, [*cell, index])

    check(value, [])
    return np.array(value, dtype=np.float64)


def from_array(value: Any, where: str, axes: Axes | None) -> Counts:
    """Return ``[layer, expert]`` from an array that may also have steps, or devices and their slots."""
    array = checked(value, where)
    if axes == "layer_device_slot" and array.ndim in (3, 4):
        array = array.reshape(*array.shape[:-2], -1)
    elif array.ndim not in (1, 2) and (array.ndim, axes) != (3, "step_layer_expert"):
        raise InputError(
            f"{where} has the shape {list(array.shape)}: save it as [layer, expert], or tell place "
            "axes=step_layer_expert or axes=layer_device_slot"
        )
    array = np.atleast_2d(array)
    check_size(array.shape[-2], array.shape[-1], where)
    return Counts(array.sum(axis=tuple(range(array.ndim - 2)), dtype=np.float64))


def from_cells(cells: Mapping[tuple[int, int], float], path: Path) -> Counts:
    """Return the loads of cells that are named (layer, expert). What is left out is zero."""
    if not cells:
        raise InputError(f"{path} holds no counts: give at least one layer")
    layers, experts = ({cell[axis] for cell in cells} for axis in (0, 1))
    check_size(max(layers) + 1, max(experts) + 1, str(path))
    loads = np.zeros((max(layers) + 1, max(experts) + 1))
    loads[tuple(zip(*cells, strict=True))] = list(cells.values())
    return Counts(loads, is_sparse=len(cells) < len(layers) * loads.shape[1])


def check_size(layers: int, experts: int, where: str) -> None:
    if layers > MAX_LAYERS or experts > MAX_EXPERTS:
        raise InputError(
            f"{where} has {layers} layers of {experts} experts: the most is {MAX_LAYERS} of {MAX_EXPERTS}"
        )


def numbered(label: object, noun: str) -> int | None:
    """Return the number of a layer or an expert from its label.

    >>> numbered("12", "layer"), numbered("Expert_3", "expert"), numbered("top_1", "expert")
    (12, 3, None)
    """
    found = re.fullmatch(
        rf"(?:{noun}|{noun[0]})?[ _.-]?(?<!^-)(\d{{1,9}})(?:\.0+)?", str(label).strip().lower()
    )
    return int(found[1]) if found else None
