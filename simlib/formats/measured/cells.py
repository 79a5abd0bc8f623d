"""One row of a table of measurements, read cell by cell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from simlib.formats.table import Record, Table
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_COUNT
from simlib.spec.hardware import Hardware
from simlib.spec.job import MAX_DEVICES
from simlib.spec.model import MAX_EXPERTS, MAX_LAYERS

_MAY_BE_ZERO = ("experts", "shared_experts", "dense_layers", "zero")
_MOST = {
    "layers": MAX_LAYERS,
    "experts": MAX_EXPERTS,
    "devices": MAX_DEVICES,
    "devices_per_node": 1024,
    "nodes": MAX_DEVICES,
    "zero": 3,
    "bytes": 2**50,
}
_LEAST = 1e-9
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Cells:
    """One row's cells, typed. An empty or absent one is None, and a bad one names its line and column."""

    def __init__(self, table: Table, record: Record) -> None:
        self._table, self._record = table, record

    def refuse(self, message: str) -> InputError:
        return InputError(f"{self._table.path}, line {self._record.line}: {message}")

    def text(self, column: str) -> str:
        return self._record.cells.get(column, "")

    def number(self, column: str) -> float | None:
        if not self.text(column):
            return None
        value = self._table.number(self.text(column), self._record.line, column)
        most, may_be_zero = _MOST.get(column, MAX_COUNT), column in _MAY_BE_ZERO
        if not (_LEAST <= value <= most or (may_be_zero and value == 0)):
            span = f"from 0 to {most}" if may_be_zero else f"above 0 and at most {most}"
            raise self.refuse(f"{column}={self.text(column)[:40]} is out of range: give a number {span}")
        return value

    def count(self, column: str) -> int | None:
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.refuse(f"{column}={value:g} should be a whole number")
        return None if value is None else int(value)

    def needed_count(self, column: str) -> int:
        value = self.count(column)
        if value is None:
            raise self.refuse(f"{column} is empty: give a number")
        return value

    def choice(self, column: str, options: Mapping[str, Any]) -> Any:
        word = self.text(column).lower()
        if word and word not in options:
            raise self.refuse(f"{column}={word[:40]} should be one of {', '.join(options)}")
        return options.get(word)

    def word(self, column: str, literal: Any) -> Any:
        """Return one of the values of a ``Literal``."""
        return self.choice(column, {option: option for option in get_args(literal)})

    def switch(self, column: str) -> bool | None:
        value: bool | None = self.choice(column, _TRUTH)
        return value


def row_hardware(cells: Cells, preset: Hardware) -> Hardware:
    """Return a preset, wired as the row says."""
    wiring = {
        "devices_per_node": cells.count("devices_per_node"),
        "inter_node_gbit_per_device": cells.number("inter_node_gbit_per_device"),
    }
    return replace(preset, **filled(wiring))


def filled(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values whose cell was not empty."""
    return {name: value for name, value in values.items() if value is not None}
