"""DeepFlow's files: a list of GEMM sizes, and a hardware description."""

import re
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from simlib.formats.limits import CONFIG_BYTES
from simlib.formats.table import Row, Table, is_number, read_table
from simlib.formats.text import fields_of, read_text, read_yaml
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB, MAX_COUNT, MAX_QUANTITY
from simlib.spec.hardware import TrainingConstants
from simlib.spec.model import MAX_LAYERS

Order = Literal["mnk", "mkn"]
_SIZES = ("m", "n", "k")


def read_gemms(path: Path, order: Order | None) -> tuple[tuple[int, int, int], ...]:
    """Return (m, n, k) from rows of three sizes, in the order of a header, or else ``order``, or else mnk."""
    table = read_table(path, CONFIG_BYTES, comment="#")
    first = table.first_row(_has_sizes)
    if first is None or len(table.rows) - first > MAX_LAYERS:
        raise InputError(f"{path} should list 1 to {MAX_LAYERS} GEMMs, each as three sizes on a line")
    names = _header(table, first) or list(order or "mnk")
    letters = "".join(name for name in names if name in _SIZES)
    if order and letters != order:
        raise InputError(f"{path}: its header says {letters}, not model.order={order}")
    if others := [name for name in names if name and name not in _SIZES]:
        warnings.warn(f"{path}: only m, n and k are read, and not {', '.join(others):.200}", stacklevel=1)
    places = {name: names.index(name) for name in _SIZES}
    shapes = []
    for line, cells in table.rows[first:]:
        if not max(places.values()) < len(cells) <= len(names):
            raise InputError(
                f"{path}, line {line}: {len(cells)} fields, split at {table.separator!r}; "
                f"give the three sizes {' '.join(letters)}"
            )
        m, n, k = (table.whole_number(cells[at], line, name, 1, MAX_COUNT) for name, at in places.items())
        shapes.append((m, n, k))
    return tuple(shapes)


def _has_sizes(row: Row) -> bool:
    """Tell a GEMM, even a mistyped one, from a title."""
    return is_number(row.cells[0]) or sum(map(is_number, " ".join(row.cells).split())) >= 2


def _header(table: Table, first: int) -> list[str] | None:
    """Return the columns in the last line above the GEMMs that names m, n and k, be it a comment."""
    above = {row.line: row.names for row in table.rows[:first]}
    lines = read_text(table.path).split("\n")[: table.rows[first].line - 1]
    for number, line in reversed(list(enumerate(lines, 1))):
        letters = re.findall(r"(?<![a-z0-9])[mnk](?![a-z0-9])", line.lower())
        if sorted(letters) == sorted(_SIZES):
            names = above.get(number, [])
            is_header = set(names) >= set(_SIZES) and table.separator != " "  # else it may be a sentence
            return names if is_header else letters
    return None


def read_hardware(path: Path) -> dict[str, Any]:
    """Return the ``hardware.`` keys that the file sets. It has no link rates."""
    tree = read_yaml(path)

    def value(key: str, default: float | None = None, least: float = 0) -> float:
        found: Any = tree
        for part in key.split("."):
            found = fields_of(found).get(part.lower())
        if found is None and default is None:
            raise InputError(f"{path} has no {key}: state it, since we do not derive it from area and power")
        number = _amount(str(default if found is None else found))
        if not least < number <= MAX_QUANTITY:
            raise InputError(
                f"{path}: {key} is {str(found)[:40]}; give a positive number, or a size such as 80 GB"
            )
        return number

    if value("sw_param.precision", 2) != 2:
        raise InputError(f"{path}: sw_param.precision should be 2, since elements have 16 bits here")
    units = value("tech_param.core.num_bundles")
    flops_per_clock = value("tech_param.core.num_mcu_per_bundle") * value(
        "tech_param.core.nominal_flop_rate_per_mcu"
    )
    return {
        "name": path.stem,
        "chip": "unknown",
        **{f"training.{field.name}": 1.0 for field in fields(TrainingConstants)},
        "peak_tflops": units * flops_per_clock * value("tech_param.core.operating_frequency") / 1e12,
        "compute_units": int(units),
        "gemm.efficiency": value("tech_param.core.util", 1),
        "gemm.launch_us": max(value("sw_param.kernel_launch_overhead", least=-1e-12) * 1e6, 1e-6),
        "hbm_gib": value("tech_param.DRAM.size", least=2**20) / GIB,
        "hbm_gb_per_s": value("tech_param.DRAM.bandwidth", least=2**20)
        * value("tech_param.DRAM.util", 1)
        / 1e9,
        "devices_per_node": int(value("system_hierarchy.num_devices_per_node", 8)),
    }


def _amount(text: str) -> float:
    """Return a number, or a size in bytes; -1 if it is neither. DeepFlow's prefixes are powers of 1024.

    >>> _amount("9e-6"), _amount("2 KB"), _amount("16 Kb")
    (9e-06, 2048.0, 2048.0)
    """
    match = re.fullmatch(r"(\d++\.?\d*+(?:[eE][+-]?\d+)?)\s*(?:([KMGT])i?([Bb]))?", text.strip())
    if not match:
        return -1.0
    scale = 1024 ** ("KMGT".index(match[2]) + 1) / (8 if match[3] == "b" else 1) if match[2] else 1
    return float(float(match[1]) * scale)
